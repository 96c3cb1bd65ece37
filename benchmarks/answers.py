"""How long answers take on a million steps, and what start-up and the pytest plugin cost."""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from aiowhy.model import load_model
from benchmarks.measuring import AIOWHY, WORKLOADS, Command, cost_of, print_table, side_by_side

TINY = Path(__file__).parent.parent / "examples" / "await_order.py"
# Each of `switch`'s steps does next to nothing, which makes it the hardest program to keep up with.
SHAPES = ("switch", "spawn", "queue", "locks")
TESTS = 300
SUITE = f"""
import asyncio
import pytest

async def work(queue, number):
    await asyncio.sleep(0)
    queue.put_nowait(number)

@pytest.mark.asyncio
@pytest.mark.parametrize("case", range({TESTS}))
async def test_work(case):
    queue = asyncio.Queue()
    await asyncio.gather(*(work(queue, number) for number in range(10)))
    assert queue.qsize() == 10
"""


def record(workload: str, scale: float, folder: Path) -> int:
    """Gives the number of steps, asyncio's own relays included."""
    cost_of([*AIOWHY, "run", "-q", "-o", "bench.trace", WORKLOADS, workload, str(scale)], folder)
    return len(load_model(folder / "bench.trace").steps)


def answer_row(workload: str, steps: int, rounds: int, folder: Path) -> list[str]:
    scale = steps / record(workload, 1, folder)
    recorded = record(workload, scale, folder)
    commands: dict[str, Command] = {
        "plain": [sys.executable, WORKLOADS, workload, str(scale)],
        **{name: [*AIOWHY, name, "bench.trace"] for name in ("check", "slow", "show")},
        "why": [*AIOWHY, "why", workload, "bench.trace"],
    }
    # `check` exits with 1 if a busy machine stretched a step into a finding.
    plain, *answers = (cost.cpu for cost in side_by_side(commands, rounds, folder, (0, 1)).values())
    cells = [f"{cpu:.2f} s ({cpu / plain:.2f}x)" for cpu in answers]
    return [workload, f"{recorded:,}", f"{plain:.2f} s", *cells]


def start_up_rows(rounds: int, folder: Path) -> Iterator[list[str]]:
    commands: dict[str, Command] = {
        "python": [sys.executable, TINY],
        "aiowhy run -q": [*AIOWHY, "run", "-q", TINY],
        "aiowhy run": [*AIOWHY, "run", TINY],
    }
    costs = side_by_side(commands, rounds, folder)
    for name, cost in costs.items():
        yield [f"`{name}`", f"{cost.cpu * 1000:.0f} ms", f"{cost.cpu / costs['python'].cpu:.1f}x"]


def plugin_rows(rounds: int, folder: Path) -> Iterator[list[str]]:
    (folder / "test_work.py").write_text(SUITE)
    options = ("-p no:aiowhy", "", "--aiowhy")
    sizes = {"one": "test_work.py::test_work[0]", "all": "test_work.py"}
    commands: dict[str, Command] = {
        f"{option} {size}": [sys.executable, "-m", "pytest", "-q", *option.split(), tests]
        for option in options
        for size, tests in sizes.items()
    }
    costs = side_by_side(commands, rounds, folder)
    for option in options:
        one, whole = (costs[f"{option} {size}"].cpu for size in sizes)
        name = f"pytest {option}".strip()
        yield [f"`{name}`", f"{one:.2f} s", f"{whole:.2f} s", f"{(whole - one) / (TESTS - 1) * 1000:.1f} ms"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(SHAPES))
    parser.add_argument("--steps", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print("CPU time of each command, start-up included, and its ratio to the unrecorded program's.\n")
        print_table(
            ["workload", "steps", "unrecorded", "check", "slow", "show", "why"],
            (answer_row(each, options.steps, options.rounds, folder) for each in options.workloads),
        )
        print(f"\nA tiny script, examples/{TINY.name}.\n")
        print_table(["command", "CPU", "ratio"], start_up_rows(3 * options.rounds, folder))
        print("\nCPU time of pytest-asyncio tests that each run ten short tasks.\n")
        print_table(
            ["command", "1 test", f"{TESTS} tests", "each further test"], plugin_rows(options.rounds, folder)
        )
