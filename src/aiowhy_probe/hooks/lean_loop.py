"""Stand-ins for the stock loop's busiest methods, which record as they go.

Each does in one call what asyncio does in several, and the time saved pays for much of the recording. Each
hands all but the plain case (this thread, no debug mode, nothing overridden) to the method that it replaced.
"""

import asyncio
from asyncio import base_events
from contextvars import copy_context
from heapq import heapify, heappop, heappush
from math import ulp
from selectors import EVENT_READ
from typing import Any

from aiowhy_probe import clock, lanes
from aiowhy_probe.hooks import lean_tasks, patching, scheduling, steps
from aiowhy_probe.hooks.batches import run_batch
from aiowhy_probe.hooks.stamps import Handle, TimerHandle, reader_actors, reader_type
from aiowhy_probe.hooks.steps import StepMethod, run_step
from aiowhy_probe.sites import callable_site

_StockHandle = asyncio.Handle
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
        patching.replace(loop_type, "_run_once", _run_once(loop_type._run_once))
    if lanes.is_stock(loop_type.create_task):
        lean_tasks.install(loop_type)


def _call_soon(careful: Any) -> Any:
    def call_soon(self: Any, callback: Any, *args: Any, context: Any = None) -> Any:
        lane = self._aiowhy_lane
        if not lane.is_lean():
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
        handle._repr = None
        handle.cause = lane.step
        handle.since = 0.0 if type(callback) is StepMethod else clock.now()
        self._ready.append(handle)
        return handle

    return call_soon


def _call_at(careful: Any) -> Any:
    def call_at(self: Any, when: Any, callback: Any, *args: Any, context: Any = None) -> Any:
        lane = self._aiowhy_lane
        if not lane.is_lean() or (type(when) is not float and type(when) is not int):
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
    # A clock that reads high, as a frozen one does, swallows the resolution. Only newer Pythons mend that.
    looks_ahead = "ulp" in stock.__code__.co_names

    def _run_once(self: Any) -> None:
        lane, ready, timers = self._aiowhy_lane, self._ready, self._scheduled
        try:
            if (
                not lane.is_lean()
                or self._debug
                or lane.step
                or steps.after_step
                or _StockHandle._run is not run_step
            ):
                return stock(self)  # type: ignore[no-any-return]
            if timers:
                timers = _drop_cancelled_timers(self)
            patience = 0 if ready or self._stopping else None
            if patience is None and timers:
                patience = max(0, min(timers[0]._when - self.time(), _LONGEST_POLL))
            if events := self._selector.select(patience):
                _queue_readers(self, events)
            events = None
            if timers:
                now = self.time()
                horizon = now + self._clock_resolution
                if horizon == now and looks_ahead:
                    horizon += ulp(now)
                while timers and timers[0]._when < horizon:
                    timers[0]._scheduled = False
                    ready.append(heappop(timers))
            run_batch(lane, ready)
        except BaseException as error:
            patching.drop_frames(error)
            raise

    return _run_once


def _drop_cancelled_timers(loop: Any) -> list[Any]:
    """At the same moments as asyncio, since the shape of the heap orders timers that are due together."""
    timers: list[Any] = loop._scheduled
    if loop._timer_cancelled_count * 2 > len(timers) > _FEW_TIMERS:
        loop._scheduled = timers = [timer for timer in timers if not timer._cancelled]
        loop._timer_cancelled_count = 0
        heapify(timers)
    while timers and timers[0]._cancelled:
        heappop(timers)._scheduled = False
        loop._timer_cancelled_count -= 1
    return timers


def _queue_readers(loop: Any, events: Any) -> None:
    ready = loop._ready
    for key, mask in events:
        reader = key.data[0]
        if mask == EVENT_READ and (type(reader) in reader_actors or _mark(reader)) and not reader._cancelled:
            ready.append(reader)
        else:
            loop._process_events([(key, mask)])


def _mark(reader: Any) -> bool:
    """Give a reader's handle the class that `run_batch` knows it by. False if it needs a closer look."""
    plain = type(reader) is _StockHandle
    try:
        if plain and not reader._cancelled and (site := callable_site(reader._callback)):
            reader.__class__ = reader_type(site)
            return True
    except Exception as error:
        patching.fault(error)
    return False
