"""Under `aiowhy run`, a program's terminal, signals and start-up are what they would be without it."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from support import AIOWHY, EXAMPLES, wait_until

pty = pytest.importorskip("pty")

WAITS = """
    import asyncio
    async def main():
        try:
            print("ready", flush=True)
            await asyncio.sleep(1000)
        finally:
            await asyncio.sleep(0.3)
            print("cleaned up", flush=True)
    asyncio.run(main())
"""
COUNTS = """
    import asyncio, signal, sys
    async def main():
        loop, seen, done = asyncio.get_running_loop(), [], asyncio.Event()
        number = int(sys.argv[1])
        loop.add_signal_handler(number, lambda: (seen.append(number), print("got it", flush=True)))
        loop.add_signal_handler(signal.SIGUSR2, done.set)
        print("ready", flush=True)
        await done.wait()
        print(len(seen))
    asyncio.run(main())
"""


class Terminal:
    """A command whose controlling terminal the test types on."""

    def __init__(self, project, *command):
        self.master, slave = pty.openpty()
        self.screen = ""
        login = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
        self.process = subprocess.Popen(
            [sys.executable, "-c", login, *command], stdin=slave, cwd=project.folder, env=project.environment
        )
        os.close(slave)

    def answer(self, prompt, keys):
        seen = len(self.screen)
        while prompt not in self.screen[seen:]:
            self.screen += os.read(self.master, 4096).decode()
        os.write(self.master, keys.encode())

    def finish(self):
        try:
            while data := os.read(self.master, 4096):
                self.screen += data.decode()
        except OSError:
            pass
        status = self.process.wait()
        os.close(self.master)
        return status


def test_standard_input_arguments_and_status(project):
    project.write("""
        import asyncio, sys
        async def main():
            print(sys.stdin.read().upper(), sys.argv)
            sys.exit(7)
        asyncio.run(main())
    """)
    words = ("app.py", "-q", "--help", "--", "a b")
    plain, recorded = project.python(*words, input="tea"), project.aiowhy("run", "-q", *words, input="tea")
    assert (recorded.returncode, recorded.stdout, recorded.stderr) == (7, plain.stdout, plain.stderr)


def test_descriptors_are_inherited_and_numbered_as_usual(project):
    project.write("""
        import asyncio, os, sys
        asyncio.run(asyncio.sleep(0.05))
        print(os.read(int(sys.argv[1]), 9), os.open(os.devnull, os.O_RDONLY))
    """)
    reading, writing = os.pipe()
    os.write(writing, b"via pipe!" * 2)
    plain = project.python("app.py", reading, pass_fds=[reading])
    assert project.aiowhy("run", "-q", "app.py", reading, pass_fds=[reading]).stdout == plain.stdout != ""
    os.close(reading)
    os.close(writing)


def test_a_terminal_and_input(project):
    project.write("""
        import asyncio, sys
        async def main():
            print("hello", input("name? "), sys.stdin.isatty(), sys.stdout.isatty())
        asyncio.run(main())
    """)
    terminal = Terminal(project, *AIOWHY, "run", "-q", "app.py")
    terminal.answer("name? ", "tea\n")
    assert terminal.finish() == 0
    assert "hello tea True True" in terminal.screen


def test_breakpoint(project):
    project.write("""
        import asyncio
        async def main():
            cups = 41
            breakpoint()
            await asyncio.sleep(0)
            print("went on")
        asyncio.run(main())
    """)
    screens = []
    for command in ([sys.executable], [*AIOWHY, "run", "-q"]):
        terminal = Terminal(project, *command, "app.py")
        for keys in ("p cups + 1\n", "next\n", "continue\n"):
            terminal.answer("(Pdb) ", keys)
        assert terminal.finish() == 0
        screens.append(terminal.screen)
    assert "42" in screens[1]
    assert screens[1] == screens[0]
    assert project.json("show")["complete"]


def test_ctrl_c_is_pressed_once_and_the_story_is_told(project):
    project.write(WAITS)
    terminal = Terminal(project, *AIOWHY, "run", "app.py")
    terminal.answer("ready", "\x03")
    assert terminal.finish() == -signal.SIGINT
    before, _, after = terminal.screen.partition("KeyboardInterrupt")
    assert "cleaned up" in before
    assert "ran because" in after
    assert project.json("show")["complete"]


def test_kill_reaches_a_program_that_has_the_terminal(project):
    project.write(WAITS)
    terminal = Terminal(project, *AIOWHY, "run", "-q", "app.py")
    terminal.answer("ready", "")
    terminal.process.send_signal(signal.SIGINT)
    assert terminal.finish() == -signal.SIGINT
    assert "cleaned up" in terminal.screen


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT])
def test_each_signal_arrives_once(project, send, number):
    project.write(COUNTS)
    with project.start("run", "-q", "app.py", int(number), start_new_session=True) as run:
        assert run.stdout.readline() == "ready\n"
        send(run.pid, number)
        assert run.stdout.readline() == "got it\n"
        run.send_signal(signal.SIGUSR2)
        assert run.communicate() == ("1\n", "")
    assert not list(project.folder.glob("core*"))


def test_sigterm_ends_the_program_and_aiowhy_alike(project):
    project.write(WAITS)
    with project.start("run", "app.py") as run:
        run.stdout.readline()
        family = psutil.Process(run.pid).children()
        run.terminate()
        assert "SIGTERM" in run.communicate()[1]
    assert run.returncode == -signal.SIGTERM
    assert not any(member.is_running() for member in family)


def test_an_ignored_signal_stays_ignored(project):
    project.write("import signal; print(signal.getsignal(signal.SIGHUP).name)")
    assert project.call("nohup", *AIOWHY, "run", "-q", "app.py").stdout == "SIG_IGN\n"


def test_timeout_ends_a_stubborn_program_and_its_children(project):
    project.write("""
        import signal, subprocess, time
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        print(subprocess.Popen(["sleep", "1000"]).pid, flush=True)
        time.sleep(1000)
    """)
    # The output pipe closes only once the child is gone too.
    assert project.aiowhy("run", "-q", "--timeout", "1.5", "app.py").returncode == 124


def test_the_program_outlives_aiowhy(project):
    project.write("""
        import asyncio
        async def main():
            print("ready", flush=True)
            await asyncio.to_thread(input)
            # A job that finishes at once may not pause its task.
            await asyncio.sleep(0)
            print("carried on")
        asyncio.run(main())
    """)
    with project.start("run", "app.py", stdin=subprocess.PIPE) as run:
        run.stdout.readline()
        run.kill()
        wait_until(lambda: run.poll() is not None)
        assert run.communicate("\n") == ("carried on\n", "")
    shown = project.json("show")
    assert shown["complete"]
    assert shown["steps"][-1]["output"] == ["carried on"]


SHOWS_START_UP = """
    import asyncio, sys
    asyncio.run(asyncio.sleep(0))
    print(sys.path, getattr(sys, "customized", None), [type(each).__name__ for each in sys.meta_path])
"""


@pytest.mark.parametrize(
    "hook",
    [
        "import sys; sys.customized = __name__",
        "import asyncio, sys; sys.customized = 'imports asyncio'",
        "import no_such_module",
        "raise ValueError('broken')",
    ],
)
def test_an_existing_sitecustomize_runs_as_usual(project, hook):
    project.environment["PYTHONPATH"] = str(project.write(hook, "site/sitecustomize.py").parent)
    project.write(SHOWS_START_UP)
    plain, recorded = project.python("app.py"), project.aiowhy("run", "-q", "app.py")
    assert recorded.stdout == plain.stdout
    # aiowhy's own Python runs the hook too.
    assert recorded.stderr == plain.stderr * 2
    assert len(project.json("show")["steps"]) == 2


def test_an_environment_without_aiowhy_is_recorded_and_gains_nothing(project):
    project.python("-m", "venv", "--without-pip", "other")
    project.write(SHOWS_START_UP + "    import importlib.util; print(importlib.util.find_spec('numpy'))")
    python = project.folder / "other" / "bin" / "python"
    assert project.aiowhy("run", "-q", python, "app.py").stdout == project.call(python, "app.py").stdout
    assert len(project.json("show")["steps"]) == 2


def test_the_users_own_json_module_is_not_imported_for_them(project):
    project.write("print('my json')", "json.py")
    project.write("import asyncio; asyncio.run(asyncio.sleep(0)); print('first'); import json")
    command = [sys.executable, "-P", *AIOWHY[1:]]
    assert project.call(*command, "run", "-q", "app.py").stdout == "first\nmy json\n"
    (project.folder / "json.py").unlink()
    assert len(project.json("show")["steps"]) == 2


def test_a_python_that_cannot_be_hooked_runs_the_program_anyway(project):
    project.write(
        "import sys; sys.modules['ctypes'] = None; import asyncio; print(asyncio.run(asyncio.sleep(0, 5)))"
    )
    result = project.aiowhy("run", "app.py")
    assert (result.returncode, result.stdout) == (0, "5\n")
    assert "could not hook" in result.stderr


def test_aiowhy_inside_aiowhy(project):
    project.aiowhy(
        "run", "-q", "-o", "outer", *AIOWHY, "run", "-q", "-o", "inner", EXAMPLES / "grandchild.py"
    )
    assert len(project.json("show", "inner")["processes"]) == 1
    assert project.json("show", "outer")["steps"] == []
