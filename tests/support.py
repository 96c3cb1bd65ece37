"""Running programs and commands as a user would."""

import json
import os
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
CASES = ROOT / "tests" / "cases"
EXAMPLES = ROOT / "examples"

AIOWHY = [sys.executable, "-m", "aiowhy"]

# The programs can run on another Python than aiowhy does, which needs only the libraries that they import.
PYTHON = os.environ.get("AIOWHY_TEST_PROGRAM_PYTHON") or sys.executable
VERSION = tuple(map(int, subprocess.check_output([PYTHON, "-V"]).split()[1].split(b".")[:2]))
_RUNS_A_PROGRAM = ("run", "compare", "explore", "replay")

needs_eager = pytest.mark.skipif(VERSION < (3, 12), reason="eager tasks need Python 3.12")
imports_aiowhy = pytest.mark.skipif(sys.executable != PYTHON, reason="the program's Python has no aiowhy")


def cases(*kinds):
    """The folders of the cases of these kinds, or of all kinds."""
    folders = sorted(path.parent for path in CASES.glob("*/case.json"))
    return [folder for folder in folders if not kinds or case_facts(folder)["kind"] in kinds]


def case_facts(folder):
    return json.loads((folder / "case.json").read_text())


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def wait_until(condition, seconds=60):
    """The first true result of `condition`. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def _command(words):
    words = [*map(str, words)]
    if sys.executable != PYTHON and words and words[0] in _RUNS_A_PROGRAM and PYTHON not in words:
        program = next(index for index, word in enumerate(words) if word == "-m" or word.endswith(".py"))
        words.insert(program, PYTHON)
    return [*AIOWHY, *words]


class Project:
    """A folder in which a test writes programs and runs commands."""

    def __init__(self, folder):
        self.folder = folder
        self.environment = {**os.environ, "COLUMNS": "240"}

    def write(self, source, name="app.py"):
        """Line 1 of the file is the first line of `source` that is not empty."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source).lstrip("\n"), encoding="utf-8")
        return path

    def call(self, *command, **options):
        options = {"capture_output": True, "encoding": "utf-8", "timeout": 200, **options}
        options.setdefault("env", self.environment)
        return subprocess.run([*map(str, command)], cwd=self.folder, check=False, **options)

    def python(self, *words, **options):
        return self.call(PYTHON, *words, **options)

    def aiowhy(self, *words, **options):
        return self.call(*_command(words), **options)

    def start(self, *words, **options):
        """An aiowhy command that runs on while the test does something else."""
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8", **options}
        return subprocess.Popen(_command(words), cwd=self.folder, env=self.environment, **options)

    def record(self, program, *options):
        """Record a path, or source text. Later commands read this trace by default."""
        return self.aiowhy(
            "run", "-q", *options, program if isinstance(program, Path) else self.write(program)
        )

    def json(self, command, *words):
        result = self.aiowhy(command, "--json", *words)
        assert result.returncode in (0, 1), result.stderr
        return json.loads(result.stdout)
