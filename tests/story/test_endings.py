"""How tasks end, who cancelled them, and the scopes that explain it."""

import signal
import sys

import pytest

from support import VERSION

VICTIM = """
import contextlib
async def victim():
    await asyncio.sleep(100)
async def boom():
    raise ValueError("bad")
async def main():
    loop = asyncio.get_running_loop()
    with contextlib.suppress(Exception, asyncio.CancelledError):
        {}
"""
START = "task = asyncio.create_task(victim()); await asyncio.sleep(0); "
GROUP = "async with asyncio.TaskGroup() as group: group.create_task(victim()); await asyncio.sleep(0); "


@pytest.mark.parametrize(
    ("lines", "by", "said"),
    [
        (
            START,
            "shutdown",
            "Shutdown cancelled it after it had paused at line 4 for 100 s: main had returned",
        ),
        (START + "task.cancel()", "task", "main at line 10 cancelled it"),
        (
            START + "loop.call_soon(lambda: task.cancel()); await task",
            "callback",
            "callback <lambda> at line 10",
        ),
        (START + "loop.call_later(0.01, task.cancel); await task", "callback", "the 10 ms timer at line 10"),
        (
            START + "await asyncio.wait_for(task, 0.01)",
            "timeout",
            "the 10 ms timeout at line 10 cancelled it",
        ),
        (
            "async with asyncio.timeout(0.05): await asyncio.gather(victim())",
            "timeout",
            "the 50 ms timeout at line 10 cancelled it",
        ),
        (GROUP + "group.create_task(boom())", "task-group", "boom raised, so the task group cancelled it"),
        (GROUP + "1 / 0", "task-group", "main raised inside the task group, so the group cancelled it"),
        (START + "asyncio.gather(task).cancel()", "task", "main at line 10 cancelled it"),
    ],
)
def test_cancelled_by(tell_main, lines, by, said):
    told = tell_main(VICTIM.format(lines))
    task = told.task("victim")
    assert (task["end"], task["cancelled_by"]) == ("cancelled", by)
    assert [step["cause"]["kind"] for step in told.steps if step["task"] == task["id"]] == [
        "created",
        "cancelled",
    ]
    assert said in told.why("victim")


def test_awaiting_a_cancelled_task_inherits_its_canceller(tell_main):
    told = tell_main("""
        async def follow(task):
            await task
        async def main():
            task = asyncio.create_task(asyncio.sleep(100))
            follower = asyncio.create_task(follow(task))
            asyncio.get_running_loop().call_later(0.01, task.cancel)
            await asyncio.wait([follower])
    """)
    assert told.task("follow")["cancelled_by"] == "callback"
    assert "nothing cancelled the task itself" in told.why("follow")


def test_the_canceller_is_inherited_through_gather_and_shield(tell_main):
    told = tell_main("""
        async def victim():
            await asyncio.sleep(100)
        async def follow(awaitable):
            await awaitable
        async def main():
            task = asyncio.create_task(victim())
            ways = {
                "gathered": asyncio.gather(task),
                "shielded": asyncio.shield(task),
                "both": asyncio.gather(asyncio.shield(task)),
            }
            followers = [asyncio.create_task(follow(way), name=name) for name, way in ways.items()]
            await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait(followers)
    """)
    assert [told.task(name)["cancelled_by"] for name in ("gathered", "shielded", "both")] == ["task"] * 3
    assert "It last ran because victim, which it awaited, was cancelled" in told.why("shielded")


def test_a_timeout_that_was_handled_is_not_what_ended_the_task(tell_main):
    told = tell_main("""
        import contextlib
        async def time_out():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(0):
                    await asyncio.sleep(100)
        async def cleans_up():
            try:
                await asyncio.sleep(100)
            finally:
                await time_out()
        async def gathers(task, ready):
            await time_out()
            ready.set()
            await asyncio.gather(task)
        async def gives_up():
            await time_out()
            raise asyncio.CancelledError
        async def follows(task):
            try:
                await task
            finally:
                await time_out()
                await asyncio.sleep(0)
        async def main():
            task, ready = asyncio.create_task(cleans_up()), asyncio.Event()
            others = asyncio.gather(gathers(task, ready), gives_up(), follows(task), return_exceptions=True)
            await ready.wait()
            task.cancel()
            await others
    """)
    expected = {"cleans_up": "task", "gathers": "task", "gives_up": None, "follows": "task"}
    assert {name: told.task(name)["cancelled_by"] for name in expected} == expected
    assert "main at line 29 cancelled it" in told.why("cleans_up").rpartition("It was cancelled")[2]
    assert "It raised CancelledError, or awaited" in told.why("gives_up")
    assert "it ran because cleans_up, which it awaited, was cancelled" in told.why("follows")


def test_a_timeout_that_cancels_a_shared_future_cancels_its_other_waiters(tell_main):
    told = tell_main("""
        async def follow(future):
            await future
        async def main():
            future = asyncio.get_running_loop().create_future()
            follower = asyncio.create_task(follow(future))
            await asyncio.sleep(0)
            try:
                async with asyncio.timeout(0):
                    await future
            except TimeoutError:
                await asyncio.wait([follower])
    """)
    assert told.task("follow")["cancelled_by"] == "timeout"


def test_a_timeout_that_was_handled_is_not_blamed_for_a_later_cancel(tell_main):
    told = tell_main("""
        async def worker():
            try:
                async with asyncio.timeout(0.01):
                    await asyncio.sleep(100)
            except TimeoutError:
                timed_out.set()
            async with asyncio.timeout(50):
                await asyncio.sleep(100)
        async def main():
            global timed_out
            timed_out = asyncio.Event()
            task = asyncio.create_task(worker())
            await timed_out.wait()
    """)
    assert told.task("worker")["cancelled_by"] == "shutdown"
    assert "began a 10 ms timeout at line 4" in told.story
    assert "50 s timeout" not in told.story


def test_slow_clean_up_is_still_cancelled_where_it_first_stood(tell_main):
    told = tell_main("""
        async def worker():
            try:
                await asyncio.sleep(100)
            finally:
                await asyncio.sleep(0.01)
        async def main():
            task = asyncio.create_task(worker())
            await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])
    """)
    assert "It was cancelled after it had paused at line 4 for 100 s: main at line 10" in told.why("worker")


def test_raised(tell_main):
    told = tell_main(VICTIM.format("await asyncio.create_task(boom())"))
    assert told.task("boom")["end"] == "raised"
    assert told.task("boom")["exception"] == {"type": "ValueError", "message": "bad"}
    assert "raised ValueError: bad (line 6)" in told.story


def test_nested_timeouts_each_take_their_request_back(tell_main):
    told = tell_main("""
        async def victim():
            async with asyncio.timeout(0), asyncio.timeout(0):
                await asyncio.sleep(100)
        async def main():
            task = asyncio.create_task(victim())
            await asyncio.sleep(0)
            await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])
    """)
    assert (told.task("victim")["end"], told.task("victim")["cancelled_by"]) == ("cancelled", "task")


@pytest.mark.skipif(VERSION < (3, 15), reason="new in Python 3.15")
def test_a_task_group_that_is_asked_to_cancel(tell_main):
    told = tell_main("""
        async def victim():
            await asyncio.sleep(100)
        async def main():
            async with asyncio.TaskGroup() as group:
                group.create_task(victim())
                asyncio.get_running_loop().call_soon(lambda: group.cancel())
                await asyncio.sleep(100)
            await asyncio.sleep(0)
    """)
    assert told.task("victim")["cancelled_by"] == "task-group"
    assert told.task("main")["end"] == "returned"
    assert "called the task group's cancel() at line 7, so the group cancelled it" in told.why("victim")
    assert "swallowed-cancel" not in told.findings


def test_collected(tell_main):
    told = tell_main("""
        import gc
        async def lost():
            await asyncio.get_running_loop().create_future()
        async def main():
            asyncio.create_task(lost())
            await asyncio.sleep(0.01)
            gc.collect()
    """)
    assert told.task("lost")["end"] == "collected"
    assert "garbage-collected because nothing held it" in told.why("lost")


def test_collected_task_that_is_woken_stays_one_task(tell_main):
    """Closing its coroutine cancels the future that it awaits, which queues one more step."""
    told = tell_main("""
        import gc
        async def child():
            await asyncio.Queue().get()
        async def lost():
            async with asyncio.TaskGroup() as group:
                group.create_task(child())
                await asyncio.Queue().get()
        async def main():
            asyncio.create_task(lost())
            await asyncio.sleep(0.01)
            gc.collect()
            await asyncio.sleep(0.01)
    """)
    ends = [(task["label"], task["end"]) for task in told.tasks]
    assert ends == [("main", "returned"), ("lost", "collected"), ("child", "collected")]
    assert "abandoned-task" not in told.findings


def test_pending_and_never_started(tell):
    told = tell("""
        async def left():
            await asyncio.sleep(100)
        async def main():
            await asyncio.sleep(0)
        loop = asyncio.new_event_loop()
        first = loop.create_task(left())
        loop.run_until_complete(main())
        second = loop.create_task(left())
    """)
    fates = [(task["start"], task["end"]) for task in (told.task("left #1"), told.task("left #2"))]
    assert fates == [("lazy", "pending"), ("never", "pending")]
    assert "had not finished when the record ends" in told.why("left #1")


def test_sys_exit_keeps_children_from_starting(tell):
    told = tell(
        VICTIM.format("asyncio.create_task(victim()); raise SystemExit(3)") + "asyncio.run(main())", status=3
    )
    task = told.task("victim")
    assert (task["start"], task["cancelled_by"]) == ("never", "shutdown")


@pytest.mark.skipif(sys.platform == "win32", reason="the exit status differs")
def test_ctrl_c(tell):
    lines = "import signal; loop.call_soon(signal.raise_signal, signal.SIGINT); await victim()"
    told = tell(
        VICTIM.format(lines).replace(", asyncio.CancelledError", "") + "asyncio.run(main())",
        status=-signal.SIGINT,
    )
    assert told.task("main")["cancelled_by"] == "shutdown"
    assert "Ctrl-C cancelled it" in told.why("main")


def test_creations_and_cancellations_are_told_in_their_order(tell):
    lines = "for _ in range(2): asyncio.create_task(victim()).cancel()"
    story = tell(VICTIM.format(lines) + "asyncio.run(main())").story
    told = [story.index(f"{deed} victim #{number}") for number in (1, 2) for deed in ("created", "cancelled")]
    assert told == sorted(told)


def test_asyncios_own_work_is_hidden_until_asked_for(project):
    project.record("""
        import asyncio
        async def numbers():
            try:
                yield 1
            finally:
                print("closed")
        async def main():
            global unfinished
            await anext(unfinished := numbers())
            await asyncio.sleep(0.01)
        asyncio.run(main())
    """)
    shown, everything = project.json("show"), project.json("show", "--internals")
    assert [task["label"] for task in shown["tasks"]] == ["main", "generator clean-up"]
    assert [task["parent"] for task in shown["tasks"]] == [None, None]
    assert [step["id"] for step in shown["steps"]] == [1, 2, 3]
    assert len(everything["steps"]) > 3
    assert all(step in everything["steps"] for step in shown["steps"])
    assert "shutdown_asyncgens" in project.aiowhy("show", "--internals").stdout


def test_a_timeout_of_zero_is_not_taken_for_the_sleep_before_it(tell_main):
    told = tell_main(VICTIM.format("await asyncio.sleep(0.02); await asyncio.wait_for(victim(), 0)"))
    assert told.task("victim")["cancelled_by"] == "timeout"
    assert "a timeout had cancelled it" in told.story
    assert "20 ms timeout" not in told.story


@pytest.mark.parametrize("wait", ["await child", "await asyncio.gather(child)"])
def test_a_cancellation_that_finds_the_task_woken_is_not_its_cause(tell_main, wait):
    told = tell_main(f"""
        async def quick():
            print("child ends")
            raise asyncio.CancelledError
        async def parent():
            child = asyncio.create_task(quick())
            asyncio.get_running_loop().call_soon(asyncio.current_task().cancel)
            try:
                {wait}
            finally:
                print("parent woke")
        async def main():
            await asyncio.wait([asyncio.create_task(parent())])
    """)
    assert told.printing("parent woke")["cause"] == {
        "kind": "task-done",
        "step": told.printing("child ends")["id"],
    }
    assert "meanwhile callback Task.cancel had cancelled it" in told.story


def test_an_exception_is_described_without_side_effects(tell):
    told = tell("""
        class Quiet(Exception):
            def __str__(self):
                return f"order {self.args[0]} failed"
        class Loud(Exception):
            def __str__(self):
                print("described")
                return "loud"
        async def fail(error):
            raise error
        async def main():
            errors = Quiet(7), Loud("plain", 8), ValueError(Loud())
            await asyncio.gather(*map(fail, errors), return_exceptions=True)
        asyncio.run(main())
    """)
    assert told.result.stdout == ""
    assert [task["exception"]["message"] for task in told.tasks[1:]] == ["order 7 failed", "plain, 8", ""]


def test_a_message_of_several_lines_reads_as_one(tell):
    told = tell(r"""
        async def validate():
            raise ValueError("2 errors\r\n\n  no price\n  no \x1b[31mname\n")
        async def main():
            asyncio.create_task(validate())
            await asyncio.sleep(0)
        asyncio.run(main())
    """)
    message = r"ValueError: 2 errors ↵ no price ↵ no \x1b[31mname"
    assert f"raised {message} (line 3)" in told.story
    assert f"validate failed with {message}, but" in told.findings
