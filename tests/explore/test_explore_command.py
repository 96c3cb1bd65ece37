"""What `aiowhy explore` makes of programs that misbehave, and of bad input."""

import json
import signal
import sys

import psutil
import pytest

from aiowhy.search import tokens
from aiowhy_probe.timing.plan import FAST_FORWARD, REAL, VIRTUAL, Plan
from support import free_port, wait_until

SLOW_JOB = """
    import asyncio, os, sys, time

    async def main():
        job = asyncio.ensure_future(asyncio.to_thread(time.sleep, 0.01))
        await asyncio.sleep(0.2)
        if not job.done():
            {}

    async def save():
        await asyncio.sleep(1)

    async def explode():
        raise ValueError("lost")

    async def stubborn():
        try:
            await asyncio.sleep(1)
        except asyncio.CancelledError:
            pass
        await asyncio.sleep(0.01)

    asyncio.run(main())
"""


@pytest.mark.parametrize(
    ("line", "kind", "status"),
    [
        ("sys.exit(3)", "exited", 3),
        ("os._exit(4)", "exited", 4),
        ("os.kill(os.getpid(), 15)", "exited", -15),
        ("await asyncio.Event().wait()", "deadlocked", 124),
        ("while True: await asyncio.sleep(1)", "endless", 124),
        ("while True: pass", "endless", 124),
        ("await job; save()", "never-awaited", 0),
        ("await job; asyncio.create_task(save())", "abandoned-task", 0),
        ("await job; asyncio.create_task(explode()); await asyncio.sleep(0.01)", "lost-exception", 0),
        (
            "await job; t = asyncio.create_task(stubborn()); await asyncio.sleep(0); t.cancel(); await t",
            "swallowed-cancel",
            0,
        ),
    ],
)
def test_each_kind_of_failure(project, line, kind, status):
    program = project.write(SLOW_JOB.format(line))
    failure = project.json("explore", "--jobs", 1, program)["failure"]
    assert (failure["kind"], failure["confirmed"], len(failure["delays"])) == (kind, True, 1)
    replayed = project.aiowhy("replay", "-q", failure["token"], program)
    assert replayed.returncode == status
    assert "reproduced" in replayed.stderr


def test_a_finding_that_the_undisturbed_run_has_is_no_failure(project):
    program = project.write(SLOW_JOB.format("await job\n        asyncio.create_task(save())"))
    assert project.json("explore", "--runs", 30, program)["failure"] is None


def test_delays_stay_within_their_total(project):
    program = project.write(SLOW_JOB.format("sys.exit(1)"))
    assert project.json("explore", "--runs", 60, "--max-delay", "150ms", program)["failure"] is None


def test_a_program_that_always_fails(project):
    program = project.write("import asyncio\nasyncio.run(asyncio.sleep(0.01))\nraise KeyError(1)")
    report = project.json("explore", program)
    assert (report["runs"], report["failure"]["undisturbed"], report["failure"]["line"]) == (1, True, 3)
    assert project.aiowhy("replay", report["failure"]["token"], program).returncode == 1


def test_a_program_that_always_spins(project):
    program = project.write("import asyncio\nasync def main():\n    while True: pass\nasyncio.run(main())")
    report = project.json("explore", "--timeout", 1, program)
    failure = report["failure"]
    assert "raise the timeout" in report["notes"][0]
    assert (failure["kind"], failure["undisturbed"], failure["line"]) == ("endless", True, 3)


def test_a_race_after_an_hour_is_reported_as_not_confirmed(project):
    program = project.write(
        SLOW_JOB.format("sys.exit(1)\n        await asyncio.sleep(1)").replace(
            "job = ", "await asyncio.sleep(3600)\n        job = "
        )
    )
    failure = project.json("explore", program)["failure"]
    assert (failure["kind"], failure["confirmed"]) == ("exited", False)


def test_nothing_to_vary(project):
    report = project.json("explore", project.write("import asyncio\nasyncio.run(asyncio.sleep(0))"))
    assert (report["runs"], report["nothing_to_vary"], report["failure"]) == (1, True, None)


def test_random_sleeps_vary_and_replay(project):
    program = project.write("""
        import asyncio, random

        async def main():
            done = []
            async def nap(n):
                await asyncio.sleep(0.1 * n + 0.2 * (random.random() < 0.1))
                done.append(n)
            await asyncio.gather(nap(0), nap(1))
            assert done == [0, 1]

        asyncio.run(main())
    """)
    failure = project.json("explore", program)["failure"]
    assert "`random`" in failure["message"]
    assert project.aiowhy("replay", failure["token"], program).returncode == 1


def test_a_clock_that_cannot_be_moved_puts_the_search_on_the_real_one(project):
    program = project.write("""
        import asyncio, os
        began = os.times().elapsed
        asyncio.run(asyncio.sleep(0.3))
        assert os.times().elapsed - began > 0.25
    """)
    report = project.json("explore", "--runs", 3, "--max-delay", 0.01, program)
    assert report["failure"] is None
    assert "real clock" in report["notes"][0]


def test_a_failure_of_virtual_time_before_a_long_sleep(project):
    program = project.write("""
        import asyncio, select, time
        began = time.monotonic()
        select.select([], [], [], 0.02)
        assert time.monotonic() - began > 0.01
        asyncio.run(asyncio.sleep(3600))
    """)
    report = project.json("explore", "--runs", 3, "--timeout", 2, program)
    assert (report["failure"], report["notes"][1]) == (None, "Only idle time was skipped.")
    assert "AssertionError (app.py:4)" in report["notes"][2]


def test_a_failure_that_comes_and_goes_is_not_blamed_on_the_clock(project):
    program = project.write("""
        import asyncio
        asyncio.run(asyncio.sleep(0.01))
        with open("count", "a") as count:
            count.write("x")
            assert count.tell() == 2
    """)
    report = project.json("explore", program)
    assert (report["failure"]["undisturbed"], report["notes"]) == (True, [])


def test_a_failure_that_leaves_a_file_behind_is_not_blamed_on_the_clock(project):
    program = project.write("""
        import asyncio, os
        os.mkdir("out")
        asyncio.run(asyncio.sleep(0.01))
        assert False
    """)
    report = project.json("explore", program)
    assert (report["failure"]["line"], report["notes"]) == (4, [])


def test_a_token_keeps_its_clock():
    for clock in (VIRTUAL, REAL, FAST_FORWARD):
        assert tokens.decode(tokens.encode(Plan(clock=clock), 0, False)).plan.clock == clock


def test_a_failure_of_virtual_time_that_spares_the_first_run(project):
    program = project.write("""
        import asyncio, os
        began = os.times().elapsed
        asyncio.run(asyncio.sleep(0.1))
        assert not os.path.exists("ran") or os.times().elapsed - began > 0.05
        open("ran", "w").close()
    """)
    # On a busy machine the skipped sleep can seem to have passed, so no note is asked for.
    assert project.json("explore", "--runs", 3, "--max-delay", 0.01, program)["failure"] is None


@pytest.mark.parametrize(
    ("wait", "found"),
    [("ready.wait()", ("deadlocked", 7)), ("asyncio.wait_for(ready.wait(), 1)", ("wrong-thread", 5))],
)
def test_a_thread_that_does_not_wake_the_loop(project, wait, found):
    program = project.write(f"""
        import asyncio, threading, time

        async def main():
            ready = asyncio.Event()
            threading.Thread(target=lambda: time.sleep(0.01) or ready.set()).start()
            await asyncio.sleep(0.2)
            await {wait}

        asyncio.run(main())
    """)
    failure = project.json("explore", "--jobs", 1, program)["failure"]
    assert (failure["kind"], failure["line"]) == found


def test_a_plain_signal_handler_wakes_uvloop(project):
    pytest.importorskip("uvloop")
    program = project.write("""
        import asyncio, os, signal, threading, uvloop

        async def main():
            stop = asyncio.Event()
            signal.signal(signal.SIGUSR1, lambda *_: stop.set())
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGUSR1)).start()
            await stop.wait()

        uvloop.run(main())
    """)
    assert project.json("explore", "--jobs", 1, "--runs", 10, program)["failure"] is None


def test_runs_share_no_state(project):
    project.write("seen = []", "state.py")
    program = project.write("""
        import asyncio, csv, os, state
        assert not state.seen and not hasattr(csv, "touched") and "TOUCHED" not in os.environ
        state.seen.append(1)
        csv.touched = os.environ["TOUCHED"] = "1"
        with open("runs", "a") as runs:
            runs.write("x")
        asyncio.run(asyncio.sleep(1))
    """)
    assert project.json("explore", "--runs", 25, program)["failure"] is None
    assert (project.folder / "runs").read_text() == "x" * 25


def test_a_shared_port_is_not_blamed_on_timing(project):
    program = project.write(f"""
        import asyncio, select

        async def main():
            async with await asyncio.start_server(print, "127.0.0.1", {free_port()}):
                select.select([], [], [], 0.02)
                await asyncio.sleep(1)

        asyncio.run(main())
    """)
    report = project.json("explore", "--runs", 40, "--jobs", 4, program)
    assert (report["failure"], report["runs"]) == (None, 40)


def test_a_file_left_by_an_earlier_run_is_not_blamed_on_timing(project):
    program = project.write("import asyncio\nopen('once', 'x')\nasyncio.run(asyncio.sleep(1))")
    result = project.aiowhy("explore", program)
    assert result.returncode == 2
    assert "leave something behind" in result.stderr


LEAVES_A_CHILD = """
    import asyncio, os, subprocess, sys
    child = subprocess.Popen([sys.executable, "-Sc", "import time; time.sleep(200)"], start_new_session=True)
    with open("pids", "a") as pids:
        print(os.getpid(), child.pid, file=pids)
    asyncio.run(asyncio.sleep({}))
"""


def survivors(project):
    processes = [int(pid) for pid in (project.folder / "pids").read_text().split()]
    return [
        p for p in processes if psutil.pid_exists(p) and psutil.Process(p).status() != psutil.STATUS_ZOMBIE
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands orphans to the supervisor")
def test_no_process_is_left(project):
    project.json("explore", "--runs", 4, "--max-delay", 0.01, project.write(LEAVES_A_CHILD.format(0.01)))
    assert survivors(project) == []


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands orphans to the supervisor")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_no_process_is_left_after_an_interruption(project, name):
    with project.start("explore", project.write(LEAVES_A_CHILD.format(100))) as search:
        wait_until(lambda: (project.folder / "pids").exists() and (project.folder / "pids").read_text())
        search.send_signal(getattr(signal, name))
        assert "Traceback" not in search.communicate()[1]
    assert survivors(project) == []


@pytest.mark.parametrize(
    "words",
    [
        ["-m", "app"],
        [sys.executable, "app.py"],
        ["sh", "-c", f"{sys.executable} app.py; exit $?"],
        ["-m", "pytest", "-q", "-p", "no:cacheprovider", "test_app.py"],
    ],
    ids=["module", "interpreter", "shell", "pytest"],
)
def test_ways_to_start_a_program(project, words):
    project.write(SLOW_JOB.format("raise KeyError"))
    project.write("def test_it():\n    import app", "test_app.py")
    failure = project.json("explore", *words)["failure"]
    assert (failure["kind"], failure["line"], failure["confirmed"]) == ("raised", 7, True)
    assert "reproduced" in project.aiowhy("replay", "-q", failure["token"], *words).stderr


def test_a_script_as_windows_saves_it(project):
    program = project.write(SLOW_JOB.format("raise KeyError('ü')"), "मेरा app.py")
    program.write_bytes(b"\xef\xbb\xbf" + program.read_bytes().replace(b"\n", b"\r\n"))
    result = project.aiowhy("explore", "--json", program.name)
    assert "KeyError: 'ü' (मेरा app.py:7)" in json.loads(result.stdout)["failure"]["message"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["explore", "missing.py"], "no such script"),
        (["explore", "--runs", "0", "app.py"], "runs must be"),
        (["explore", "--jobs", "0", "app.py"], "--jobs"),
        (["explore", "--max-delay", "-1", "app.py"], "not a time"),
        (["explore", "--html", "app.py", "app.py"], "app.py"),
        (["explore", "app.py"], "no asyncio event loop"),
        (["replay", "nonsense", "app.py"], "not a token"),
        (["replay", "t9-aaaa", "app.py"], "version 9"),
        (["replay", "t1-aaad37vhzd5ad", "app.py"], "cut short"),
    ],
)
def test_bad_input(project, words, cause):
    program = project.write("print(1)")
    result = project.aiowhy(*words)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr.splitlines()[-1]
    assert program.read_text() == "print(1)"


def test_a_replayed_wait_that_nothing_can_end_is_a_finding(project):
    project.write("""
        import asyncio, time
        async def main():
            bell = asyncio.Event()
            asyncio.get_running_loop().call_later(0.1, lambda: bell.set() or bell.clear())
            await asyncio.to_thread(time.sleep, 0.001)
            await bell.wait()
        asyncio.run(main())
    """)
    failure = project.json("explore", "app.py")["failure"]
    assert project.aiowhy("replay", "-q", failure["token"], "app.py").returncode == 124
    assert [(each["rule"], each["line"]) for each in project.json("check")["findings"]] == [("deadlock", 6)]


def test_a_deadlock_beside_a_server_is_told_by_its_cause(project):
    project.write("""
        import asyncio, time
        async def bystander():
            await asyncio.Queue().get()
        async def fetch(slots):
            await slots.acquire()
            await asyncio.wait_for(asyncio.to_thread(time.sleep, 0.001), 0.3)
            slots.release()
        async def main():
            server = await asyncio.start_server(print, "127.0.0.1", 0)
            idle, slots = asyncio.create_task(bystander()), asyncio.Semaphore()
            await asyncio.gather(fetch(slots), fetch(slots), return_exceptions=True)
            idle.cancel()
            server.close()
        asyncio.run(main())
    """)
    failure = project.json("explore", "app.py")["failure"]
    assert (failure["kind"], failure["line"]) == ("deadlocked", 5)
    assert "app.py:5" in project.aiowhy("replay", "-q", failure["token"], "app.py").stderr
    assert [finding["rule"] for finding in project.json("check")["findings"]] == ["deadlock"]


def test_work_that_every_run_loses_is_mentioned(project):
    project.write(SLOW_JOB.replace("if not job.done()", "if await job is None").format("save()"))
    report = project.json("explore", "--runs", 5, "app.py")
    assert report["failure"] is None
    assert "never-awaited at app.py:7" in report["notes"][0]


def test_a_late_thread_is_not_told_as_a_wait_for_the_loop(project):
    project.write("""
        import asyncio, threading
        async def main():
            loop, done = asyncio.get_running_loop(), asyncio.Event()
            threading.Thread(target=lambda: loop.call_soon_threadsafe(done.set)).start()
            timer = loop.call_later(0.2, late.append, True)
            await done.wait()
            assert not late
        late = []
        asyncio.run(main())
    """)
    result = project.aiowhy("explore", "app.py")
    assert result.returncode == 1
    assert "for the loop" not in result.stdout
