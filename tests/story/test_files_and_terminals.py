"""Files as people save them, and terminals as they have them."""

import codecs
import contextlib
import os
import re
import subprocess
import sys

import pytest
from rich.cells import cell_len

from support import AIOWHY, EXAMPLES

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal or SIGPIPE")

CAFE = """\
# {}
import asyncio
async def café():
    await asyncio.gather(asyncio.sleep(0))  # crème
    print("prêt")
asyncio.run(café())
"""
HOSTILE = r"""
import asyncio
async def fail():
    raise ValueError("\x1b[2J[/bold]")
async def main():
    print("\x1b]0;title\x07[bold red]alarm[/] :smile: \r\u202e\x9b")
    task = asyncio.create_task(fail(), name="[link=x]\x1b[31m\nname")
    await asyncio.gather(task, return_exceptions=True)  # [/oops] ESCAPE[1m
    for _ in range(TURNS):
        await asyncio.sleep(0)
asyncio.run(main())
""".replace("ESCAPE", "\x1b")


def on_a_terminal(project, *words, **variables):
    import pty

    ours, theirs = pty.openpty()
    environment = {**project.environment, "TERM": "xterm-256color", "NO_COLOR": "", **variables}
    with subprocess.Popen(
        [*AIOWHY, *words], cwd=project.folder, env=environment, stdout=theirs, stderr=theirs
    ):
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):
            while data := os.read(ours, 65536):
                shown += data
    os.close(ours)
    return shown.decode()


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("app.py", CAFE.format("").replace("\n", "\r\n").encode()),
        ("app.py", codecs.BOM_UTF8 + CAFE.format("").encode()),
        ("app.py", CAFE.format("-*- coding: latin-1 -*-").encode("latin-1")),
        ("app.py", CAFE.format("\f \u2028").encode()),
        ("my folder/रसोई ऐप.py", CAFE.format("").encode()),
    ],
    ids=["crlf", "bom", "latin-1", "form-feed", "devanagari"],
)
def test_saved_forms(project, name, data):
    path = project.write("", name)
    path.write_bytes(data)
    report = project.aiowhy("run", "-o", "मेरा trace", name).stderr
    assert "paused at line 4 for sleep: await asyncio.gather(asyncio.sleep(0))  # crème\n" in report
    assert project.aiowhy("why", f"{name}:5", "मेरा trace").stdout.startswith("café printed “prêt” at line 5")
    assert project.json("show")["tasks"][0]["created"] == {"file": str(path), "line": 6}


@pytest.mark.parametrize(
    "change", [lambda path: path.write_text("# other\n" * 9), lambda path: path.unlink()]
)
def test_source_changed_after_recording(project, change):
    path = project.write((EXAMPLES / "await_order.py").read_text())
    project.record(path)

    def answers():
        return [project.aiowhy(*words).stdout for words in (["show"], ["why", "app.py:17"])]

    before = answers()
    change(path)
    assert answers() == before
    assert "await toast" in before[0]


@pytest.mark.parametrize("turns", [0, 100])
def test_users_text_stays_text(project, turns):
    project.write(HOSTILE.replace("TURNS", str(turns)))
    commands = [
        ["show"],
        ["why", "alarm"],
        ["why", "fail"],
        ["why", "[/x]\x1b[0m"],
        ["show", "--task", "\x1b[1m"],
    ]
    outputs = [project.aiowhy("run", "app.py").stderr]
    outputs += [(result := project.aiowhy(*words)).stdout + result.stderr for words in commands]
    for output in outputs:
        assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", output)
        assert "Traceback" not in output
    for kept in (
        r"\x1b]0;title\x07[bold red]alarm[/] :smile:",
        r"[link=x]\x1b[31m\nname",
        "[/oops]",
        "[/bold]",
    ):
        assert kept in outputs[1]


def test_text_that_no_encoding_holds(project):
    project.environment["PYTHONIOENCODING"] = "ascii:backslashreplace"
    project.record(CAFE.format("").replace("prêt", r"prêt \udc80"))
    project.environment["PYTHONIOENCODING"] = "ascii"
    assert r"> pr\xeat \udc80" in project.aiowhy("show").stdout
    assert project.aiowhy("why", "pr").returncode == 0
    assert project.json("show")["steps"][-1]["output"] == ["prêt \udc80"]


@pytest.mark.parametrize("columns", [20, 40, 60, 80, 120])
def test_narrow_terminals_lose_no_word(project, columns):
    project.record(CAFE.format("").replace("prêt", "準備ができました" * 12))
    project.environment["COLUMNS"] = str(columns)
    shown = project.aiowhy("show").stdout
    assert max(map(cell_len, shown.splitlines())) <= columns
    assert "準備ができました" * 12 in "".join(shown.split())
    assert "queued" in shown


@posix_only
def test_colour_only_on_a_terminal_that_wants_it(project):
    project.record(EXAMPLES / "await_order.py")
    colour = re.compile(r"\x1b\[[\d;]*(?<!\d)[39]\d[;m]")
    assert colour.search(on_a_terminal(project, "show"))
    assert not colour.search(on_a_terminal(project, "show", NO_COLOR="1"))
    assert "\x1b" not in on_a_terminal(project, "show", TERM="dumb")
    assert "\x1b" not in project.aiowhy("show").stdout


@pytest.fixture
def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    yield writing
    os.close(writing)


@posix_only
@pytest.mark.parametrize("words", [["show"], ["show", "--json"], ["why", "main"]])
def test_closed_pipe(project, closed_pipe, words):
    project.record(EXAMPLES / "await_order.py")
    result = project.aiowhy(*words, capture_output=False, stdout=closed_pipe, stderr=subprocess.PIPE)
    assert (result.returncode, result.stderr) == (141, "")


@posix_only
def test_run_keeps_the_exit_code_when_nobody_reads_the_report(project, closed_pipe):
    project.write("import asyncio\nasyncio.run(asyncio.sleep(0))\nraise SystemExit(7)")
    assert project.aiowhy("run", "app.py", capture_output=False, stderr=closed_pipe).returncode == 7
