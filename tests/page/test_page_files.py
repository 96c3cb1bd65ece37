"""The files that view and export write."""

import stat
import sys

import pytest

from support import CASES, EXAMPLES

BREAKFAST = EXAMPLES / "await_order.py"
both = pytest.mark.parametrize("command", ["view", "export"])


def assert_refused(result, words):
    assert result.returncode == 2
    [line] = result.stderr.splitlines()
    assert words in line


def test_a_small_page_is_small_and_needs_no_path(project):
    project.record(BREAKFAST)
    result = project.aiowhy("view")
    assert "latest.html" in result.stdout
    assert "source and output" in result.stdout
    assert (project.folder / ".aiowhy" / "latest.html").stat().st_size < 300_000


@both
@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such permissions")
def test_the_file_is_private_even_where_it_replaces_a_shared_one(project, command):
    project.record(BREAKFAST)
    path = project.folder / "out put"
    for _ in range(2):
        assert project.aiowhy(command, "-o", path).returncode == 0
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        path.chmod(0o644)


@pytest.mark.parametrize(("command", "other"), [("view", "export"), ("export", "view")])
def test_nothing_else_is_overwritten(project, command, other):
    project.record(BREAKFAST, "-o", "run.aiowhy")
    project.write("<!doctype html><p>mine</p>", "index.html")
    project.aiowhy(other, "-o", "other")
    for name in ("index.html", "run.aiowhy", "other"):
        before = (project.folder / name).read_bytes()
        assert_refused(project.aiowhy(command, "-o", name), "will not overwrite")
        assert (project.folder / name).read_bytes() == before


@both
def test_bad_input_gets_one_line_and_writes_nothing(project, command):
    assert_refused(project.aiowhy(command, "-o", "out"), "no trace")
    project.record(BREAKFAST)
    assert_refused(project.aiowhy(command, BREAKFAST, "-o", "out"), "not an aiowhy trace")
    assert_refused(project.aiowhy(command, "-o", "missing/out"), "cannot write")
    assert_refused(project.aiowhy(command, "-o", "."), "not a regular file")
    assert_refused(project.aiowhy(command, "-o", "out", "--since", "900"), "no step ran in that time")
    assert not (project.folder / "out").exists()


@both
def test_a_cut_trace_still_gives_a_file(project, command):
    project.record(CASES / "car_wash" / "fixed.py", "-o", "run.aiowhy")
    trace = project.folder / "run.aiowhy"
    whole = trace.read_bytes()
    for size in (len(whole) - 1, len(whole) // 2, 20):
        trace.write_bytes(whole[:size])
        result = project.aiowhy(command, "-o", "out")
        assert result.returncode == 0, result.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in browser is a POSIX command")
def test_the_browser_opens_only_when_asked_or_from_a_terminal(project):
    project.record(BREAKFAST)
    project.environment["BROWSER"] = "echo opened %s"
    assert "opened" not in project.aiowhy("view").stdout
    assert (project.folder / "a b.html").resolve().as_uri() in project.aiowhy(
        "view", "--open", "-o", "a b.html"
    ).stdout
