"""What the search finds and how fast it runs, beside detangle and simloop with their default settings."""

import argparse
import asyncio
import logging
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import aiowhy
from benchmarks.measuring import AIOWHY, print_table, side_by_side
from benchmarks.races import CORRECT, RACES

RUNS = 200
# The peers sit out each thread's sleep in real time, so most of these wait.
SEARCHES_AT_ONCE = 12
# The length of a timed search, by tasks and tool. The slower tools get fewer runs, to keep the wait short.
RUNS_TIMED = {
    3: {"aiowhy": 2000, "detangle": 2000, "simloop": 20},
    1000: {"aiowhy": 50, "detangle": 2, "simloop": 2},
}
SCRIPT = """
import asyncio

async def nap(seconds):
    await asyncio.sleep(seconds)

async def main():
    await asyncio.gather(nap(0.0001), nap(0.0002), nap(0.0003))

asyncio.run(main())
"""


def aiowhy_fails(program, runs, seed):
    return aiowhy.explore(program, runs, seed=seed).failure is not None


def detangle_fails(program, runs, seed):
    import detangle

    try:
        detangle.explore(program, runs=runs, seed=seed, database=False)
    except detangle.BugFound:
        return True
    return False


def simloop_fails(program, runs, seed):
    import simloop

    return simloop.explore(program, range(seed * runs, (seed + 1) * runs)) is not None


TOOLS = {"aiowhy": aiowhy_fails, "detangle": detangle_fails, "simloop": simloop_fails}


def quieten():
    """Failing runs leave tasks and sockets behind."""
    logging.disable()
    warnings.simplefilter("ignore")


def search(tool, program, seed):
    """Whether it found the race, and whether it raised a false alarm.

    A report on a race counts only if the tool lets the corrected twin pass with the same seed.
    """
    is_race = program in RACES
    if TOOLS[tool](partial(program, True) if is_race else program, RUNS, seed):
        return False, True
    return is_race and TOOLS[tool](partial(program, False), RUNS, seed), False


def finding_rows(tools, seeds):
    found, alarms = dict.fromkeys(tools, 0), dict.fromkeys(tools, 0)
    with ProcessPoolExecutor(SEARCHES_AT_ONCE, initializer=quieten) as pool:
        searches = {
            (name, program): [pool.submit(search, name, program, seed) for seed in range(seeds)]
            for program, name in product(RACES + CORRECT, tools)
        }
        for program in RACES + CORRECT:
            cells = []
            for name in tools:
                results = [future.result() for future in searches[name, program]]
                hits, false = map(sum, zip(*results, strict=True))
                found[name] += hits
                alarms[name] += false
                cells += [hits if program in RACES else "", false]
            yield [program.__name__, *cells]
    totals = [
        (f"{found[name]} of {seeds * len(RACES)}", f"{alarms[name]} of {seeds * len(RACES + CORRECT)}")
        for name in tools
    ]
    yield ["all", *(cell for pair in totals for cell in pair)]


async def taking_turns(size):
    """All tasks are ready all the time."""
    done = []

    async def member(number):
        for _ in range(3):
            await asyncio.sleep(0)
        await asyncio.sleep(0.001)
        done.append(number)

    await asyncio.gather(*map(member, range(size)))
    assert len(done) == size


async def queueing(size):
    """Most tasks wait, for a timer or for one lock."""
    lock, done = asyncio.Lock(), []

    async def member(number):
        await asyncio.sleep(0.001 * (number % 7 + 1))
        async with lock:
            await asyncio.sleep(0)
            done.append(number)

    await asyncio.gather(*map(member, range(size)))
    assert len(done) == size


def speed_rows(tools, rounds):
    for size, program in product(RUNS_TIMED, [taking_turns, queueing]):
        best = dict.fromkeys(tools, 0.0)
        for _ in range(rounds):
            for name, fails in tools.items():
                count = RUNS_TIMED[size][name]
                began = time.process_time()
                assert not fails(partial(program, size), count, 0)
                best[name] = max(best[name], count / (time.process_time() - began))
        ratio = f"{best['aiowhy'] / best['detangle']:.1f}x" if "detangle" in best else ""
        yield [f"{program.__name__}, {size:,} tasks", *(f"{rate:,.1f}" for rate in best.values()), ratio]


def script_rows(rounds):
    """A run's cost is the difference between a long search and a short one."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "app.py").write_text(SCRIPT)
        commands = {runs: [*AIOWHY, "explore", "--jobs=1", f"--runs={runs}", "app.py"] for runs in (1, 501)}
        costs = side_by_side({**commands, "python": [sys.executable, "app.py"]}, rounds, folder)
    for measure in ("cpu", "wall"):
        short, long, python = (getattr(cost, measure) for cost in costs.values())
        each = (long - short) / 500
        yield [measure, f"{python * 1000:.1f} ms", f"{each * 1000:.1f} ms", f"{python / each:.1f}x"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["finding", "speed", "scripts"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    tools = {name: fails for name, fails in TOOLS.items() if find_spec(name)}
    quieten()
    if options.only in (None, "finding"):
        print(f"Searches of {RUNS} runs, with {options.seeds} seeds each.")
        print("A false alarm is any failure of a correct program, also one that the tool cannot run.\n")
        titles = [f"{name}: {title}" for name in tools for title in ("found", "false alarms")]
        print_table(["program", *titles], finding_rows(tools, options.seeds))
    if options.only in (None, "speed"):
        print("\nRuns per second of CPU time, in one process.\n")
        print_table(["program", *tools, "aiowhy over detangle"], speed_rows(tools, options.rounds))
    if options.only in (None, "scripts"):
        print("\nOne run of a script.\n")
        print_table(["time", "python app.py", "aiowhy explore", "cheaper by"], script_rows(options.rounds))
