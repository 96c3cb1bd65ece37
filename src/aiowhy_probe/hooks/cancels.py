"""Seeing who cancels a task."""

import asyncio
import sys
from sys import _getframe
from types import FrameType
from typing import Any

from aiowhy_probe import clock, journal, lanes, sites
from aiowhy_probe.hooks import patching, watches
from aiowhy_probe.hooks.task_types import HOOKED_TASK_TYPES, TASK_TYPES


def install() -> None:
    for task_type in HOOKED_TASK_TYPES:
        patching.before(task_type, "cancel", _note_cancel)


def _note_cancel(task: Any = None, *_: Any) -> None:
    if isinstance(task, TASK_TYPES) and not task.done():
        caller = _canceller(_getframe(2))
        serial = watches.adopt(task).serial
        via = sites.frame_site(caller) if caller else 0
        journal.tables["cancels"].put(serial, lanes.current_step(), clock.now(), sites.user_site(caller), via)


def _canceller(frame: FrameType | None) -> FrameType | None:
    """The frame that decided to cancel, past those that only pass a cancellation on."""
    while frame is not None:
        owner = sites.owners[frame.f_code.co_filename]
        if owner == sites.STEP_BOUNDARY:
            return None
        if owner != sites.PROBE and not (owner == sites.ASYNCIO and _passes_on(frame)):
            break
        frame = frame.f_back
    return frame


def _passes_on(frame: FrameType) -> bool:
    name = frame.f_code.co_name
    if name in ("_cancel_and_wait", "wait_for"):
        # Up to 3.11, wait_for cancels its task both on a timeout and when it is cancelled itself.
        return isinstance(sys.exception(), asyncio.CancelledError)
    return name in ("cancel", "_run")
