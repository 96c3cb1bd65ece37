"""asyncio's two kinds of task: compiled, and written in Python."""

import asyncio
from typing import Any

from aiowhy_probe.hooks.patching import TESTED_PYTHON

# Not `asyncio.Task`, which a program can replace.
TASK_TYPES: tuple[Any, ...] = (asyncio.tasks._CTask, asyncio.tasks._PyTask)  # type: ignore[attr-defined]
# The compiled type can be hooked only where its layout is known.
HOOKED_TASK_TYPES = TASK_TYPES if TESTED_PYTHON else TASK_TYPES[1:]
