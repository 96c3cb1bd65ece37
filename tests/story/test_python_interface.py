"""`aiowhy.record()` and `aiowhy.load()`."""

import asyncio
import re
import threading

import pytest

import aiowhy
from support import EXAMPLES, imports_aiowhy


async def brew():
    print("brewing")
    await asyncio.sleep(0.001)
    print("brewed")


async def order():
    await asyncio.create_task(brew())


@pytest.fixture(params=["asyncio", "uvloop"])
def run(request):
    return pytest.importorskip(request.param).run


def test_outside_a_loop(run):
    with aiowhy.record() as recording:
        run(order())
    assert recording.complete
    assert [task["coroutine"] for task in recording.tasks] == ["order", "brew"]
    assert [step["output"] for step in recording.steps] == [[], ["brewing"], ["brewed"], []]
    assert "its 1 ms timer fired" in recording.why("brewed")
    assert "> brewing" in str(recording)
    assert repr(recording).startswith("<Recording of 2 tasks and 4 steps in ")


def test_inside_a_running_loop(run):
    async def sleeper(event):
        await event.wait()
        print("woken")

    async def main():
        event = asyncio.Event()
        older = asyncio.create_task(sleeper(event))
        await asyncio.sleep(0)
        print("too early")
        with aiowhy.record() as recording:
            print("inside")
            event.set()
            await older
            await order()
            print("last")
        print("too late")
        return recording

    recording = run(main())
    assert recording.complete
    assert [line for step in recording.steps for line in step["output"]] == [
        "inside",
        "woken",
        "brewing",
        "brewed",
        "last",
    ]
    assert {task["label"]: (task["predates_record"], task["end"]) for task in recording.tasks} == {
        "main": (True, "pending"),
        "sleeper": (True, "returned"),
        "brew": (False, "returned"),
    }
    assert [step["cause"] for step in recording.steps[:2]] == [
        {"kind": "unknown", "step": None},
        {"kind": "event", "step": 1},
    ]
    assert "the recording began" in str(recording)


def test_tasks_can_be_asked_for_by_id():
    with aiowhy.record() as recording:
        asyncio.run(order())
    number = recording.tasks[1]["id"]
    assert [task["coroutine"] for task in recording.slow(number)["tasks"]] == ["brew"]


def test_older_namesakes_are_listed_with_steps_of_the_story():
    async def main():
        event = asyncio.Event()
        older = [asyncio.create_task(event.wait(), name="older") for _ in range(2)]
        await asyncio.sleep(0)
        with aiowhy.record() as recording:
            event.set()
            await asyncio.wait(older)
        return recording

    assert sorted(re.findall(r"\d\. step (\d+),", asyncio.run(main()).why("older"))) == ["2", "3"]


def test_a_block_that_raises_is_still_recorded():
    with pytest.raises(ZeroDivisionError), aiowhy.record() as recording:
        asyncio.run(order())
        raise ZeroDivisionError
    assert len(recording.steps) == 4


def test_blocks_in_turn_and_nested():
    with aiowhy.record() as outer:
        asyncio.run(brew())
        with aiowhy.record() as inner:
            asyncio.run(order())
        asyncio.run(brew())
    with aiowhy.record() as later:
        asyncio.run(brew())
    assert [len(each.tasks) for each in (outer, inner, later)] == [4, 2, 1]


def assert_tells_of_one_order(recording, by):
    assert recording.complete
    tasks = {task["id"]: task for task in recording.tasks}
    (brewing,) = (task for task in tasks.values() if task["coroutine"] == "brew")
    assert tasks[brewing["parent"]]["coroutine"].endswith(by)
    printed = [(step["task"], line) for step in recording.steps for line in step["output"]]
    assert (printed[0], printed[-1]) == ((brewing["parent"], "first"), (brewing["parent"], "last"))


@pytest.mark.parametrize("debug", [False, True])
def test_a_block_that_begins_in_the_step_where_another_ended(run, debug):
    async def main():
        recordings = []
        for _ in range(3):
            with aiowhy.record() as recording:
                print("first")
                await order()
                print("last")
            recordings.append(recording)
        return recordings

    for recording in run(main(), debug=debug):
        assert_tells_of_one_order(recording, by="main")
        assert len(recording.tasks) == 2


def test_a_block_that_begins_just_after_another_tasks_ended(run):
    async def turns(count):
        for _ in range(count):
            await asyncio.sleep(0)

    async def earlier():
        with aiowhy.record():
            await turns(2)

    async def later():
        await turns(2)
        with aiowhy.record() as recording:
            print("first")
            await order()
            print("last")
        return recording

    async def main():
        return await asyncio.gather(earlier(), later(), turns(4))

    assert_tells_of_one_order(run(main())[1], by="later")


def test_a_loop_that_already_runs_in_another_thread(run):
    started, loops = threading.Event(), []

    async def serve():
        loops.append((asyncio.get_running_loop(), stop := asyncio.Event()))
        started.set()
        await stop.wait()

    thread = threading.Thread(target=lambda: run(serve()))
    thread.start()
    started.wait()
    ((loop, stop),) = loops
    try:
        with aiowhy.record() as recording:
            asyncio.run_coroutine_threadsafe(order(), loop).result()
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join()
    brewed = next(step for step in recording.steps if step["output"] == ["brewed"])
    assert brewed["cause"]["kind"] == "timer"


def test_misuse_is_refused():
    recorder = aiowhy.record()
    with recorder as recording, pytest.raises(aiowhy.AiowhyError, match="once its `with` block has ended"):
        recording.why("anything")
    with pytest.raises(aiowhy.AiowhyError, match="only once"), recorder:
        pass
    assert str(recording) == "Nothing was recorded: no asyncio event loop ran."


def test_saved_traces_are_the_commands_traces(project):
    with aiowhy.record(project.folder / "a.aiowhy") as recording:
        asyncio.run(order())
    recording.save(project.folder / "b.aiowhy")
    assert project.json("show", "a.aiowhy") == aiowhy.load(project.folder / "b.aiowhy").to_json()
    assert project.json("show", "b.aiowhy") == recording.to_json()


def test_load_defaults_to_the_latest_trace(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    with pytest.raises(aiowhy.AiowhyError, match="no trace has been recorded"):
        aiowhy.load()
    project.record(EXAMPLES / "grandchild.py")
    assert aiowhy.load().tasks[-1]["start"] == "never"
    with aiowhy.record("mine.aiowhy"):
        asyncio.run(order())
    assert aiowhy.load("mine.aiowhy").tasks[-1]["coroutine"] == "brew"


def test_other_files_are_neither_read_nor_overwritten(project):
    notes = project.write("precious", "notes.txt")
    with pytest.raises(aiowhy.AiowhyError, match="not an aiowhy trace"):
        aiowhy.load(notes)
    with pytest.raises(aiowhy.AiowhyError, match="will not overwrite"), aiowhy.record(notes):
        pytest.fail("the block ran")
    assert notes.read_text() == "precious"


@imports_aiowhy
def test_record_under_aiowhy_run(tell):
    told = tell("""
        import aiowhy
        async def main():
            await asyncio.sleep(0)
            with aiowhy.record() as recording:
                await asyncio.create_task(asyncio.sleep(0))
            print(len(recording.tasks))
        asyncio.run(main())
    """)
    assert told.result.stdout == "2\n"
    assert told.recording.complete
    assert len(told.steps) == 5
