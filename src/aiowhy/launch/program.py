"""Turning PROGRAM, as the user typed it, into a command."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import find_spec

from aiowhy.errors import AiowhyError


def command_for(program: Sequence[str]) -> list[str]:
    """`app.py ARGS` and `-m module ARGS` run on this Python. Anything else is a command of its own."""
    if not program:
        raise AiowhyError("name a program: app.py, -m module, or a command that starts Python")
    first = program[0]
    if first == "-m":
        _require_module(program[1:])
        return [sys.executable, *program]
    if first.startswith("-"):
        raise AiowhyError(f"no such option: {first}")
    if first.lower().endswith((".py", ".pyw", ".pyz")):
        if not os.path.exists(first):
            raise AiowhyError(f"no such script: {first}")
        return [sys.executable, *program]
    # A tool installed beside aiowhy is found even when its environment is not activated.
    found = shutil.which(first) or shutil.which(first, path=os.path.dirname(sys.executable))
    if found:
        _require_interpreter(found)
        return [found, *program[1:]]
    if os.path.isfile(first) or os.path.isfile(os.path.join(first, "__main__.py")):
        return [sys.executable, *program]
    raise AiowhyError(f"no such script or command: {first}")


def _require_interpreter(command: str) -> None:
    """Refuse a script that cannot start, such as a tool of a virtual environment that has been moved."""
    if sys.platform == "win32":
        return
    with suppress(OSError), open(command, "rb") as file:
        start = file.read(4096)
        named = re.match(rb"#![ \t]*([^ \t\n]+)", start)
        if named and not os.path.exists(named[1]):
            raise AiowhyError(f"cannot start {command}: its interpreter {os.fsdecode(named[1])} is missing")
        if not named and b"\0" not in start:
            raise AiowhyError(f"cannot start {command}: it has no #! line")


def _require_module(words: Sequence[str]) -> None:
    if not words:
        raise AiowhyError("-m needs a module name")
    # Only the top package is looked up: finding a submodule would run the user's code here.
    package = words[0].partition(".")[0]
    if not package or not (PathFinder.find_spec(package, [os.getcwd()]) or find_spec(package)):
        raise AiowhyError(f"no such module: {words[0]}")
