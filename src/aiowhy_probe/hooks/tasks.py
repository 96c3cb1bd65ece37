"""Seeing tasks made."""

import asyncio
import sys
from _thread import get_ident
from contextvars import Context
from sys import _getframe
from typing import Any

from aiowhy_probe import clock, format, journal, lanes
from aiowhy_probe.hooks import patching, scheduling, steps, watches
from aiowhy_probe.hooks.stamps import EagerStart, Stamped
from aiowhy_probe.hooks.task_types import HOOKED_TASK_TYPES

_TASK_ARGUMENTS = frozenset({"loop", "name", "context", "eager_start"})


def install() -> None:
    for task_type in HOOKED_TASK_TYPES:
        _hook_creation(task_type)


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
                    eager._args = ()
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
