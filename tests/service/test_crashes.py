"""What is left after a crash, and that trouble with the trace never reaches the program."""

import os
import signal
import subprocess
import sys

import pytest

from aiowhy.model import load_model
from support import wait_until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")

CRASHES = """
    import asyncio, ctypes, os, resource, signal, time
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    async def helper():
        await asyncio.sleep(1000)

    async def main():
        task = asyncio.create_task(helper())
        await asyncio.sleep(0)
        print("last words", os.getpid(), flush=True)
        await asyncio.to_thread(input)
        {crash}

    asyncio.run(main())
"""


def printed(project):
    return [line.text for line in load_model(project.folder / "t").output.lines]


@pytest.mark.parametrize("debug", [False, True])
def test_a_loop_that_never_lets_go_of_the_gil_is_still_written(project, debug):
    project.write(f"""
        import asyncio, os, sys
        async def main():
            sys.setswitchinterval(1000)
            asyncio.get_running_loop()._selector.select = lambda timeout: []
            print(os.getpid(), flush=True)
            for _ in range(5000):
                await asyncio.sleep(0)
            asyncio.current_task().set_name("spinning")
            while True:
                await asyncio.sleep(0)
        asyncio.run(main(), debug={debug})
    """)
    with project.start("run", "-q", "-o", "t", "app.py") as run:
        program = int(run.stdout.readline())
        try:
            wait_until(lambda: len(load_model(project.folder / "t").tasks.named("spinning")))
        finally:
            os.kill(program, signal.SIGKILL)


@pytest.mark.parametrize(
    ("crash", "status"),
    [
        ("os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL),
        ("ctypes.CDLL(None).kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL),
        ("os._exit(3)", 3),
        ("os._exit(0)", 0),
        ("os.abort()", -signal.SIGABRT),
        ("ctypes.string_at(0)", -signal.SIGSEGV),
    ],
)
def test_a_crash_leaves_an_incomplete_record_and_no_false_finding(project, crash, status):
    project.write(CRASHES.format(crash=crash))
    with project.start("run", "-o", "t", "app.py", stdin=subprocess.PIPE) as run:
        last_words = run.stdout.readline().strip()
        wait_until(lambda: printed(project))
        report = run.communicate("\n")[1]
    assert run.returncode == status
    assert "Incomplete" in report
    shown = project.json("show")
    assert not shown["complete"]
    assert [last_words] in [step["output"] for step in shown["steps"]]
    assert [task["end"] for task in shown["tasks"]] == ["pending", "pending"]
    assert project.json("check")["findings"] == []


def test_os_exit_loses_nothing(project):
    project.record("""
        import asyncio, os
        async def main():
            print("bye")
            os._exit(0)
        asyncio.run(main())
    """)
    (step,) = project.json("show")["steps"]
    assert (step["output"], step["then"]) == (["bye"], "running")


def test_a_kill_in_the_first_step_is_not_a_whole_record(project):
    project.record("""
        import asyncio, ctypes, os
        kill = ctypes.PyDLL(None).kill
        async def main():
            kill(os.getpid(), 9)
        asyncio.run(main())
    """)
    assert "SIGKILL" in project.json("show")["missing"][0]


@pytest.mark.parametrize("hang", ["while True: pass", "time.sleep(1000)"])
def test_a_step_that_hangs_is_on_disk_while_it_runs(project, hang):
    project.write(CRASHES.format(crash=f"print('stuck')\n        {hang}"))
    with project.start("run", "-q", "-o", "t", "app.py", stdin=subprocess.PIPE) as run:
        try:
            run.stdout.readline()
            print(file=run.stdin, flush=True)
            wait_until(lambda: "stuck" in printed(project))
            step = project.json("show")["steps"][-1]
        finally:
            run.terminate()
    assert (step["output"][-1], step["then"]) == ("stuck", "running")


BUSY = """
    import asyncio, os, resource
    async def main():
        await asyncio.sleep(0.05)
        {trouble}
        for _ in range(60_000):
            await asyncio.sleep(0)
        await asyncio.sleep(0.3)
        print("unharmed")
    asyncio.run(main())
"""


@pytest.mark.parametrize("limit", [100, 50_000])
def test_a_full_disk_stops_only_the_recording(project, limit):
    project.write(
        f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))", "full.py"
    )
    project.write(BUSY.format(trouble="pass").replace("import asyncio", "import full, asyncio"))
    result = project.aiowhy("run", "-o", "t", "app.py")
    assert (result.returncode, result.stdout) == (0, "unharmed\n")
    assert "File too large" in result.stderr
    shown = project.json("show")
    assert not shown["complete"]
    assert bool(shown["steps"]) == (limit > 100)
    assert project.json("check")["findings"] == []


@pytest.mark.parametrize(
    "trouble", ["os.remove('t')", "os.truncate('t', 0)", "open('t', 'w').write('mine' * 99)"]
)
def test_a_trace_that_is_taken_away(project, trouble):
    result = project.aiowhy("run", "-o", "t", project.write(BUSY.format(trouble=trouble)))
    assert (result.returncode, result.stdout) == (0, "unharmed\n")
    assert len(result.stderr.splitlines()) == 1


def test_a_low_limit_on_descriptors(project):
    project.record("""
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
        import asyncio
        asyncio.run(asyncio.sleep(0))
    """)
    assert len(project.json("show")["steps"]) == 2
