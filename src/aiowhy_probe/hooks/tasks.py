"""Seeing tasks made."""

import asyncio
import sys
from contextvars import Context
from sys import _getframe
from types import CoroutineType
from typing import Any

from aiowhy_probe import clock, journal, lanes, sites
from aiowhy_probe.hooks import debug_stacks, patching, steps, watches
from aiowhy_probe.hooks.task_types import HOOKED_TASK_TYPES
from aiowhy_probe.hooks.watches import Watch

_TASK_ARGUMENTS = frozenset({"loop", "name", "context", "eager_start"})
_HAS_EAGER_TASKS = sys.version_info >= (3, 12)


# A task that finished inside its constructor is given its name only afterwards.
_latest_eager: Watch | None = None


def install() -> None:
    for task_type in HOOKED_TASK_TYPES:
        _hook_creation(task_type)
        _hook_naming(task_type)


def _hook_creation(task_type: Any) -> None:
    initialize = task_type.__init__

    def __init__(self: Any, *args: Any, **arguments: Any) -> None:
        global _latest_eager
        watch, eager = None, False
        try:
            coroutine = args[0] if len(args) == 1 else arguments.get("coro")
            loop = arguments.get("loop") or asyncio._get_running_loop()
            if loop is not None and (type(coroutine) is CoroutineType or asyncio.iscoroutine(coroutine)):
                lane = lanes.lane_of(loop)
                maker = lane if lane.is_lean() else lanes.current()
                site, via = sites.user_and_entry_sites(_getframe(1))
                watch = watches.watch_task(self, coroutine, lane.id, maker, clock.now(), site, via)
                if arguments.get("eager_start") and lane.thread:
                    eager = _will_start(args, arguments)
        except Exception as error:
            patching.fault(error)
        try:
            if eager and watch is not None:
                steps.run_eager_step(lane, maker.step, watch, initialize, self, coroutine, arguments)
                _latest_eager = watch
            else:
                initialize(self, *args, **arguments)
            if self._source_traceback:
                debug_stacks.hide_hooks(self._source_traceback)
            if watch is not None and arguments.get("name") is not None:
                watches.note_name(self, watch)
        except BaseException as error:
            if watch is not None and not watch.last_step:
                watches.by_id.pop(watch.key, None)
                journal.note("unmade", task=watch.serial)
            patching.drop_frames(error)
            raise
        finally:
            # The traceback of an eager step's exception keeps this frame.
            self = coroutine = args = None  # type: ignore[assignment]

    patching.replace(task_type, "__init__", __init__)


def _hook_naming(task_type: Any) -> None:
    original = task_type.set_name

    def set_name(self: Any, /, *args: Any, **arguments: Any) -> None:
        try:
            original(self, *args, **arguments)
        except BaseException as error:
            patching.drop_frames(error)
            raise
        watch = watches.by_id.get(id(self)) or _latest_eager
        if watch is not None and watch() is self:
            watches.note_name(self, watch)

    patching.replace(task_type, "set_name", set_name)


def _will_start(args: tuple[Any, ...], arguments: dict[str, Any]) -> bool:
    if not _HAS_EAGER_TASKS or len(args) != 1 or not _TASK_ARGUMENTS.issuperset(arguments):
        return False
    return (context := arguments.get("context")) is None or type(context) is Context
