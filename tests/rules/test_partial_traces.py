"""Rules on traces that are cut, growing, wrapped, of several processes, or without text."""

import pytest

import aiowhy_probe
from aiowhy.model import Model, load_model
from aiowhy.rules import find
from aiowhy.trace.index import find_entries
from aiowhy.trace.reader import parse_trace
from aiowhy_probe import framing
from rule_programs import Program, findings_of
from support import CASES

# Correct, but at any moment some task is unfinished, some exception unread and some lock contended.
BUSY = """
import asyncio, contextlib

lock, slots = asyncio.Lock(), asyncio.Semaphore(2)

async def fail():
    raise KeyError

async def tidy():
    try:
        await asyncio.sleep(30)
    except asyncio.CancelledError:
        await asyncio.sleep(0.01)
        raise

async def work():
    for _ in range(ROUNDS):
        failing, waiting = asyncio.create_task(fail()), asyncio.create_task(tidy())
        async with slots, lock:
            for _ in range(200):
                await asyncio.sleep(0)
        await asyncio.sleep(0.03)
        failing.cancel(), waiting.cancel()
        await asyncio.wait([waiting])
        with contextlib.suppress(KeyError):
            await failing

async def main():
    await asyncio.gather(*(work() for _ in range(4)))
"""


def test_no_part_of_a_correct_run_has_a_finding(tmp_path):
    assert findings_of(Program("busy", f"{BUSY}\nROUNDS = 25\nasyncio.run(main())"), tmp_path) == []
    data = (tmp_path / "app.trace").read_bytes()
    entries = find_entries(data, framing.FILE_HEADER_SIZE, len(data))
    assert len(entries) > 4
    for entry in entries:
        cut = data[: entry.end - 1]
        holed = data[: entry.offset] + bytes(entry.end - entry.offset) + data[entry.end :]
        for part in (cut, holed):
            assert find(Model(parse_trace(part, "part"))) == []


def test_a_growing_trace_of_a_correct_run_has_no_finding(project):
    project.write(f"{BUSY}\nROUNDS = 25\nasyncio.run(main())")
    trace, looks = project.folder / "app.trace", 0
    with project.start("run", "-q", "-o", trace, "app.py") as run:
        while run.poll() is None:
            if trace.exists() and trace.stat().st_size > framing.FILE_HEADER_SIZE:
                assert find(load_model(trace)) == []
                looks += 1
    assert looks


def test_a_wrapped_trace_keeps_faults_that_began_in_the_dropped_part(project):
    ending = """
async def start():
    global held
    held = asyncio.create_task(fail())
    left = asyncio.create_task(asyncio.sleep(600))
    await main()

ROUNDS = 100
asyncio.run(start())
"""
    project.record(BUSY + ending, "--keep", "128KB")
    document = project.json("check")
    assert "oldest part" in " ".join(document["missing"])
    assert [each["rule"] for each in document["findings"]] == ["lost-exception", "abandoned-task"]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_each_process_is_judged_and_repeats_are_counted(project, method):
    project.record(f"""
        import asyncio, multiprocessing

        async def fail():
            raise KeyError

        async def main(careless):
            task = asyncio.create_task(fail())
            await asyncio.wait([task])
            task.cancel() if careless else task.exception()

        def work(careless):
            asyncio.run(main(careless))

        if __name__ == "__main__":
            work(False)
            for careless in (True, False, True):
                worker = multiprocessing.get_context("{method}").Process(target=work, args=[careless])
                worker.start()
                worker.join()
    """)
    [finding] = project.json("check")["findings"]
    assert (finding["rule"], finding["line"], finding["count"]) == ("lost-exception", 7, 2)


def test_without_output_an_exception_is_found_and_its_text_is_not(tmp_path):
    program = Program("trip", (CASES / "trip_booking" / "bug.py").read_text())
    [finding] = findings_of(program, tmp_path, settings={aiowhy_probe.NO_OUTPUT: "1"})
    assert "PermissionError" in finding.message
    assert "declined" not in finding.message
