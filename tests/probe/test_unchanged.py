"""Watching changes nothing: recorded runs beside plain ones."""

import re
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings

from random_programs import programs, settled_output
from support import VERSION, Project, case_facts, cases

PROGRAMS = sorted(Path(__file__).with_name("programs").glob("*.py"))
RUNNERS = {
    "stock": "asyncio.run(main())",
    "debug": "asyncio.run(main(), debug=True)",
    "uvloop": "import uvloop; uvloop.run(main())",
    "eager": """
with asyncio.Runner() as runner:
    runner.get_loop().set_task_factory(asyncio.eager_task_factory)
    runner.run(main())
""",
}
# A frame of asyncio's or uvloop's in a traceback, with the lines of source under it.
ASYNCIO_FRAME = re.compile(r'^([ |]*)  File "(.*[/\\]asyncio[/\\]|uvloop/).*\n(\1    .*\n)*', re.MULTILINE)


def observed(result):
    """All but what varies between plain runs too, and asyncio's own frames."""
    texts = (ASYNCIO_FRAME.sub("", text) for text in (result.stdout, result.stderr))
    steady = (re.sub(r"0x[0-9a-f]+|when=[\d.]+", "", text) for text in texts)
    slow_step = re.compile(r"^Executing <.*took.*\n", re.MULTILINE)
    return result.returncode, *(slow_step.sub("", text) for text in steady)


@pytest.mark.parametrize("runner", RUNNERS)
@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_program(project, program, runner):
    if runner == "uvloop":
        pytest.importorskip("uvloop")
    if runner == "eager" and VERSION < (3, 12):
        pytest.skip("eager tasks need Python 3.12")
    path = project.write(f"{program.read_text()}\n\n{RUNNERS[runner]}\n")
    plain = observed(project.python(path))
    assert any(plain[1:])
    assert observed(project.record(path)) == plain
    assert project.json("show")["complete"]


SAMPLES = [
    path
    for folder in cases()
    for path in sorted(folder.glob("*.py"))
    if not (path.stem == "bug" and case_facts(folder)["kind"] == "deadlock")
]


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_case(project, path):
    """These run on real timers and threads, so on a busy machine even two plain runs can differ."""
    plain, recorded = [], []
    # Recording can shift the odds of a race with a thread, so an outcome may take many tries to repeat.
    while len(plain) < 20 and not any(run in plain for run in recorded):
        plain.append(observed(project.python(path)))
        recorded.append(observed(project.record(path)))
    assert any(run in plain for run in recorded), (plain[0], recorded[0])


@settings(max_examples=25)
@given(programs())
def test_random_program(source):
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        path = project.write(source)
        plain, recorded = project.python(path), project.record(path)
    assert recorded.returncode == plain.returncode
    assert settled_output(recorded.stdout) == settled_output(plain.stdout)
