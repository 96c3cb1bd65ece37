"""The reference pages against the commands and the Python interface that they describe."""

import re

import click
import pytest

from aiowhy.cli import COMMANDS, aiowhy
from support import CASES, EXAMPLES, ROOT, needs_eager

DOCS = ROOT / "docs"
REFERENCE = (DOCS / "commands.md").read_text(encoding="utf-8")
EXAMPLES_IN_PYTHON = re.findall(
    r"```python\n(.*?)```\n\n```text\n(.*?)```", (DOCS / "python.md").read_text(encoding="utf-8"), re.DOTALL
)


def section(name):
    return REFERENCE.split(f"\n## {name}\n")[1].split("\n## ")[0]


def fields_of(value, depth):
    if isinstance(value, list):
        return {field for each in value for field in fields_of(each, depth)}
    if isinstance(value, dict) and depth:
        return {*value, *fields_of(list(value.values()), depth - 1)}
    return set()


@pytest.mark.parametrize("name", COMMANDS)
def test_the_options_are_the_commands_own(name):
    options = [each for each in aiowhy.get_command(None, name).params if isinstance(each, click.Option)]
    first_cells = " ".join(re.findall(r"^\| (`-.*?) \| ", section(name), re.MULTILINE))
    assert set(re.findall(r"`(-[\w-]+)", first_cells)) == {
        flag for option in options for flag in (*option.opts, *option.secondary_opts)
    }


@pytest.mark.parametrize(
    "command",
    [
        ["show"],
        ["why", "tea started"],
        ["check"],
        ["slow"],
        pytest.param(["compare", EXAMPLES / "eager_breaks.py"], marks=needs_eager),
        ["explore", CASES / "coffee_stamps" / "bug.py"],
    ],
    ids=lambda command: command[0],
)
def test_every_json_field_is_described(project, command):
    project.record(EXAMPLES / "never_awaited_tasks.py")
    opening = REFERENCE.partition("\n## ")[0]
    described = set(re.findall(r"`(\w+)`", opening + section(command[0])))
    assert fields_of(project.json(*command), depth=2) - described == set()


def test_the_python_examples_print_what_is_shown(project):
    (recording, told), (exploring, found) = EXAMPLES_IN_PYTHON
    # A busy machine adds sentences about delays to the explanation that follows.
    assert project.python(project.write(recording)).stdout.splitlines()[:4] == told.splitlines()[:4]
    failure = found.splitlines()[0].partition(": ")[2]
    assert failure in project.python(project.write(exploring)).stdout
