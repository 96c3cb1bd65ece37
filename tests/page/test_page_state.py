"""The state that the page is given for each frame, against the loop's own."""

import asyncio
import json
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import aiowhy
from aiowhy.page import Scope
from aiowhy.page.run_data import describe
from random_programs import programs

pytestmark = [
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
    pytest.mark.usefixtures("without_asyncios_log"),
]


def unpacked(model, scope):
    data = json.loads(json.dumps(describe(model, scope), allow_nan=False))
    tables = {
        name: SimpleNamespace(
            **{
                column: np.cumsum(values, dtype=int)
                for part in table.values()
                for column, values in part.items()
            }
        )
        for name, table in data["tables"].items()
    }
    return SimpleNamespace(**data, **tables)


def labels(run, lanes):
    return [run.texts[label] for label in run.lanes.label[lanes]]


def ready_after(run, frame):
    return labels(run, run.stays.lane[(run.stays.ready <= frame) & (frame < run.stays.to)])


async def obey(scripts, queues):
    """Runs each script as a task. `queues` gets the loop's real ready queue as each of their steps ends."""
    loop, events, tasks, unfinished = asyncio.get_running_loop(), [asyncio.Event(), asyncio.Event()], [], []

    def note(*also):
        queues.append([handle._callback.__self__.get_name() for handle in loop._ready] + list(also))

    def spawn():
        if len(tasks) < len(scripts):
            tasks.append(loop.create_task(follow(scripts[len(tasks)]), name=f"task {len(tasks)}"))
            unfinished.append(tasks[-1])

    async def follow(script):
        for action, which in script:
            if action == "spawn":
                spawn()
            elif action == "set":
                events[which].set()
                events[which].clear()
            elif action == "wait":
                note()
                await events[which].wait()
            else:
                note(asyncio.current_task().get_name())
                await asyncio.sleep(0)
        note()

    asyncio.current_task().set_name("main")
    spawn()
    spawn()
    await follow([("yield", 0), ("set", 0), ("yield", 0), ("set", 1)] * 6)


actions = st.tuples(st.sampled_from(["spawn", "set", "wait", "yield"]), st.integers(0, 1))


@settings(max_examples=60)
@given(st.lists(st.lists(actions, max_size=6), min_size=2, max_size=6))
def test_the_ready_queue_is_the_loops_own(scripts):
    queues = []
    with aiowhy.record() as recording:
        asyncio.run(obey(scripts, queues))
    run = unpacked(recording.model, Scope())
    # The main task's last step queues the callback that stops the loop.
    last = labels(run, run.frames.lane)[::-1].index("main")
    frames = range(len(run.frames.lane) - last - 1)
    assert [ready_after(run, frame) for frame in frames] == queues[: len(frames)]


def record(source):
    with aiowhy.record() as recording:
        exec(compile(source, "program.py", "exec"), {"__name__": "__main__"})
    return recording.model


@settings(max_examples=40)
@given(programs(), st.booleans())
def test_a_task_is_in_one_place_at_a_time(source, internals):
    model = record(source)
    run = unpacked(model, Scope(internals=internals))
    frames, stays = run.frames, run.stays
    assert model.complete
    assert len(frames.id)
    assert np.all(frames.cause < np.arange(len(frames.id)))
    assert np.all((stays.first <= stays.ready) & (stays.ready <= stays.to))
    assert np.all(stays.waitsFor[stays.first < stays.ready] != 0)
    for frame in range(len(frames.id)):
        lanes = np.concatenate(
            [each.lane[(each.first <= frame) & (frame < each.to)] for each in (stays, run.interruptions)]
        )
        tasks = lanes[run.lanes.isTask[lanes] == 1]
        assert len(set(tasks)) == len(tasks)
    printed = run.events.text[run.events.kind == run.eventKinds.index("output")]
    assert [run.texts[text] for text in printed] == [line.text for line in model.output.lines]


@settings(max_examples=30)
@given(programs(eager=False), st.integers(1, 12), st.floats(0, 0.9))
def test_a_window_shows_what_the_whole_page_shows(source, most, share):
    model = record(source)
    whole = unpacked(model, Scope())
    since = model.steps.start[model.causes.shown].max() * share
    part = unpacked(model, Scope(since=since, most_steps=most))
    assert 0 < np.count_nonzero(part.frames.id) <= most
    for frame in np.flatnonzero(part.frames.id):
        [same] = np.flatnonzero(whole.frames.id == part.frames.id[frame])
        assert ready_after(part, frame) == ready_after(whole, same)
