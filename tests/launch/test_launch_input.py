"""Bad input to `aiowhy run`, and where traces are kept."""

import os
import stat
import struct
import subprocess
import sys

import pytest

from aiowhy.errors import AiowhyError
from aiowhy.trace.files import KEPT_TRACES, create_trace
from aiowhy.trace.sizes import parse_size
from support import EXAMPLES, wait_until

EXAMPLE = EXAMPLES / "grandchild.py"
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX")


def assert_refused(result, *words):
    assert result.returncode == 2
    assert result.stdout == ""
    (line,) = result.stderr.splitlines()
    assert all(word in line for word in words), line


@pytest.mark.parametrize(
    ("program", "named"),
    [
        (["missing.py"], "missing.py"),
        (["no-such-command-here"], "no-such-command-here"),
        (["-m", "no_such_module"], "no_such_module"),
        (["-m"], "-m"),
        ([], "name a program"),
        ([""], "no such script"),
        (["--frobnicate", EXAMPLE], "--frobnicate"),
        (["--keep", "lots", EXAMPLE], "lots"),
        (["--keep", "12", EXAMPLE], "at least"),
        (["--timeout", "soon", EXAMPLE], "soon"),
    ],
)
def test_a_bad_program_or_option_leaves_the_old_trace_alone(project, program, named):
    old = create_old_trace(project)
    assert_refused(project.aiowhy("run", "-o", "old.trace", *program), named)
    assert (project.folder / "old.trace").read_bytes() == old


def create_old_trace(project):
    data = b"\x89aiowhy\n and what an earlier run recorded"
    (project.folder / "old.trace").write_bytes(data)
    return data


@posix
@pytest.mark.parametrize("text", ["#!/no/such/python\n", "#!/bin/sh\r\n", "echo hello"])
def test_a_command_that_cannot_start_leaves_the_old_trace_alone(project, text):
    old = create_old_trace(project)
    project.write(text, "tool").chmod(0o755)
    assert_refused(project.aiowhy("run", "-o", "old.trace", "./tool"), "cannot start")
    assert (project.folder / "old.trace").read_bytes() == old


@pytest.mark.parametrize("place", ["no/such/folder/t", ".", "app.py", "app.py/t", os.devnull])
def test_an_unusable_trace_path_is_refused_before_the_program_runs(project, place):
    script = project.write("print('ran')")
    assert_refused(project.aiowhy("run", "-o", place, "app.py"), place)
    assert script.read_text() == "print('ran')"


@pytest.mark.parametrize("contents", [b"", b"print('hello')\n", b"\x89PNG\r\n\x1a\n" + bytes(100)])
def test_a_file_that_is_no_trace(project, contents):
    (project.folder / "other").write_bytes(contents)
    assert_refused(project.aiowhy("show", "other"), "other is not an aiowhy trace")


@posix
def test_a_folder_a_pipe_and_nothing_are_no_traces(project):
    os.mkfifo(project.folder / "pipe")
    for name in ("pipe", ".", "gone"):
        assert_refused(project.aiowhy("show", name), f"cannot read {name}")
    assert_refused(project.aiowhy("show"), "no trace has been recorded")


def test_a_trace_from_a_newer_format(project):
    project.record(EXAMPLE, "-o", "t")
    with (project.folder / "t").open("r+b") as file:
        file.seek(8)
        file.write(struct.pack("<H", 2))
    assert_refused(project.aiowhy("show", "t"), "format 2", "upgrade")


@pytest.mark.parametrize(
    ("program", "reason"),
    [(["-c", "import asyncio"], "no asyncio event loop ran"), (["-I", EXAMPLE], "-I")],
)
def test_an_empty_recording_is_explained(project, program, reason):
    result = project.aiowhy("run", sys.executable, *program)
    assert result.returncode == 0
    assert "nothing was recorded" in result.stderr
    assert reason in result.stderr


@posix
def test_traces_are_private_and_ignored_by_git(project):
    project.record(EXAMPLE, "-o", "named")
    project.aiowhy("run", "-q", EXAMPLE, umask=0)
    (default,) = (project.folder / ".aiowhy").glob("*.aiowhy")
    assert {stat.S_IMODE(path.stat().st_mode) for path in (default, project.folder / "named")} == {0o600}
    assert (default.parent / ".gitignore").read_text() == "*\n"


def test_a_trace_holds_no_environment_arguments_or_values(project):
    from aiowhy.trace.reader import read_trace

    project.environment["TOKEN"] = "hush-environment"
    project.write("""
        import asyncio, os, sys
        KEY = "hush-constant"
        async def work(*secrets):
            await asyncio.sleep(0)
            return secrets
        asyncio.run(work(os.environ["TOKEN"], sys.argv[1], KEY))
    """)
    project.aiowhy("run", "-q", "-o", "t", "app.py", "hush-argument")
    (record,) = read_trace(project.folder / "t").records
    assert "asyncio.sleep(0)" in repr(record.notes)
    assert "hush" not in repr([record.notes, record.values])


def test_old_default_traces_are_pruned_unless_in_use(project, monkeypatch):
    project.write("print(flush=True); input()")
    with project.start("run", "-q", "app.py", stdin=subprocess.PIPE) as service:
        service.stdout.readline()
        (in_use,) = wait_until(lambda: list(project.folder.glob(".aiowhy/*.aiowhy")))
        monkeypatch.chdir(project.folder)
        named = create_trace(project.folder / ".aiowhy" / "mine.aiowhy")
        made = []
        for age in range(KEPT_TRACES + 3):
            made.append(create_trace(None))
            os.utime(made[-1], (2e9 + age, 2e9 + age))
        service.communicate("\n")
    assert set(project.folder.glob(".aiowhy/*.aiowhy")) == {in_use, named, *made[-KEPT_TRACES:]}


def test_odd_paths_and_a_program_that_changes_folder(project):
    project.write("import asyncio, os; os.chdir(os.sep); asyncio.run(asyncio.sleep(0))", "मेरा ऐप/my app.py")
    assert project.aiowhy("run", "-q", "-o", "मेरा ऐप/a trace", "मेरा ऐप/my app.py").returncode == 0
    shown = project.json("show")
    assert shown["complete"]
    assert len(shown["steps"]) == 2


@pytest.mark.parametrize(
    ("text", "size"),
    [("500000", 500_000), ("64k", 64_000), ("1.5 GB", 1_500_000_000), ("2MiB", 2 << 20), ("7B", 7)],
)
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["", "-1MB", "MB", "1e9", "nan", "1 parsec", "9" * 400])
def test_bad_sizes(text):
    with pytest.raises(AiowhyError, match="is not a size"):
        parse_size(text)
