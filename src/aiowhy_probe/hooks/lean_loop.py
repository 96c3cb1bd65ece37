"""Stand-ins for the stock loop's busiest methods, which record as they go.

Each does in one call what asyncio does in several, and the time saved pays for much of the recording. Each
hands all but the plain case (this thread, no debug mode, nothing overridden) to the method that it replaced.
"""

import asyncio
from _thread import get_ident
from asyncio import base_events, tasks
from contextvars import copy_context
from heapq import heappop, heappush
from selectors import EVENT_READ
from sys import _getframe
from types import CoroutineType, WrapperDescriptorType
from typing import Any

from aiowhy_probe import clock, lanes, sites
from aiowhy_probe.hooks import patching, scheduling, steps, warning_lines, watches
from aiowhy_probe.hooks.batches import run_batch
from aiowhy_probe.hooks.stamps import Handle, TimerHandle
from aiowhy_probe.hooks.steps import StepMethod, run_step
from aiowhy_probe.hooks.task_types import TASK_TYPES
from aiowhy_probe.hooks.watches import watch_task
from aiowhy_probe.sites import user_and_entry_sites

_Task = TASK_TYPES[0]
_MODULE_CREATE_TASK = tasks.create_task.__code__
_StockHandle = asyncio.Handle
_PLAIN_TASK_ARGUMENTS = frozenset({"name", "context"})
_LONGEST_POLL = base_events.MAXIMUM_SELECT_TIMEOUT  # type: ignore[attr-defined]
_FEW_TIMERS = base_events._MIN_SCHEDULED_TIMER_HANDLES  # type: ignore[attr-defined]


def install() -> None:
    """Call after `scheduling` and `tasks`, whose hooks take what is not plain."""
    if not patching.TESTED_PYTHON:
        return
    loop_type: Any = asyncio.BaseEventLoop
    for name, make in (("call_soon", _call_soon), ("call_at", _call_at)):
        if lanes.is_stock(scheduling.originals[name]):
            patching.replace(loop_type, name, make(getattr(loop_type, name)))
    if lanes.is_stock(loop_type._run_once):
        warning_lines.install(loop_type._run_once.__code__)
        patching.replace(loop_type, "_run_once", _run_once(loop_type._run_once))
    if lanes.is_stock(loop_type.create_task) and type(_Task.__init__.__wrapped__) is WrapperDescriptorType:
        patching.replace(loop_type, "create_task", _create_task(loop_type.create_task))


def _call_soon(careful: Any) -> Any:
    def call_soon(self: Any, callback: Any, *args: Any, context: Any = None) -> Any:
        lane = self._aiowhy_lane
        if lane.lean_thread != get_ident() or self._debug or not lane.stock:
            try:
                return careful(self, callback, *args, context=context)
            except BaseException as error:
                patching.drop_frames(error)
                raise
        handle: Any = Handle()
        handle._callback = callback
        handle._args = args
        handle._loop = self
        handle._context = copy_context() if context is None else context
        handle._cancelled = False
        handle._repr = handle._source_traceback = None
        handle.cause = lane.step
        handle.since = 0.0 if type(callback) is StepMethod else clock.now()
        self._ready.append(handle)
        return handle

    return call_soon


def _call_at(careful: Any) -> Any:
    def call_at(self: Any, when: Any, callback: Any, *args: Any, context: Any = None) -> Any:
        lane = self._aiowhy_lane
        if lane.lean_thread != get_ident() or self._debug or not lane.stock or type(when) not in (float, int):
            try:
                return careful(self, when, callback, *args, context=context)
            except BaseException as error:
                patching.drop_frames(error)
                raise
        timer: Any = TimerHandle()
        timer._callback = callback
        timer._args = args
        timer._loop = self
        timer._context = copy_context() if context is None else context
        timer._cancelled = False
        timer._repr = timer._source_traceback = None
        timer._when = when
        timer._scheduled = True
        try:
            timer.cause, timer.since = scheduling.note_timer(lane.step, when - self.time(), callback)
        except Exception as error:
            timer.cause = timer.since = 0
            patching.fault(error)
        heappush(self._scheduled, timer)
        return timer

    return call_at


def _run_once(stock: Any) -> Any:
    def _run_once(self: Any) -> None:
        lane, ready, timers = self._aiowhy_lane, self._ready, self._scheduled
        try:
            if (
                self._debug
                or not lane.stock
                or lane.step
                or steps.after_step
                or _StockHandle._run is not run_step
                # Rebuilding a heap of mostly cancelled timers is left to asyncio.
                or (timers and self._timer_cancelled_count * 2 > len(timers) > _FEW_TIMERS)
            ):
                return stock(self)  # type: ignore[no-any-return]
            while timers and timers[0]._cancelled:
                heappop(timers)._scheduled = False
                self._timer_cancelled_count -= 1
            patience = 0 if ready or self._stopping else None
            if patience is None and timers:
                patience = max(0, min(timers[0]._when - self.time(), _LONGEST_POLL))
            polled = self._selector.select(patience)
            if polled:
                polled = _queue_readers(self, polled)
            if timers:
                horizon = self.time() + self._clock_resolution
                while timers and timers[0]._when < horizon:
                    timers[0]._scheduled = False
                    ready.append(heappop(timers))
            run_batch(lane, ready, polled)
        except BaseException as error:
            patching.drop_frames(error)
            raise

    return _run_once


def _queue_readers(loop: Any, events: Any) -> set[int]:
    """Queue the handles of these I/O events. Returns the ids of those that got no other mark."""
    queued = set()
    for key, mask in events:
        reader = key.data[0]
        if mask == EVENT_READ and reader is not None and not reader._cancelled:
            loop._ready.append(reader)
            queued.add(id(reader))
        else:
            loop._process_events([(key, mask)])
    return queued


def _create_task(stock: Any) -> Any:
    hooked_initialize = _Task.__init__
    initialize = hooked_initialize.__wrapped__
    way_in, usual_way_in = sites.callable_site(stock), sites.sites_of(_MODULE_CREATE_TASK).entry
    new_task = _Task.__new__

    def create_task(self: Any, coro: Any, **arguments: Any) -> Any:
        lane = self._aiowhy_lane
        try:
            if (
                lane.lean_thread != get_ident()
                or self._debug
                or not lane.stock
                or self._task_factory is not None
                or type(coro) is not CoroutineType
                or tasks.Task is not _Task
                or _Task.__init__ is not hooked_initialize
                or (arguments and not _PLAIN_TASK_ARGUMENTS.issuperset(arguments))
            ):
                return stock(self, coro, **arguments)
            task = new_task(_Task)
            if arguments:
                initialize(task, coro, loop=self, **arguments)
            else:
                initialize(task, coro, loop=self)
            try:
                caller: Any = _getframe(1)
                if caller.f_code is _MODULE_CREATE_TASK:
                    site, via = user_and_entry_sites(caller.f_back, usual_way_in)
                else:
                    site, via = user_and_entry_sites(caller, way_in)
                watch = watch_task(task, coro, lane.id, lane, clock.now(), site, via)
                if arguments and arguments.get("name") is not None:
                    watches.note_name(task, watch)
            except Exception as error:
                patching.fault(error)
            return task
        except BaseException as error:
            patching.drop_frames(error)
            raise

    return create_task
