"""Situations in which the usual sentence for a cause would be false, or would hide the point."""

import pytest

from support import VERSION, needs_eager

PASSED_ON = "first, which waited ahead of it, was cancelled and passed its turn on"


@pytest.mark.parametrize(
    ("make", "wait", "wake"),
    [
        ("asyncio.Lock(); await it.acquire()", "it.acquire()", "it.release()"),
        ("asyncio.Semaphore(0)", "it.acquire()", "it.release()"),
        ("asyncio.Queue()", "it.get()", "it.put_nowait(1)"),
        ("asyncio.Queue(1); it.put_nowait(1)", "it.put(1)", "it.get_nowait()"),
    ],
)
def test_a_cancelled_waiter_only_passes_its_turn_on(tell, make, wait, wake):
    told = tell(f"""
        async def waiter(it):
            await {wait}
            print("through")
        async def main():
            it = {make}
            first, second = [asyncio.create_task(waiter(it), name=name) for name in ("first", "second")]
            await asyncio.sleep(0)
            {wake}
            first.cancel()
            await second
        asyncio.run(main())
    """)
    assert PASSED_ON in told.why("through")


def test_a_cancelled_waiter_can_still_release_another_lock(tell):
    told = tell("""
        async def first(outer, inner):
            async with outer, inner:
                pass
        async def second(outer):
            async with outer:
                print("through")
        async def main():
            outer, inner = asyncio.Lock(), asyncio.Lock()
            await inner.acquire()
            tasks = asyncio.create_task(first(outer, inner)), asyncio.create_task(second(outer))
            await asyncio.sleep(0)
            tasks[0].cancel()
            await tasks[1]
        asyncio.run(main())
    """)
    assert "It ran because first released the lock." in told.why("through")


@pytest.mark.parametrize(
    ("make", "wait", "end", "said"),
    [
        ("Barrier(2)", "wait", "await it.abort()", "main opened the barrier, or broke it"),
        pytest.param(
            "Queue()",
            "get",
            "it.shutdown()",
            "main put an item in the queue, or shut it down",
            marks=pytest.mark.skipif(VERSION < (3, 13), reason="needs Queue.shutdown"),
        ),
    ],
)
def test_a_waiter_may_have_been_turned_away(tell, make, wait, end, said):
    told = tell(f"""
        async def main():
            it = asyncio.{make}
            waiter = asyncio.create_task(it.{wait}())
            await asyncio.sleep(0)
            {end}
            await asyncio.gather(waiter, return_exceptions=True)
        asyncio.run(main())
    """)
    assert said in told.story


def test_asyncio_closes_unfinished_generators(tell_main):
    told = tell_main("""
        async def numbers(name):
            try:
                yield 1
            finally:
                print(name)
        kept = numbers("was kept")
        async def main():
            await anext(kept)
            await anext(numbers("was dropped"))
            for _ in range(3):
                await asyncio.sleep(0)
    """)
    assert "an async generator was dropped unfinished" in told.why("was dropped")
    assert "shutdown closes each async generator" in told.why("was kept")


def test_a_task_that_was_done_already_still_queues_its_callbacks(tell):
    told = tell("""
        async def main():
            task = asyncio.create_task(asyncio.sleep(0))
            await task
            task.add_done_callback(lambda _: print("called"))
            await asyncio.wait([task])
            print("waited")
        asyncio.run(main())
    """)
    assert "main added it as a done-callback to a task that was done already" in told.why("called")
    assert "was done already, but that call pauses all the same" in told.why("waited")


@needs_eager
def test_an_eager_failure_is_the_reason_for_its_groups_cancelling(tell):
    told = tell("""
        async def boom():
            raise ValueError
        async def main():
            asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
            try:
                async with asyncio.TaskGroup() as group:
                    group.create_task(asyncio.sleep(100), name="victim")
                    group.create_task(boom())
            except* ValueError:
                pass
        asyncio.run(main())
    """)
    assert "boom raised, so the task group cancelled it" in told.why("victim")


def test_why_tells_of_a_cancellation_that_came_while_the_task_was_queued(tell):
    told = tell("""
        async def victim():
            try:
                await asyncio.sleep(0)
            finally:
                print("over")
        async def main():
            task = asyncio.create_task(victim())
            await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])
        asyncio.run(main())
    """)
    assert "Meanwhile main at line 10 had cancelled it." in told.why("over")
    assert told.why("step 99") == "There is no step 99: the story has 5 steps."


def test_an_exit_in_any_task_stops_the_loop(tell):
    told = tell(
        """
        async def leave():
            raise SystemExit(3)
        async def main():
            task = asyncio.create_task(leave())
            await asyncio.sleep(100)
        asyncio.run(main())
        """,
        status=3,
    )
    assert "leave had raised SystemExit, so the loop stopped" in told.why("main")


def test_ctrl_c_is_no_deed_of_the_step_that_it_interrupts(tell):
    told = tell("""
        import signal
        async def main():
            signal.raise_signal(signal.SIGINT)
            await asyncio.sleep(100)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            asyncio.run(main())
        except KeyboardInterrupt:
            pass
    """)
    assert "Ctrl-C cancelled main at line 4" in told.story


def test_a_task_that_a_timer_creates_has_the_timers_line(tell_main):
    told = tell_main("""
        async def later(done):
            done.set()
        async def main():
            done = asyncio.Event()
            asyncio.get_running_loop().call_later(0.01, asyncio.create_task, later(done))
            await done.wait()
    """)
    assert told.task("later")["created"]["line"] == 6


def test_a_step_that_runs_the_loop_again_has_not_returned(tell):
    told = tell("""
        import nest_asyncio
        async def child():
            print("nested")
        async def main():
            asyncio.get_running_loop().run_until_complete(asyncio.create_task(child()))
        nest_asyncio.apply()
        asyncio.run(main())
    """)
    assert "main re-entered the loop, and it was first in line" in told.story
    assert "It could not run until main re-entered the loop." in told.why("nested")
