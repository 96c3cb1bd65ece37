"""On random programs, the array arithmetic behind `slow` agrees with plain loops and with itself."""

import io
from collections import Counter
from contextlib import redirect_stdout

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import aiowhy
from aiowhy.analysis import delays
from aiowhy.analysis.blame import Blame
from aiowhy.analysis.chain import Chains
from aiowhy.analysis.holders import Holders
from aiowhy.analysis.time_split import TimeSplit
from aiowhy.model import NONE
from random_programs import programs

pytestmark = [
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
    pytest.mark.usefixtures("without_asyncios_log"),
]

close = {"abs": 1e-7, "rel": 0}
any_program = st.one_of(programs(), programs(delays=(0.001, 0.003)))


def model_of(source, **names):
    with redirect_stdout(io.StringIO()), aiowhy.record() as recording:
        exec(compile(source, "<string>", "exec"), {"__name__": "__main__", **names})
    return recording.model


def accounted(link):
    """The seconds in a link's parts, having checked the same of the links below it."""
    for below in link.links.values():
        assert accounted(below) == pytest.approx(below.seconds, **close)
    return sum(each.seconds for each in [*link.parts.values(), *link.links.values()])


@settings(max_examples=40)
@given(any_program)
def test_every_moment_of_a_life_is_counted_once(source):
    model = model_of(source)
    split = TimeSplit(model)
    chains = Chains(model, split, Blame(model))
    assert split.waiting == pytest.approx(split.waiting_on.sum(axis=1), **close)
    assert min(split.running.min(), split.delayed.min(), split.waiting_on.min()) >= 0
    for task in range(len(model.tasks)):
        steps = model.tasks.steps_of(task)
        assert split.running[task] == pytest.approx(model.steps.seconds[steps].sum(), **close)
        assert split.life[task] <= model.processes[0].last_time - model.tasks.time[task] + 1e-7
        assert accounted(chains.of(task)) == pytest.approx(split.life[task], **close)


@settings(max_examples=40)
@given(any_program, st.sampled_from([0, 16]))
def test_delays_are_the_overlaps_with_other_steps(source, passes):
    model = model_of(source)
    split, blame = TimeSplit(model), Blame(model)
    turns, pieces = split.turns, blame.pieces
    assert (pieces.end - pieces.start).sum() == pytest.approx(model.steps.seconds.sum(), **close)
    expected, by_site = Counter(), Counter()
    for task, ready, start in zip(turns.task.tolist(), turns.ready, turns.start, strict=True):
        overlaps = np.minimum(pieces.end, start) - np.maximum(pieces.start, ready)
        for piece in np.flatnonzero((overlaps > 0) & (pieces.site != 0)):
            if task != NONE and not model.tasks.internal[task]:
                expected[task, int(pieces.site[piece])] += overlaps[piece]
                by_site[int(pieces.site[piece])] += overlaps[piece]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delays, "_MOST_PASSES", passes)
        found = delays.Delays(model, split, blame)
        table = found.by_task()
    keys = zip(table.task.tolist(), table.site.tolist(), strict=True)
    assert dict(zip(keys, table.seconds, strict=True)) == pytest.approx(dict(expected), **close)
    for culprit in found.culprits():
        assert culprit.delay == pytest.approx(by_site[culprit.site], **close)


CONTENDERS = """
import asyncio
async def contend(lock, before, during, is_patient):
    for _ in range(before):
        await asyncio.sleep(0)
    if not is_patient:
        asyncio.get_running_loop().call_soon(asyncio.current_task().cancel)
    async with lock:
        held.append(int(asyncio.current_task().get_name()))
        for _ in range(during):
            await asyncio.sleep(0)
async def main():
    for _ in range(2):
        lock = asyncio.Semaphore(permits) if permits else asyncio.Lock()
        tasks = [asyncio.create_task(contend(lock, *plan), name=str(n)) for n, plan in enumerate(plans)]
        await asyncio.wait(tasks)
        del lock, tasks
asyncio.run(main())
"""


@settings(max_examples=60)
@given(
    st.integers(0, 3),
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3), st.booleans()), min_size=1, max_size=8),
)
def test_holders_are_those_that_the_program_saw(permits, plans):
    held = []
    model = model_of(CONTENDERS, permits=permits, plans=plans, held=held)
    holders = Holders(model)
    holds = holders.holds
    assert holders.count == 2
    assert [int(model.tasks.name(task)) for task in holds.task[np.argsort(holds.step)]] == held
    assert {model.sites[site].line for site in holds.site} == {8}
    for lock, start, end in zip(holds.lock, holds.start, holds.end, strict=True):
        assert start <= end < np.inf
        assert sum(hold.end > start for hold in holders.at(lock, start)) <= max(permits, 1)


def test_a_lock_may_be_released_by_another_task():
    model = model_of("""
import asyncio
async def release(lock):
    lock.release()
async def keep(lock):
    await asyncio.wait_for(lock.acquire(), 60)
async def main():
    lock = asyncio.Lock()
    await lock.acquire()
    await asyncio.gather(keep(lock), release(lock))
asyncio.run(main())
""")
    holders = Holders(model)
    assert [model.tasks.label(task) for task in holders.holds.task] == ["main", "keep"]
    assert [(model.tasks.label(hold.task), model.sites[hold.site].line) for hold in holders.at(0)] == [
        ("keep", 6)
    ]
