"""`aiowhy explore` and `aiowhy replay` on the sample programs."""

import pytest

from support import CASES, case_facts, cases


def name_of(folder):
    return folder.name


@pytest.mark.parametrize("case", cases("timing-race"), ids=name_of)
def test_a_race_is_found_confirmed_and_replayed(project, case):
    options = ["--sleep-as-io"] * ("mocked" in case.name)
    failure = project.json("explore", *options, case / "bug.py")["failure"]
    assert failure["confirmed"]
    assert failure["sleep_as_io"] == bool(options)
    (delay,) = failure["delays"]
    assert delay["line"] in case_facts(case)["lines"]

    replayed = project.aiowhy("replay", "-o", "found.aiowhy", failure["token"], case / "bug.py")
    assert replayed.returncode == (124 if failure["kind"] == "deadlocked" else 1)
    assert "reproduced" in replayed.stderr
    assert "diverged" not in replayed.stderr
    assert project.json("show", "found.aiowhy")["complete"]

    repaired = project.aiowhy("replay", failure["token"], case / "fixed.py")
    assert repaired.returncode == 0
    assert "diverged" in repaired.stderr


@pytest.mark.parametrize("case", cases(), ids=name_of)
def test_a_correct_program_raises_no_alarm(project, case):
    runs = 200 if case_facts(case)["kind"] == "timing-race" else 40
    report = project.json("explore", "--runs", runs, case / "fixed.py")
    assert (report["failure"], report["unconfirmed"]) == (None, None)
    assert report["runs"] == runs or report["nothing_to_vary"]


@pytest.mark.parametrize("case", cases("deadlock"), ids=name_of)
def test_a_program_that_always_hangs_fails_undisturbed(project, case):
    report = project.json("explore", "--timeout", 3, case / "bug.py")
    assert report["runs"] == 1
    assert report["failure"]["undisturbed"]


def test_a_sleep_is_not_lengthened_unless_asked(project):
    result = project.aiowhy("explore", CASES / "coffee_stamps_mocked" / "bug.py")
    assert result.returncode == 0
    assert "1 distinct order" in result.stdout
    assert "no proof" in result.stdout
    assert "--sleep-as-io" in result.stdout
    assert "up to 200 times" in result.stderr


def test_a_failure_is_explained_beside_the_passing_run(project):
    result = project.aiowhy("explore", "--html", "pair.html", CASES / "coffee_stamps" / "bug.py")
    assert result.returncode == 1
    for text in (
        "the thread job at line 9 takes",
        "`lunch` then runs while `breakfast` still waits at line 9",
        "> {'stamps': 6}",
        "raised AssertionError",
        "aiowhy replay t1-",
    ):
        assert text in result.stdout
    assert "breakfast" in (project.folder / "pair.html").read_text("utf-8")


def test_the_result_does_not_depend_on_the_jobs(project):
    def explore(jobs):
        return project.json("explore", "--seed", 5, "--jobs", jobs, CASES / "phrase_book" / "bug.py")

    assert explore(1) == explore(3)


def test_replay_under_a_debugger(project):
    program = CASES / "coffee_stamps" / "bug.py"
    token = project.json("explore", program)["failure"]["token"]
    commands = "break 24\ncontinue\np card\nquit\ny\n"
    result = project.aiowhy("replay", "-q", token, "-m", "pdb", program, input=commands)
    assert "{'stamps': 4}" in result.stdout
    assert "diverged" not in result.stderr
