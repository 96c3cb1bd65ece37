"""Seeing loops start, stop and close, however they were made."""

import asyncio
import sys
from _thread import get_ident
from collections.abc import Callable
from types import FunctionType
from typing import Any

import aiowhy_probe
from aiowhy_probe import clock, format, journal, lanes, sites, thread_time
from aiowhy_probe.hooks import (
    cancels,
    compiled_loop,
    coroutines,
    executors,
    failures,
    output,
    patching,
    scheduling,
    steps,
    unsafe_calls,
    wakers,
)

_on_loop: Callable[[], None]


def install(on_loop: Callable[[], None]) -> None:
    global _on_loop
    _on_loop = on_loop
    for module in (asyncio.events, asyncio):
        patching.before(module, "_set_running_loop", _note_running)
    patching.undo += [wakers.running.clear, thread_time.time_collections()]
    failures.install()
    coroutines.install()
    _hook_methods(asyncio.BaseEventLoop)
    patching.patch(asyncio.AbstractEventLoop, "__init_subclass__", classmethod(_on_subclass))
    for loop_type in asyncio.AbstractEventLoop.__subclasses__():
        _hook_if_compiled(loop_type)


def _hook_methods(loop_type: type) -> None:
    patching.before(loop_type, "close", _note_close)
    patching.before(loop_type, "set_task_factory", _note_task_factory)
    patching.before(loop_type, "set_debug", _note_debug)
    executors.hook_submitting(loop_type)
    failures.hook_reporting(loop_type)
    unsafe_calls.hook_stop(loop_type)


def _on_subclass(cls: type, /, **kwargs: Any) -> None:
    super(asyncio.AbstractEventLoop, cls).__init_subclass__(**kwargs)  # type: ignore[misc]
    if asyncio.AbstractEventLoop in cls.__bases__:
        _hook_if_compiled(cls)


def _hook_if_compiled(loop_type: Any) -> None:
    if issubclass(loop_type, asyncio.BaseEventLoop) or type(loop_type.call_soon) is FunctionType:
        return
    scheduling.install_compiled(loop_type)
    compiled_loop.install(loop_type)
    _hook_methods(loop_type)
    run_forever = loop_type.run_forever

    # uvloop keeps the `_set_running_loop` that it found on import, which may not be ours.
    def hook(self: Any) -> Any:
        outermost = not self.is_running() and asyncio._get_running_loop() is None
        ended_by = None
        if outermost:
            _note_running(self)
        try:
            return run_forever(self)
        except BaseException as error:
            ended_by = error
            patching.drop_frames(error)
            raise
        finally:
            if outermost:
                _note_stopped(ended_by)
            ended_by = None

    patching.replace(loop_type, "run_forever", hook, sites.STEP_FILE)
    _compiled.add(loop_type)


_compiled: set[type] = set()


def _note_running(loop: Any = None, *_: Any) -> None:
    if not patching.undo:
        return
    if isinstance(loop, asyncio.AbstractEventLoop):
        wakers.running[get_ident()] = wakers.Running(loop, lanes.started(loop))
        output.hook_streams()
        _on_loop()
    elif not isinstance(asyncio._get_running_loop(), tuple(_compiled)):
        _note_stopped(sys.exception())


def _note_stopped(error: BaseException | None) -> None:
    wakers.running.pop(get_ident(), None)
    lanes.stopped(error)


def _note_task_factory(loop: Any = None, factory: Any = None, *_: Any) -> None:
    # Under --tasks, the start is the command's choice and not the program's.
    if isinstance(loop, asyncio.AbstractEventLoop) and aiowhy_probe.TASKS not in aiowhy_probe._settings:
        eager = type(factory) is FunctionType and factory.__qualname__.startswith("create_eager_task_factory")
        site = sites.user_site(sys._getframe(1))
        journal.tables["task_factories"].put(clock.now(), site, lanes.lane_of(loop).id, eager)


def _note_debug(loop: Any = None, enabled: object = True, *_: Any) -> None:
    lane = getattr(loop, lanes.LANE, None)
    if type(lane) is lanes.Lane:
        lane.set_debug(enabled is not False)


def _note_close(loop: Any = None, *_: Any) -> None:
    lane = getattr(loop, lanes.LANE, None)
    if type(lane) is lanes.Lane and lane.id and not lane.thread and not loop.is_closed():
        cancels.note_still_cancelling(loop)
        journal.tables["loops"].put(clock.now(), lane.id, format.LOOP_CLOSED)


def join_running() -> None:
    """Begin in the middle of a loop's run, if this thread has one that the hooks did not see start."""
    loop = asyncio._get_running_loop()
    if loop is None or lanes.lane_of(loop).thread:
        return
    # First, because noting a loop writes the opening keyframe.
    steps.carry_older_tasks(loop)
    _note_running(loop)
    if not (lane := lanes.lane_of(loop)).step:
        # The joined step is known to be over when the next one starts, so there has to be a next one.
        loop.call_soon(_after_joined_step)
        steps.begin_joined_step(lane, asyncio.current_task())


def join_from_step(lane: lanes.Lane) -> None:
    """A loop that was running in another thread before the recording began shows itself by taking a step."""
    loop = asyncio._get_running_loop()
    if getattr(loop, lanes.LANE, None) is lane:
        _note_running(loop)


def _after_joined_step() -> None:
    pass
