"""`aiowhy.explore`, in the calling process."""

import asyncio
import datetime
import random
import runpy
import signal
import sys
import threading
import time
from functools import partial

import pytest

import aiowhy
from support import ROOT

races = runpy.run_path(str(ROOT / "benchmarks" / "races.py"))
# How soon a child process starts is up to the machine.
RACES = [race for race in races["RACES"] if race.__name__ != "slow_child"]
lost_update = partial(races["lost_update"], False)

pytestmark = pytest.mark.filterwarnings("ignore")


def name_of(function):
    return function.__name__


@pytest.mark.parametrize("race", RACES, ids=name_of)
def test_a_race_is_found_and_its_twin_passes(race):
    report = aiowhy.explore(partial(race, False), runs=400)
    # A loaded machine can spoil a narrow window on the real clock.
    found = report.failure or report.unconfirmed
    assert found and found.delays
    assert aiowhy.explore(partial(race, False), replay=found.token).failure.problem == found.problem
    assert aiowhy.explore(partial(race, True), runs=40).failure is None


@pytest.mark.parametrize("program", races["CORRECT"], ids=name_of)
def test_a_program_may_rely_on_asyncios_order(program):
    report = aiowhy.explore(program, runs=60)
    assert (report.failure, report.unconfirmed, report.runs) == (None, None, 60)


def test_the_report_reads_as_text():
    text = str(aiowhy.explore(lost_update))
    assert "AssertionError" in text
    assert "the thread job at line 28 takes" in text
    assert "Token: t1-" in text


def test_it_runs_here_exactly_as_often_as_asked():
    threads = []

    async def main():
        threads.append(threading.current_thread())
        await asyncio.sleep(3600)

    assert aiowhy.explore(main, runs=50).runs == 50
    assert threads == [threading.current_thread()] * 50


def test_the_process_is_left_as_it_was():
    def state():
        alarm = signal.getsignal(signal.SIGALRM) if hasattr(signal, "SIGALRM") else None
        owners = (
            time,
            asyncio.BaseEventLoop,
            asyncio.Handle,
            asyncio.Future,
            threading.Thread,
            datetime.datetime,
        )
        return (
            [dict(vars(owner)) for owner in owners],
            threading._time,
            alarm,
            random.getstate(),
            sys.meta_path[:],
        )

    aiowhy.explore(lost_update)
    before = state()
    aiowhy.explore(lost_update)
    assert state() == before
    assert "built-in" in repr(time.monotonic)


def test_a_deadlock_is_ended():
    async def main():
        job = asyncio.ensure_future(asyncio.to_thread(time.sleep, 0.01))
        await asyncio.sleep(0.2)
        if not job.done():
            await asyncio.Event().wait()

    failure = aiowhy.explore(main).failure
    assert (failure.problem.kind, failure.confirmed) == ("deadlocked", True)
    assert "main waits for an event for ever" in failure.problem.text


def test_lost_work_is_a_failure():
    async def save():
        await asyncio.sleep(0.02)
        await asyncio.sleep(0.02)

    async def main():
        asyncio.create_task(save())  # noqa: RUF006
        await asyncio.sleep(0.2)

    assert aiowhy.explore(main).failure.problem.kind == "abandoned-task"


def test_inside_a_running_loop():
    async def cell():
        return aiowhy.explore(lost_update)

    assert asyncio.run(cell()).failure.delays


def test_inside_a_recording():
    with aiowhy.record():
        assert aiowhy.explore(partial(races["cancel_at_bad_await"], False)).failure.delays
        assert aiowhy.explore(lost_update).failure.delays


def test_state_that_leaks_between_runs_is_not_blamed_on_timing():
    calls = []

    async def main():
        calls.append(await asyncio.sleep(0.01))
        assert len(calls) == 1

    with pytest.raises(aiowhy.AiowhyError, match="leave something behind"):
        aiowhy.explore(main)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: aiowhy.explore(asyncio.sleep(1)), "async function"),
        (lambda: aiowhy.explore(lambda: 3), "returned int"),
        (lambda: aiowhy.explore(lost_update, runs=0), "runs must be"),
        (lambda: aiowhy.explore(lost_update, max_delay=float("nan")), "max delay"),
    ],
)
def test_bad_arguments(call, cause):
    with pytest.raises(aiowhy.AiowhyError, match=cause):
        call()
