"""`aiowhy slow` on the situations that make tasks slow. A busy machine only makes each time longer."""

import importlib.util
import re
import textwrap

import pytest

from support import imports_aiowhy, needs_eager

LOOPS = ["asyncio", *(["uvloop"] if importlib.util.find_spec("uvloop") else [])]


@pytest.fixture(params=LOOPS)
def slow(project, request):
    """Records `main()` of some source, whose first line is line 1."""

    def run(source, *options):
        ending = f"\nimport asyncio, time, {request.param}\n{request.param}.run(main())\n"
        result = project.record(textwrap.dedent(source) + ending)
        assert result.returncode == 0, result.stderr
        return project.json("slow", *options)

    return run


def task(report, coroutine, position=0):
    return [each for each in report["tasks"] if each["coroutine"] == coroutine][position]


def chain(report, who):
    return next(each for each in report["chains"] if each["who"] == who)


def seconds(link, doing, line):
    return sum(part["seconds"] for part in link["parts"] if (part["doing"], part["line"]) == (doing, line))


@pytest.mark.parametrize(
    "block",
    [
        "time.sleep(0.06)",
        "any(time.monotonic() > end for _ in iter(int, 1))",
        "import hashlib; hashlib.pbkdf2_hmac('sha256', b'', b'', 400_000)",
        "sum(range(8_000_000))",
    ],
)
def test_one_block_is_blamed_on_its_line(slow, block):
    report = slow(f"""
        async def thumbnail():
            end = time.monotonic() + 0.06
            {block}
            await asyncio.sleep(0)
        async def request():
            pass
        async def main():
            await asyncio.gather(thumbnail(), request())
    """)
    request = task(report, "request")
    assert request["delayed_by"][0]["line"] == 3
    assert request["delayed_by"][0]["file"].endswith("app.py")
    assert request["delayed_s"] >= request["delayed_by"][0]["seconds"] > 0.02
    assert request["waiting_s"] == 0


def test_a_late_timer_is_delay_from_its_deadline_on(slow):
    report = slow("""
        async def request():
            await asyncio.sleep(0.2)
        async def thumbnail():
            time.sleep(0.4)
        async def main():
            await asyncio.gather(request(), thumbnail())
    """)
    request = task(report, "request")
    assert request["waiting_on"] == {"timer": pytest.approx(0.2, abs=0.05)}
    assert request["delayed_by"][0]["line"] == 4
    assert request["delayed_by"][0]["seconds"] > 0.15
    assert re.search(
        r"on its own timer at app.py:2, \S+ m?s behind `thumbnail` at app.py:4",
        chain(report, "request")["text"],
    )


def test_a_builtin_callback_is_blamed_on_the_line_that_set_its_timer(slow):
    report = slow("""
        async def main():
            loop, done = asyncio.get_running_loop(), asyncio.Event()
            loop.call_later(0.01, list, map(operator.call, [done.set, functools.partial(time.sleep, 0.1)]))
            await done.wait()
        import functools, operator
    """)
    assert task(report, "main")["delayed_by"][0]["line"] == 3


@pytest.mark.parametrize("loop", LOOPS)
def test_a_stopped_loop_delays_nobody(project, loop):
    project.record(f"""
        import asyncio, time, {loop}
        async def background():
            await asyncio.sleep(0)
        loop = {loop}.new_event_loop()
        task = loop.create_task(background())
        time.sleep(0.1)
        loop.run_until_complete(task)
    """)
    report = project.json("slow")
    assert task(report, "background")["waiting_on"]["stopped-loop"] >= 0.1
    assert "for its loop to be started" in chain(report, "background")["text"]


def test_a_block_during_a_longer_sleep_delays_nobody(slow):
    report = slow("""
        async def request(done):
            await done.wait()
        async def thumbnail(done):
            time.sleep(0.1)
            await asyncio.sleep(0)
            done.set()
        async def main():
            done = asyncio.Event()
            await asyncio.gather(request(done), thumbnail(done))
    """)
    request = task(report, "request")
    assert request["waiting_on"]["event"] >= 0.099
    assert 4 not in [each["line"] for each in request["delayed_by"]]


def test_many_small_steps_add_up_on_their_line(slow):
    report = slow("""
        async def small():
            time.sleep(0.001)
            await asyncio.sleep(0)
        async def request():
            pass
        async def main():
            await asyncio.gather(*(small() for _ in range(200)), request())
    """)
    worst = task(report, "request")["delayed_by"][0]
    assert worst["line"] == 2
    assert worst["seconds"] > 0.15
    assert re.search(r"behind \d{3} steps of `small` at app.py:2", chain(report, "request")["text"])


@pytest.mark.parametrize(("lock", "rounds"), [("Lock()", 5), ("Semaphore(2)", 2), ("Condition()", 5)])
def test_a_convoy_leads_to_what_the_holders_did(slow, lock, rounds):
    report = slow(f"""
        async def writer(lock):
            async with lock:
                await asyncio.sleep(0.04)
        async def reader(lock):
            async with lock:
                pass
        async def main():
            lock = asyncio.{lock}
            await asyncio.gather(*(writer(lock) for _ in range(5)), reader(lock))
    """)
    assert task(report, "reader")["waiting_on"]["lock"] > 0.035 * rounds
    (holders,) = chain(report, "reader")["through"]
    assert (holders["waiting_on"], holders["line"], holders["taken_at"]["line"]) == ("lock", 5, 2)
    assert holders["who"].endswith("writer tasks")
    assert ("for the semaphore" in str(report)) == lock.startswith("Semaphore")
    assert seconds(holders, "waiting", 3) > 0.02 * rounds


def test_the_chain_goes_through_tasks_and_a_holder_to_the_block(slow):
    report = slow(
        """
        async def hog():
            time.sleep(0.1)
        async def holder(lock):
            async with lock:
                asyncio.create_task(hog())
                await asyncio.sleep(0)
        async def query(lock):
            async with lock:
                pass
        async def handler(lock):
            async with asyncio.TaskGroup() as group:
                group.create_task(holder(lock))
                group.create_task(query(lock))
        async def main():
            await asyncio.create_task(handler(asyncio.Lock()))
        """,
        "--task=main",
    )
    link, names = report["chains"][0], []
    while link["through"]:
        link = link["through"][0]
        names.append(link["who"])
    assert names == ["handler", "query", "holder"]
    assert seconds(link, "delayed", 2) > 0.09


def test_a_wait_that_timed_out_still_names_what_it_waited_for(slow):
    report = slow("""
        async def stuck(lock):
            async with lock:
                await asyncio.Event().wait()
        async def impatient(lock):
            try:
                await asyncio.wait_for(lock.acquire(), 0.1)
            except TimeoutError:
                pass
        async def main():
            lock = asyncio.Lock()
            holder = asyncio.create_task(stuck(lock))
            await asyncio.wait([holder, asyncio.create_task(impatient(lock))], timeout=0.3)
            holder.cancel()
    """)
    assert chain(report, "main")["through"][0]["who"] == "stuck"
    link = chain(report, "impatient")
    while link["through"]:
        link = link["through"][0]
    assert (link["who"], link["taken_at"]["line"]) == ("stuck", 2)


def test_waits_are_told_apart(slow):
    report = slow("""
        async def serve(reader, writer):
            await asyncio.sleep(0.02)
            writer.close()
        async def main():
            loop, queue = asyncio.get_running_loop(), asyncio.Queue()
            await loop.run_in_executor(None, time.sleep, 0.3)
            loop.call_later(0.1, queue.put_nowait, 1)
            await queue.get()
            async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
                reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
                await reader.read()
                writer.close()
    """)
    assert {"thread", "queue", "socket"} <= task(report, "main")["waiting_on"].keys()


def test_a_socket_that_went_unchecked_is_no_certain_delay(slow):
    report = slow("""
        async def client(near):
            await asyncio.get_running_loop().sock_recv(near, 1)
        async def hog(far):
            far.send(b"x")
            time.sleep(0.1)
        async def main():
            import socket
            near, far = socket.socketpair()
            near.setblocking(False)
            await asyncio.gather(client(near), hog(far))
    """)
    assert seconds(chain(report, "client"), "unpolled", 5) > 0.09
    assert 5 not in [each["line"] for each in task(report, "client")["delayed_by"]]


def test_a_loop_is_not_delayed_by_another_threads_loop(slow):
    report = slow("""
        async def hog():
            time.sleep(0.2)
        async def main():
            job = asyncio.ensure_future(asyncio.to_thread(asyncio.run, hog()))
            while not job.done():
                await asyncio.sleep(0.001)
    """)
    assert task(report, "hog")["running_s"] >= 0.199
    assert 2 not in [each["line"] for each in task(report, "main")["delayed_by"]]


@needs_eager
def test_an_eager_step_is_its_own_tasks_time(slow):
    report = slow("""
        async def child():
            time.sleep(0.1)
        async def parent():
            await asyncio.Task(child(), loop=asyncio.get_running_loop(), eager_start=True)
            time.sleep(0.05)
        async def victim():
            pass
        async def main():
            await asyncio.gather(parent(), victim())
    """)
    assert task(report, "child")["running_s"] >= 0.099
    assert task(report, "parent")["waiting_on"]["task"] >= 0.099
    blamed = {each["line"]: each["seconds"] for each in task(report, "victim")["delayed_by"]}
    assert blamed[2] > 0.09
    assert blamed[5] > 0.04


def test_a_step_that_never_ends_delays_those_that_never_ran(project):
    program = """
        import asyncio, os, threading, time
        async def sleeper():
            await asyncio.sleep(0.05)
        async def hog():
            threading.Timer(1.5, os._exit, [0]).start()
            time.sleep(100)
        async def queued():
            pass
        async def main():
            await asyncio.gather(sleeper(), hog(), queued())
        asyncio.run(main())
    """
    project.record(program)
    report = project.json("slow")
    assert [task(report, name)["delayed_by"][0]["line"] for name in ("sleeper", "queued")] == [6, 6]


def test_a_deadlock_is_gone_round_once(slow):
    report = slow(
        """
        async def cross(first, second):
            async with first:
                await asyncio.sleep(0)
                async with second:
                    pass
        async def main():
            a, b = asyncio.Lock(), asyncio.Lock()
            tasks = asyncio.create_task(cross(a, b), name="ab"), asyncio.create_task(cross(b, a), name="ba")
            await asyncio.sleep(0.1)
    """,
        "--task=ab",
    )
    (holder,) = chain(report, "ab")["through"]
    assert (holder["who"], holder["through"]) == ("ba", [])


def test_percentiles_are_times_of_real_tasks(slow):
    report = slow("""
        async def job(number):
            await asyncio.sleep(number / 5000)
        async def main():
            await asyncio.gather(*map(job, range(200)))
    """)
    (group,) = [each for each in report["coroutines"] if each["name"] == "job"]
    times = sorted(each["waiting_s"] for each in report["tasks"] if each["coroutine"] == "job")
    assert group["count"] == 200
    assert [group["waiting_s"][rank] for rank in ("p50", "p99", "max")] == pytest.approx(
        [times[99], times[197], times[199]], abs=1e-6
    )


def test_the_text_names_the_line_and_keeps_names_as_text(project):
    project.record(r"""
        import asyncio, time
        async def thumbnail():
            time.sleep(0.1)  # [bold]
        async def request():
            pass
        async def main():
            first = asyncio.create_task(thumbnail())
            await asyncio.gather(first, asyncio.create_task(request(), name="[red]\x1b[2J"))
        asyncio.run(main())
    """)
    text = project.aiowhy("slow").stdout
    assert re.search(r"\[red\]\\x1b\[2J, .* behind `thumbnail` at app.py:3", text)
    assert "time.sleep(0.1)  # [bold]" in text
    assert "\x1b" not in text


def test_an_unknown_task_is_refused(project):
    project.record("import asyncio\nasyncio.run(asyncio.sleep(0))")
    result = project.aiowhy("slow", "--task", "nobody")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)


@imports_aiowhy
def test_the_python_interface_gives_the_same_report(project):
    project.record("import asyncio\nasync def main():\n    await asyncio.sleep(0.01)\nasyncio.run(main())")
    result = project.python("-c", "import aiowhy, json; print(json.dumps(aiowhy.load().slow()))")
    assert result.stdout.replace(" ", "") == project.aiowhy("slow", "--json").stdout.replace(" ", "")


@imports_aiowhy
def test_a_recording_in_which_nothing_ran(project):
    result = project.python(
        "-c", "import aiowhy\nwith aiowhy.record('empty.trace') as r: pass\nprint(r.slow()['tasks'])"
    )
    assert result.stdout == "[]\n", result.stderr
    assert project.aiowhy("slow", "empty.trace").stdout.startswith("No task ran")


def test_a_full_thread_pool_leads_to_those_that_fill_it(slow):
    report = slow("""
        import anyio.to_thread
        async def mail():
            await anyio.to_thread.run_sync(time.sleep, 0.05)
        async def report():
            await anyio.to_thread.run_sync(int)
        async def main():
            anyio.to_thread.current_default_thread_limiter().total_tokens = 2
            await asyncio.gather(*(mail() for _ in range(6)), report())
    """)
    assert task(report, "report")["waiting_on"]["pool"] > 0.14
    assert task(report, "mail")["waiting_on"]["thread"] > 0.04
    (users,) = chain(report, "report")["through"]
    assert (users["waiting_on"], users["line"]) == ("pool", 5)
    assert users["who"].endswith("mail tasks")


def test_the_chain_goes_to_a_child_that_sets_the_event(slow):
    report = slow("""
        async def endpoint(done):
            await asyncio.sleep(0.05)
            done.set()
        async def main():
            task = asyncio.create_task(endpoint(done := asyncio.Event()))
            await done.wait()
    """)
    (child,) = chain(report, "main")["through"]
    assert child["who"] == "endpoint"
    assert seconds(child, "waiting", 2) > 0.04


def test_an_idle_consumer_comes_last(slow):
    report = slow("""
        async def writer(queue):
            while True:
                await queue.get()
                time.sleep(0.002)
        async def main():
            task = asyncio.create_task(writer(queue := asyncio.Queue()))
            queue.put_nowait(1)
            await asyncio.sleep(1)
            task.cancel()
    """)
    assert [each["who"] for each in report["chains"]] == ["main", "writer"]


def test_a_hang_lasts_until_the_program_is_ended(project):
    source = """
        import asyncio, os, signal
        async def main():
            signal.setitimer(signal.ITIMER_REAL, 2)
            await asyncio.sleep(100)
        asyncio.run(main())
    """
    assert project.record(source).returncode < 0
    assert task(project.json("slow"), "main")["waiting_s"] > 1.9


@pytest.mark.parametrize("command", [["slow"], ["top", "--once"]])
def test_a_narrow_terminal_leaves_columns_out_and_keeps_names_whole(slow, project, command):
    slow("""
        async def background():
            await asyncio.sleep(0.01)
        async def main():
            await asyncio.gather(background(), background())
    """)
    project.environment["COLUMNS"] = "50"
    table = project.aiowhy(*command).stdout.partition("coroutine")[2].partition("\n\n")[0]
    assert re.search(r"^background .*\d ms", table, re.MULTILINE)
    assert "…" not in table


def test_a_child_process_and_a_barrier_go_by_their_own_names(slow):
    report = slow("""
        import sys
        async def convert(barrier):
            code = "import sys, time; sys.stdin.read(); time.sleep(0.2)"
            child = await asyncio.create_subprocess_exec(sys.executable, "-c", code, stdin=-1, stdout=-1)
            await child.communicate(b"x")
            await barrier.wait()
        async def publish(barrier):
            await barrier.wait()
        async def main():
            barrier = asyncio.Barrier(2)
            await asyncio.gather(convert(barrier), publish(barrier))
    """)
    assert "for a child process at" in chain(report, "convert")["text"]
    assert "for a barrier at" in chain(report, "publish")["text"]
    assert "_read_stream" not in str(report)
