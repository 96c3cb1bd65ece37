"""`aiowhy top` on programs that are really running."""

import os
import re
import select
import subprocess
import sys
from contextlib import contextmanager

import pytest

from support import wait_until

SERVICE = """
    import asyncio, os, time
    lock = asyncio.Lock()
    async def backup():
        async with lock:
            await asyncio.sleep(600)
    async def request():
        async with lock:
            pass
    async def report():
        await asyncio.sleep(0.01)
        time.sleep(0.3)
    async def main():
        tasks = [asyncio.create_task(each()) for each in (backup, request, request, request, report)]
        while not os.path.exists("stop"):
            await asyncio.sleep(0.02)
        for task in tasks:
            task.cancel()
    asyncio.run(main())
"""
HELD = r"request +3 +app\.py:7 .* lock, held by backup from app\.py:4"
ALTERNATE_SCREEN, NORMAL_SCREEN = "\x1b[?1049h", "\x1b[?1049l"

needs_terminal = pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")


@contextmanager
def running(project, source):
    program = project.start("run", "-q", "-o", "app.trace", project.write(source))
    try:
        yield program
    finally:
        (project.folder / "stop").touch()
        program.communicate(timeout=60)


def table_with(project, pattern, *options):
    def look():
        text = project.aiowhy("top", *options, "app.trace").stdout
        return re.search(pattern, text) and text

    return wait_until(look)


def test_a_barrier_is_not_called_an_event(project):
    with running(project, SERVICE.replace("asyncio.sleep(600)", "asyncio.Barrier(2).wait()")):
        table_with(project, r"backup +1 +app\.py:5 .* barrier")


class Screen:
    """`top` on a pseudo-terminal."""

    def __init__(self, project, lines):
        import pty

        self.keyboard, self.terminal = pty.openpty()
        self.modes = self.modes_now()
        project.environment |= {"TERM": "xterm", "LINES": str(lines)}
        ends = dict.fromkeys(("stdin", "stdout"), self.terminal)
        self.process = project.start("top", "--interval", "0.1", "app.trace", **ends)

    def modes_now(self):
        import termios

        return termios.tcgetattr(self.terminal)

    def read_until(self, pattern):
        seen = bytearray()

        def look():
            while select.select([self.keyboard], [], [], 0)[0]:
                seen.extend(os.read(self.keyboard, 65536))
            return re.search(pattern, re.sub(r"\x1b\[[\d;]*m", "", seen.decode(errors="replace")))

        wait_until(look)

    def press(self, key):
        os.write(self.keyboard, key.encode())

    def close(self):
        self.process.kill()
        self.process.communicate()
        os.close(self.keyboard)
        os.close(self.terminal)


@pytest.fixture
def service(project):
    with running(project, SERVICE) as program:
        table_with(project, HELD)
        yield program


@pytest.fixture
def screen(project, service, request):
    screen = Screen(project, getattr(request, "param", 40))
    yield screen
    screen.close()


def test_a_table_has_the_load_the_waits_the_holder_and_the_findings(project, service):
    text = table_with(project, r"blocked-loop app\.py:11", "--window", "600")
    assert text.startswith("Running")
    assert re.search(r"MainThread .*%", text)
    assert re.search(r"^request +3 +0 ", text, re.MULTILINE)
    assert re.search(HELD, text)
    assert "`report` at app.py:11" in text
    assert "\x1b" not in text


def test_holders_and_findings_from_before_the_window_are_still_shown(project, service):
    text = table_with(project, r"(?sm)\A(?!.*^report ).*blocked-loop app\.py:11", "--window", "0.5")
    assert re.search(HELD, text)


def test_a_step_that_does_not_end_is_shown_at_its_line(project):
    source = """
        import asyncio, os, time
        async def main():
            while not os.path.exists("stop"): time.sleep(0.05)
        asyncio.run(main())
    """
    with running(project, source):
        assert "100%" in table_with(project, r"main +1 +app\.py:3 +[2-9][\d.]* s +running", "--window", "1")


def test_each_process_has_its_own_loop(project):
    source = """
        import asyncio, multiprocessing, os
        async def serve():
            while not os.path.exists("stop"):
                await asyncio.sleep(0.02)
        def work():
            asyncio.run(serve())
        if __name__ == "__main__":
            for _ in range(2):
                multiprocessing.Process(target=work).start()
    """
    with running(project, source):
        text = table_with(project, r"\nserve +2 +0 ")
    loops = re.findall(r"^(\S.*?)  .*\d%", text, re.MULTILINE)
    assert len(set(loops)) == 2


def test_an_ended_program_gives_its_status(project):
    project.record("import asyncio\nasyncio.run(asyncio.sleep(0.01))\nraise SystemExit(3)")
    result = project.aiowhy("top")
    assert result.returncode == 0
    assert result.stdout.startswith("Ended with status 3")


@pytest.mark.parametrize("words", [["missing.trace"], ["app.py"], ["--window", "0"], ["--interval", "soon"]])
def test_bad_input_gets_one_line(project, words):
    project.record("import asyncio")
    result = project.aiowhy("top", *words)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)


@needs_terminal
def test_keys_sort_pause_and_quit_and_the_program_runs_on(screen, service):
    screen.read_until(f"(?s){re.escape(ALTERNATE_SCREEN)}.*{HELD}")
    screen.press("s")
    screen.read_until(r"sort \(delayed\)")
    screen.press(" ")
    screen.read_until("PAUSED")
    screen.press("q")
    screen.read_until(f"(?s){re.escape(NORMAL_SCREEN)}.*{HELD}")
    assert screen.process.wait(60) == 0
    assert screen.modes_now() == screen.modes
    with pytest.raises(subprocess.TimeoutExpired):
        service.wait(0.1)


@needs_terminal
def test_the_screen_ends_with_the_program(project, screen):
    screen.read_until(HELD)
    (project.folder / "stop").touch()
    screen.read_until(f"(?s){re.escape(NORMAL_SCREEN)}.*Ended")
    assert screen.process.wait(60) == 0


@needs_terminal
@pytest.mark.parametrize("screen", [10], indirect=True)
def test_a_low_screen_keeps_the_findings(screen):
    screen.read_until(r"blocked-loop app\.py:11")


def test_a_failed_task_that_is_still_held_is_shown_and_not_counted(project):
    source = """
        import asyncio, os
        async def writer():
            raise TypeError("not JSON")
        async def main():
            task = asyncio.create_task(writer())
            while not os.path.exists("stop"):
                await asyncio.sleep(0.02)
            task.exception()
        asyncio.run(main())
    """
    with running(project, source):
        table_with(
            project, "writer failed with TypeError: not JSON, but nothing has read its exception so far"
        )
        checked = project.aiowhy("check", "app.trace")
        assert checked.returncode == 0
        assert "may still read" in checked.stdout
        assert [each["line"] for each in project.json("check", "app.trace")["unread"]] == [5]
        assert project.json("check", "--ignore", "lost-exception", "app.trace")["unread"] == []
    checked = project.json("check", "app.trace")
    assert checked["findings"] == checked["unread"] == []
