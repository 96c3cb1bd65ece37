"""Each kind of cause, in JSON and in words, on both loops."""

import sys

import pytest

from aiowhy.analysis import words

WAKING = """
async def waiter(thing):
    {wait}
    print("woke")
async def main():
    loop = asyncio.get_running_loop()
    thing = {make}
    {prepare}
    task = asyncio.create_task(waiter(thing))
    await asyncio.sleep(0)
    print("waking")
    {wake}
    await task
"""
TAKE = "await thing.acquire()"
BY_ANOTHER_TASK = [
    ("lock", "asyncio.Lock()", TAKE, TAKE, "thing.release()", "for a lock held by main", "released the lock"),
    (
        "lock",
        "asyncio.Semaphore()",
        TAKE,
        TAKE,
        "thing.release()",
        "a semaphore held by main",
        "released the",
    ),
    ("event", "asyncio.Event()", "", "await thing.wait()", "thing.set()", "for an event", "set the event"),
    (
        "event",
        "asyncio.Barrier(2)",
        "",
        "await thing.wait()",
        "await thing.wait()",
        "a barrier",
        "opened the",
    ),
    (
        "event",
        "asyncio.Condition()",
        "",
        "async with thing: await thing.wait()",
        "async with thing: thing.notify()",
        "for a condition",
        "notified the condition",
    ),
    ("queue", "asyncio.Queue()", "", "await thing.get()", "thing.put_nowait(1)", "an item", "put an item"),
    (
        "queue",
        "asyncio.Queue(1)",
        "thing.put_nowait(1)",
        "await thing.put(2)",
        "await thing.get()",
        "room",
        "made room",
    ),
    (
        "queue",
        "asyncio.Queue()",
        "thing.put_nowait(1)",
        "await thing.join()",
        "thing.task_done()",
        "finished",
        "finished",
    ),
    ("future", "loop.create_future()", "", "await thing", "thing.set_result(1)", "a future", "completed its"),
]


@pytest.mark.parametrize(("kind", "make", "prepare", "wait", "wake", "waited_for", "deed"), BY_ANOTHER_TASK)
def test_woken_by_another_task(tell_main, kind, make, prepare, wait, wake, waited_for, deed):
    told = tell_main(WAKING.format(make=make, prepare=prepare, wait=wait, wake=wake))
    assert told.printing("woke")["cause"] == {"kind": kind, "step": told.printing("waking")["id"]}
    had, _, because = told.why("woke").partition("It ran because ")
    assert "waiter had paused at line 3" in had
    assert waited_for in had
    assert because.startswith(f"main {deed}")


@pytest.mark.parametrize(
    ("wait", "kind", "because"),
    [
        ("await asyncio.sleep(0)", "yielded", "it had yielded"),
        ("await asyncio.sleep(0.02)", "timer", "its 20 ms timer fired"),
        ("await asyncio.wait([loop.create_future()], timeout=0.02)", "timer", "its 20 ms timeout passed"),
        ("await asyncio.to_thread(paused.wait)", "thread", "its job in a thread finished"),
        ("await loop.run_in_executor(None, paused.wait)", "thread", "its job in an executor finished"),
        ("await asyncio.gather(asyncio.sleep(0), asyncio.sleep(0.01))", "task-done", "sleep #2, the last"),
        ("await asyncio.shield(asyncio.sleep(0))", "task-done", "sleep, which it awaited, returned"),
    ],
)
def test_woken_by_what_it_began(tell_main, wait, kind, because):
    told = tell_main(f"""
        import threading
        async def main():
            loop = asyncio.get_running_loop()
            # On newer Pythons, a job that finishes at once does not pause its task.
            loop.call_soon((paused := threading.Event()).set)
            {wait}
            print("woke")
    """)
    assert told.printing("woke")["cause"]["kind"] == kind
    assert f"It ran because {because}" in told.why("woke")


@pytest.mark.parametrize(
    "read", ["(streams := await asyncio.open_connection(sock=ours))[0].read(1)", "loop.sock_recv(ours, 1)"]
)
def test_socket(tell_main, read):
    told = tell_main(f"""
        import socket
        async def main():
            loop = asyncio.get_running_loop()
            ours, theirs = socket.socketpair()
            ours.setblocking(False)
            reading = {read}
            loop.call_soon(theirs.send, b"x")
            await reading
            print("woke")
    """)
    assert told.printing("woke")["cause"] == {"kind": "io", "step": None}


@pytest.mark.parametrize(
    ("noted", "said"),
    [(0.0097, "10 ms"), (0.00091, "1 ms"), (0.002499, "2.5 ms"), (0.0050001, "5 ms"), (0.0002, "0.2 ms")],
)
def test_a_timer_that_was_noted_late_keeps_its_delay(noted, said):
    assert words.setting(noted) == said


@pytest.mark.parametrize(
    ("before", "inside", "said"),
    [
        ("scope = asyncio.timeout(0.3); time.sleep(0.005)", "pass", "300 ms timeout"),
        ("scope = asyncio.timeout(50)", "scope.reschedule(loop.time() + 0.2)", " ms timeout"),
    ],
    ids=["as written", "rescheduled"],
)
def test_a_timeout_is_as_long_as_it_was_set(tell_main, before, inside, said):
    told = tell_main(f"""
        import time
        async def main():
            loop = asyncio.get_running_loop()
            try:
                {before}
                async with scope:
                    {inside}
                    await asyncio.sleep(100)
            except TimeoutError:
                print("too late")
    """)
    assert said in told.why("too late")


def test_job_in_a_process_pool_is_not_said_to_run_in_a_thread(tell_main):
    told = tell_main("""
        import concurrent.futures, multiprocessing, time
        async def main():
            if __name__ == "__main__":
                with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    await asyncio.get_running_loop().run_in_executor(pool, time.sleep, 0.01)
                    print("woke")
    """)
    answer = told.why("woke")
    assert "for an executor" in answer
    assert "its job in an executor finished" in answer
    assert "thread" not in answer


def test_child_process_shows_none_of_asyncios_helpers(tell_main):
    told = tell_main("""
        import sys
        async def main():
            code = "import sys; sys.stdin.read()"
            child = await asyncio.create_subprocess_exec(sys.executable, "-c", code, stdin=-1, stdout=-1)
            await child.communicate(b"x")
            print("woke")
    """)
    assert told.printing("woke")["cause"]["kind"] == "io"
    assert {step["task"] for step in told.steps} == {task["id"] for task in told.tasks} == {1}
    assert "for a child process: await child.communicate" in told.story
    assert "for asyncio" not in told.story


def test_shield_that_is_cut_short_names_its_task(tell_main):
    told = tell_main(
        """
        async def save():
            await asyncio.sleep(100)
        async def main():
            asyncio.get_running_loop().call_soon(asyncio.current_task().cancel)
            await asyncio.shield(save())
    """,
        status=1,
    )
    assert "for save: await asyncio.shield(save())" in told.story


@pytest.mark.skipif(sys.platform == "win32", reason="no loop handles signals there")
def test_signal(tell_main):
    told = tell_main("""
        import signal
        async def main():
            stop = asyncio.Event()
            asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, stop.set)
            signal.raise_signal(signal.SIGUSR1)
            await stop.wait()
            print("woke")
    """)
    assert told.step(told.printing("woke")["cause"]["step"])["cause"] == {"kind": "signal", "step": None}
    assert "It ran because a signal handler set the event" in told.why("woke")


def test_another_thread(tell_main):
    told = tell_main("""
        import threading
        async def main():
            loop = asyncio.get_running_loop()
            done = loop.create_future()
            threading.Thread(target=lambda: loop.call_soon_threadsafe(done.set_result, 1)).start()
            await done
            print("woke")
    """)
    handing_over = told.step(told.printing("woke")["cause"]["step"])
    assert handing_over["cause"] == {"kind": "thread", "step": None}
    assert handing_over["callback"] == "Future.set_result"
    assert "It ran because another thread at line 6 completed its future" in told.why("woke")


def test_a_thread_that_keeps_calling_in_takes_no_ones_causes(tell_main):
    told = tell_main("""
        import sys, threading
        sys.setswitchinterval(1e-5)
        def poke():
            pass
        def pester(loop):
            for _ in range(3000):
                loop.call_soon_threadsafe(poke)
        async def spin(thread):
            while thread.is_alive():
                await asyncio.sleep(0)
            await asyncio.sleep(0.01)
        async def main():
            thread = threading.Thread(target=pester, args=[asyncio.get_running_loop()])
            thread.start()
            await asyncio.gather(spin(thread), spin(thread), spin(thread))
    """)
    assert [step["cause"] for step in told.steps if step["callback"] == "poke"] == [
        {"kind": "thread", "step": None}
    ] * 3000
    previous = {}
    for step in told.steps:
        if step["task"] not in (None, 1):
            assert step["cause"]["step"] == previous.get(step["task"], 1)
            previous[step["task"]] = step["id"]


def test_plain_callbacks(tell_main):
    told = tell_main("""
        def say(word, *_):
            print(word)
        async def main():
            loop = asyncio.get_running_loop()
            loop.call_soon(say, "soon")
            loop.call_later(0.01, say, "later")
            task = asyncio.create_task(asyncio.sleep(0.02))
            task.add_done_callback(lambda _: say("done"))
            await task
    """)
    steps = [told.printing(word) for word in ("soon", "later", "done")]
    assert [(step["task"], step["cause"]["kind"]) for step in steps] == [
        (None, "created"),
        (None, "timer"),
        (None, "task-done"),
    ]
    assert "the 10 ms timer that main set at line 7 fired" in told.why("later")


def test_a_protocols_method_is_a_step(tell_main):
    told = tell_main("""
        import socket
        class Echo(asyncio.Protocol):
            def data_received(self, data):
                print("got data")
                done.set()
        async def main():
            global done
            done = asyncio.Event()
            ours, theirs = socket.socketpair()
            await asyncio.get_running_loop().create_connection(Echo, sock=ours)
            theirs.send(b"x")
            await done.wait()
    """)
    assert told.printing("got data")["cause"]["kind"] == "io"
    assert told.why("got data").startswith("callback Echo.data_received printed")


def test_a_late_timer_names_who_held_the_loop(tell_main):
    told = tell_main("""
        import time
        async def tick():
            await asyncio.sleep(0.2)
            print("tick")
        async def main():
            task = asyncio.create_task(tick())
            await asyncio.sleep(0)
            time.sleep(0.7)
            await task
    """)
    assert told.printing("tick")["delayed_s"] > 0.4
    assert "behind main" in told.why("tick")
    assert "held the loop for" in told.story


def test_a_frozen_clock_leaves_the_record_true(tell):
    told = tell("""
        import freezegun
        async def main():
            with freezegun.freeze_time("2020-01-01", real_asyncio=True):
                print("frozen")
                await asyncio.sleep(0.01)
                print("still frozen")
                await asyncio.sleep(0)
            print("thawed")
        asyncio.run(main())
    """)
    assert [step["output"] for step in told.steps] == [["frozen"], ["still frozen"], ["thawed"]]
    assert told.task("main")["end"] == "returned"
