"""`aiowhy check`, findings after `aiowhy run`, and silencing."""

import signal
import sys

import pytest

import aiowhy
from support import CASES, imports_aiowhy, wait_until

LEAKY = """
    import asyncio

    async def main():
        task = asyncio.create_task({opening}
            asyncio.sleep(30)
        ){closing}

    asyncio.run(main())
"""


def leaky(opening="", closing=""):
    return LEAKY.format(opening=opening, closing=closing)


def rules_found(project, *words):
    return [finding["rule"] for finding in project.json("check", *words)["findings"]]


def test_check_shows_the_line_the_steps_and_the_fix(project):
    project.record(CASES / "trip_booking" / "bug.py")
    result = project.aiowhy("check")
    assert result.returncode == 1
    for text in (
        "bug.py:16: lost-exception",
        "hostel = asyncio.create_task",
        "card declined",
        "step 1:",
        "Fix:",
    ):
        assert text in result.stdout
    document = project.json("check")
    [finding] = document["findings"]
    assert (finding["file"], finding["line"]) == (str(CASES / "trip_booking" / "bug.py"), 16)
    assert set(finding["steps"]) <= {step["id"] for step in project.json("show")["steps"]}
    assert document["complete"]


def test_a_correct_program_exits_with_0(project):
    project.record(CASES / "trip_booking" / "fixed.py")
    result = project.aiowhy("check")
    assert (result.returncode, result.stdout) == (0, "No findings.\n")


def test_run_shows_findings_on_stderr_and_keeps_the_exit_code(project):
    result = project.aiowhy("run", project.write(leaky()))
    assert (result.returncode, result.stdout) == (0, "")
    assert "app.py:4: abandoned-task" in result.stderr
    assert project.aiowhy("run", "-q", "app.py").stderr == ""


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
@pytest.mark.parametrize("beside", ["asyncio.sleep(0)", "asyncio.sleep(600)"])
@pytest.mark.parametrize("kind", ["Lock", "Semaphore"])
def test_run_tells_of_a_deadlock_and_leaves_the_program_running(project, kind, beside):
    project.write(f"""
        import asyncio

        async def main():
            task, lock = asyncio.create_task({beside}), asyncio.{kind}()
            async with lock, lock:
                pass

        asyncio.run(main())
    """)
    log = project.folder / "log"
    with log.open("w") as stderr, project.start("run", "--timeout", "100", "app.py", stderr=stderr) as run:
        wait_until(lambda: "app.py:5: deadlock" in log.read_text())
        assert run.poll() is None
        run.terminate()
    assert run.returncode == -signal.SIGTERM
    assert rules_found(project) == ["deadlock"]


@pytest.mark.parametrize(
    ("program", "found"),
    [
        (leaky("  # aiowhy: ignore[abandoned-task]"), []),
        (leaky(closing="  # noqa # aiowhy: ignore[deadlock, abandoned-task]"), []),
        (leaky("  # aiowhy: ignore"), []),
        (leaky().replace("        task =", "        # aiowhy: ignore[abandoned-task]\n        task ="), []),
        (leaky("  # aiowhy: ignore[deadlock]"), ["abandoned-task"]),
        (leaky(closing=', "# aiowhy: ignore[no-rule] # aiowhy: ignore"'), ["abandoned-task"]),
    ],
)
def test_a_comment_silences_its_statement(project, program, found):
    project.record(program)
    assert rules_found(project) == found


def test_an_unknown_rule_in_a_comment_is_an_error(project):
    run = project.aiowhy("run", project.write(leaky("  # aiowhy: ignore[abandonned]")))
    check = project.aiowhy("check")
    assert (run.returncode, check.returncode) == (0, 2)
    for result in (run, check):
        assert "app.py:4: unknown rule 'abandonned'" in result.stderr


def test_settings_silence_rules_everywhere_or_by_file(project):
    project.record(project.write(leaky(), "jobs [old]/नमस्ते.py"))
    for table, found in [
        ('ignore = ["abandoned-task"]', []),
        ('per-file-ignores = {"jobs*/*.py" = ["abandoned-task"]}', []),
        ('per-file-ignores = {"tests/*" = ["abandoned-task"]}', ["abandoned-task"]),
    ]:
        (project.folder / "pyproject.toml").write_bytes(f"\ufeff[tool.aiowhy]\r\n{table}\r\n".encode())
        assert rules_found(project) == found
    assert rules_found(project, "--ignore", "abandoned-task") == []


def test_the_blocking_limit_can_be_set(project):
    project.record(CASES / "label_printer" / "bug.py")
    project.write("[tool.aiowhy]\nblocked-loop-ms = 60_000", "pyproject.toml")
    assert rules_found(project) == []
    assert rules_found(project, "--blocked", "150ms") == ["blocked-loop"]


@pytest.mark.parametrize(
    ("table", "named"),
    [
        ('ignore = ["lost-exeption"]', "'lost-exeption'"),
        ("ignores = []", "'ignores'"),
        ('ignore = "deadlock"', "a list"),
        ("blocked-loop-ms = -1", "blocked-loop-ms"),
        ("per-file-ignores = []", "per-file-ignores"),
        ("ignore = [", "pyproject.toml"),
    ],
)
def test_bad_settings_are_refused_before_the_program_runs(project, table, named):
    project.write(f"[tool.aiowhy]\n{table}", "pyproject.toml")
    for words in (["run", project.write("print('ran')")], ["check"]):
        result = project.aiowhy(*words)
        assert (result.returncode, result.stdout) == (2, "")
        [line] = result.stderr.splitlines()
        assert named in line


def test_source_is_read_as_it_was_saved(project):
    source = (
        (CASES / "ferry_timetable" / "bug.py").read_text().replace("    ", "\t").replace("failed", "raté")
    )
    saved = ("# coding: latin-1\n" + source).replace("\n", "\r\n").encode("latin-1")
    (project.folder / "app.py").write_bytes(saved)
    project.record(project.folder / "app.py")
    (project.folder / "app.py").unlink()
    [finding] = project.json("check")["findings"]
    assert (finding["line"], finding["source"]) == (14, "except BaseException:")


def test_an_exceptions_text_stays_text(project):
    project.record("""
        import asyncio

        async def main():
            asyncio.Future().set_exception(ValueError(chr(27) + "[2J[bold]"))

        asyncio.run(main())
    """)
    assert "ValueError: \\x1b[2J[bold]" in project.aiowhy("check").stdout


@imports_aiowhy
def test_a_recording_has_findings(project):
    project.write("""
        import asyncio, aiowhy

        async def fail():
            raise KeyError

        async def main():
            with aiowhy.record("inside.trace") as inside:
                asyncio.sleep(0)
                later = asyncio.create_task(fail())
                running = asyncio.create_task(asyncio.sleep(30))
                await asyncio.sleep(0.3)
            print(*[(each.rule, each.line) for each in inside.findings])
            later.exception(), running.cancel()

        asyncio.run(main())
        with aiowhy.record() as outside:
            asyncio.run(asyncio.wait([asyncio.Future(loop=asyncio.new_event_loop())], timeout=0))
        print(outside.findings)
    """)
    assert project.python("app.py").stdout == "('never-awaited', 8)\n[]\n"
    [finding] = aiowhy.load(project.folder / "inside.trace").findings
    assert "app.py:8: never-awaited: sleep()" in str(finding)
