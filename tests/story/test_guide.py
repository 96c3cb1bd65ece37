"""The examples in the docs print what the docs say they print."""

import re
import shlex

import pytest

from support import ROOT, VERSION

GUIDE = (ROOT / "docs" / "guide.md").read_text(encoding="utf-8")
PROGRAMS = re.findall(r"\[(examples/\w+\.py)\]\(\.\./\1\):\n\n```python\n(.*?)```", GUIDE, re.DOTALL)
SESSIONS = re.findall(r"```console\n(.*?)```", GUIDE, re.DOTALL)

_TIME_COLUMN = re.compile(r"^( *\d*) +[\d.]+ m?s  ", re.MULTILINE)
# What a busy machine adds to a story.
_LATENESS = re.compile(r"held the loop|it then waited|Once runnable|blocked-loop")


def words_of(text):
    """Without the times at which steps ran, and however the lines are wrapped."""
    return _TIME_COLUMN.sub(r"\1 ", text).split()


def test_the_guide_has_examples():
    assert len(PROGRAMS) == GUIDE.count("```python") > 0
    assert SESSIONS


@pytest.mark.parametrize(("name", "quoted"), PROGRAMS, ids=[name for name, _ in PROGRAMS])
def test_quoted_programs(name, quoted):
    assert quoted == (ROOT / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("session", SESSIONS, ids=[session.partition("\n")[0] for session in SESSIONS])
def test_sessions(project, session):
    if "eager" in session and VERSION < (3, 12):
        pytest.skip("eager tasks need Python 3.12")
    for name, quoted in PROGRAMS:
        project.write(quoted, name)
    project.environment["COLUMNS"] = "100"
    commands = [shlex.split(command)[1:] for command in re.findall(r"^\$ (.*)", session, re.MULTILINE)]
    for _ in range(20):
        shown = "".join(project.aiowhy(*words).stdout for words in commands)
        if not _LATENESS.search(" ".join(shown.split())):
            break
    else:
        pytest.skip("the machine is too busy for an undisturbed run")
    assert words_of(shown) == words_of(re.sub(r"^\$ .*", "", session, flags=re.MULTILINE))
