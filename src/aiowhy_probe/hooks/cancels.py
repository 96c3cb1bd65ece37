"""Seeing who cancels a task."""

import asyncio
import sys
from collections.abc import Iterable
from sys import _getframe
from types import FrameType
from typing import Any

from aiowhy_probe import clock, journal, lanes, sites, stacks
from aiowhy_probe.hooks import patching, pauses, watches
from aiowhy_probe.hooks.task_types import HOOKED_TASK_TYPES, TASK_TYPES


def install() -> None:
    for task_type in HOOKED_TASK_TYPES:
        patching.before(task_type, "cancel", _note_cancel)
        patching.before(task_type, "uncancel", _note_uncancel)
    if not patching.TESTED_PYTHON and hasattr(asyncio.runners, "_cancel_all_tasks"):
        patching.before(asyncio.runners, "_cancel_all_tasks", _note_shutdown)


def _note_shutdown(loop: Any = None, *_: Any) -> None:
    """Where cancel() cannot be hooked, this still tells which tasks were abandoned."""
    note_still_cancelling(loop)
    _note_unseen(asyncio.all_tasks(loop), sites.callable_site(vars(asyncio.runners)["_cancel_all_tasks"]))


def note_still_cancelling(loop: Any) -> None:
    """Where cancel() cannot be hooked, a task that was cancelled too late to end must not seem abandoned."""
    if not patching.TESTED_PYTHON:
        _note_unseen([task for task in asyncio.all_tasks(loop) if task.cancelling()], 0)


def _note_unseen(tasks: Iterable[Any], via: int) -> None:
    for task in tasks:
        if not isinstance(task, HOOKED_TASK_TYPES):
            journal.tables["cancels"].put(watches.adopt(task).serial, 0, clock.now(), 0, via)


def _note_cancel(task: Any = None, *_: Any) -> None:
    if isinstance(task, TASK_TYPES) and not task.done() and not watches.was_collected(task):
        caller = _canceller(_getframe(2))
        watch = watches.adopt(task)
        serial = watch.serial
        if not watch.last_step:
            watch.unsettled = watch.unsettled or 1
        via = sites.frame_site(caller) if caller else 0
        time = clock.now()
        journal.tables["cancels"].put(serial, lanes.current_step(), time, sites.user_site(caller), via)
        # The innermost line is the one at which its last step paused.
        if len(paused_at := pauses.user_sites(task.get_coro())) > 1:
            for site in paused_at:
                journal.tables["cancel_stacks"].put(serial, time, site)


def _note_uncancel(task: Any = None, *_: Any) -> None:
    if watch := watches.by_id.get(id(task)):
        caller = stacks.outside_probe(_getframe(1))
        site = sites.user_site(caller) if stacks.is_users(caller) else 0
        journal.tables["uncancels"].put(watch.serial, lanes.current_step(), clock.now(), site)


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
    if name == "_abort":
        return frame.f_back is not None and frame.f_back.f_code.co_qualname == "TaskGroup.cancel"
    return name in ("cancel", "_run") and frame.f_code.co_qualname != "TaskGroup.cancel"
