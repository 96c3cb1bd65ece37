"""Seeing tasks made, cancelled, and awaited after they are done."""

import asyncio
import sys
from _thread import get_ident
from contextvars import Context
from sys import _getframe
from types import FrameType
from typing import Any

from aiowhy_probe import clock, format, journal, lanes, sites
from aiowhy_probe.hooks import patching, scheduling, steps, watches
from aiowhy_probe.hooks.pauses import TASK_TYPES
from aiowhy_probe.hooks.stamps import EagerStart, Stamped

_TASK_ARGUMENTS = frozenset({"loop", "name", "context", "eager_start"})


def install() -> None:
    for task_type in TASK_TYPES if patching.TESTED_PYTHON else TASK_TYPES[1:]:
        _hook_creation(task_type)
        patching.before(task_type, "cancel", _note_cancel)
        _hook_await(task_type)


def _hook_creation(task_type: Any) -> None:
    initialize = task_type.__init__

    def __init__(self: Any, *args: Any, **arguments: Any) -> None:
        eager = watch = None
        try:
            coroutine = args[0] if len(args) == 1 else arguments.get("coro")
            loop = arguments.get("loop") or asyncio._get_running_loop()
            if loop is not None and asyncio.iscoroutine(coroutine):
                lane = lanes.lane_of(loop)
                step = lane.open[0] if lane.lean_thread == get_ident() else lanes.current_step()
                watch = watches.watch_task(self, coroutine, lane, step, _getframe(1))
                if arguments.get("eager_start") and lane.thread and _will_start(args, arguments):
                    eager = object.__new__(Stamped)
                    eager._callback = EagerStart(initialize, self, coroutine, arguments)
                    eager._stamp = (lane, format.EAGER, step, clock.now())
        except Exception as error:
            patching.fault(error)
        try:
            if eager is None:
                initialize(self, *args, **arguments)
            else:
                steps.run_step(eager)
            if self._source_traceback:
                scheduling.hide_hooks(self._source_traceback)
        except BaseException as error:
            if watch is not None and not watch.last_step:
                watches.by_id.pop(watch.key, None)
                journal.note("unmade", task=watch.serial)
            patching.drop_frames(error)
            raise
        finally:
            # The traceback of an eager step's exception keeps this frame.
            self = eager = coroutine = args = None  # type: ignore[assignment]

    patching.replace(task_type, "__init__", __init__)


def _will_start(args: tuple[Any, ...], arguments: dict[str, Any]) -> bool:
    valid = len(args) == 1 and arguments.keys() <= _TASK_ARGUMENTS
    return sys.version_info >= (3, 12) and valid and isinstance(arguments.get("context"), Context | None)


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


def _hook_await(task_type: Any) -> None:
    start_waiting = task_type.__await__

    def __await__(self: Any) -> Any:
        try:
            if self._state != "PENDING" and (site := sites.user_site(_getframe(1))):
                journal.tables["ready_awaits"].put(lanes.current_step(), clock.now(), site)
        except Exception as error:
            patching.fault(error)
        return start_waiting(self)

    patching.replace(task_type, "__await__", __await__)
