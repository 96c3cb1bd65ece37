"""The search keeps asyncio's order, and its two loops agree."""

import asyncio
import contextlib
import io
import random
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import aiowhy
from aiowhy.search import tokens
from aiowhy.search.functions import FunctionRunner
from aiowhy.search.in_process import InProcessRunner
from aiowhy_probe.timing.plan import PASSED, Plan
from random_programs import programs, settled_output

pytestmark = pytest.mark.filterwarnings("ignore")


def printed_by(action):
    with contextlib.redirect_stdout(io.StringIO()) as printed, warnings.catch_warnings():
        result = action()
    return settled_output(printed.getvalue()), result


def main_of(source):
    variables = {}
    exec(compile(source.partition("with asyncio.Runner(")[0], "random.py", "exec"), variables)
    return variables["main"]


@settings(max_examples=60)
@given(programs())
def test_undisturbed_the_order_is_the_stock_loops(source):
    main = main_of(source)
    stock, _ = printed_by(lambda: asyncio.run(main()))
    with FunctionRunner(main, None) as runner:
        assert printed_by(lambda: runner.run_faithfully(Plan()))[0] == stock
        assert printed_by(lambda: runner.run(Plan()))[0] == stock


@settings(max_examples=60)
@given(programs(delays=(0.001, 0.01, 0.025)), st.integers(0, 1000))
def test_a_timing_gives_the_same_run_on_either_loop_and_under_recording(source, seed):
    draw = random.Random(seed)
    with FunctionRunner(main_of(source), None) as runner:
        places = printed_by(lambda: runner.run(Plan(survey=True)))[1].places
        delays = {place.key: draw.randint(1, 300) / 10_000 for place in draw.choices(places, k=4)}
        plan = Plan(delays, lengthens_sleeps=True)
        quick, outcome = printed_by(lambda: runner.run(plan))
        assert outcome.ending == PASSED
        assert printed_by(lambda: runner.run_faithfully(plan))[0] == quick
        assert printed_by(lambda: runner.record(plan))[0] == quick


@settings(max_examples=25)
@given(
    st.lists(
        st.lists(st.sampled_from([0, 0.001, 0.002, 0.05]), min_size=1, max_size=4), min_size=2, max_size=5
    )
)
def test_callbacks_stay_in_order_and_timers_fire_by_deadline(tasks):
    """The total lateness is bounded too: no task ends later than its sleeps and the whole budget allow."""

    async def main():
        loop, queued, ran, fired = asyncio.get_running_loop(), [], [], []

        async def follow(delays):
            for delay in delays:
                queued.append(len(queued))
                loop.call_soon(ran.append, queued[-1])
                when = loop.time() + delay
                loop.call_at(when, fired.append, when)
                await asyncio.sleep(delay)

        began = loop.time()
        await asyncio.gather(*map(follow, tasks))
        await asyncio.sleep(0.001)
        assert ran == queued
        assert fired == sorted(fired)
        assert loop.time() - began < max(map(sum, tasks)) + 0.5 + 0.01

    report = aiowhy.explore(main, runs=50)
    assert (report.failure, report.unconfirmed, report.unrepeated) == (None, None, "")


def test_sets_of_tasks_keep_their_order_whatever_was_allocated():
    orders, ballast = set(), []

    async def main():
        ballast.append([asyncio.Future() for _ in range(len(ballast))])
        done, _ = await asyncio.wait([asyncio.create_task(asyncio.sleep(0, n)) for n in range(12)])
        orders.add(tuple(task.result() for task in done))

    with InProcessRunner(lambda: asyncio.run(main()), None) as runner:
        for _ in range(10):
            runner.run(Plan())
        runner.record(Plan())
    assert len(orders) == 1


@given(
    st.dictionaries(
        st.integers(0, 2**32), st.integers(1, 10**7).map(lambda units: units / 10_000), max_size=5
    ),
    st.integers(0, 2**64 - 1),
    st.booleans(),
)
def test_a_token_holds_its_timing(delays, seed, flag):
    plan = Plan(delays, seed=seed, lengthens_sleeps=flag)
    assert tokens.decode(tokens.encode(plan, 77, flag)) == (plan, 77, flag)


@given(st.text(max_size=30), st.sampled_from(["", "t1-", "t"]))
def test_other_text_is_no_token(text, start):
    with pytest.raises(aiowhy.AiowhyError):
        tokens.decode(start + text)
