"""Stamping each callback with its cause, as it is handed to a loop."""

import asyncio
import inspect
from _thread import get_ident
from collections.abc import Callable
from itertools import count
from sys import _getframe
from types import MethodType
from typing import Any

from aiowhy_probe import clock, format, journal, lanes, sites
from aiowhy_probe.format import QUEUED
from aiowhy_probe.hooks import debug_stacks, patching, signals, steps, timeouts, unsafe_calls, watches
from aiowhy_probe.hooks.stamps import Stamped, StampedTimer
from aiowhy_probe.lanes import NO_LANE, Lane

_next_call = count(1).__next__
_next_timer = count(1).__next__
_add_timer, _pack_timer = journal.tables["timers"].add, journal.tables["timers"].pack
# A timer that is set further than this from the user's code is a library's own affair.
_TIMER_DEPTHS = range(10)
_WAKE_SLEEPER = asyncio.futures._set_result_unless_cancelled  # type: ignore[attr-defined]


# What the stock loop's hooks wrap, by name.
originals: dict[str, Any] = {}


def install() -> None:
    base: Any = asyncio.BaseEventLoop
    patching.patch(asyncio.AbstractEventLoop, lanes.LANE, NO_LANE)
    originals.update(call_soon=base.call_soon, call_at=base.call_at)
    _stamp_calls(base, "call_soon", stock=True)
    _stamp_calls(base, "call_soon_threadsafe", stock=True)
    _stamp_timers(base, "call_at", stock=True)
    _note_deliveries(base)


def install_compiled(loop_type: Any) -> None:
    """For a loop such as uvloop, whose handles are its own."""
    debug_stacks.hook_reporting(loop_type)
    _stamp_calls(loop_type, "call_soon", stock=False)
    _stamp_calls(loop_type, "call_soon_threadsafe", stock=False)
    _stamp_timers(loop_type, "call_later", stock=False)
    for name, source in (
        ("add_reader", format.IO),
        ("add_writer", format.IO),
        ("add_signal_handler", format.SIGNAL),
    ):
        _stamp_handlers(loop_type, name, source)


def _stamp_calls(loop_type: Any, name: str, stock: bool) -> None:
    original = getattr(loop_type, name)
    threadsafe = name == "call_soon_threadsafe"

    def hook(self: Any, callback: Any, *args: Any, context: Any = None) -> Any:
        try:
            lane = self._aiowhy_lane
            if not patching.TESTED_PYTHON:
                _notice_task(callback, self)
            if not stock or _will_accept(self, callback):
                if lane.own_thread == get_ident():
                    source, cause = QUEUED, lane.step
                else:
                    lane = lanes.lane_of(self)
                    source, cause = _note_outside_call(lane, threadsafe)
                stamped = Stamped()
                stamped._stamp = args, callback, lane, cause, clock.now(), source
                callback = stamped
                if not stock:
                    args = ()
        except Exception as error:
            patching.fault(error)
        try:
            handle = (
                original(self, callback, *args, context=context)
                if args
                else original(self, callback, context=context)
            )
        except BaseException as error:
            patching.drop_frames(error)
            raise
        if not stock and self.get_debug():
            debug_stacks.hide_hooks(getattr(handle, "_source_traceback", None))
        return handle

    patching.replace(loop_type, name, hook)


def _will_accept(loop: Any, callback: Any) -> bool:
    """Debug mode refuses what is not callable, and a stamp would hide that."""
    return not loop._debug or callable(callback)


def _note_outside_call(lane: Lane, threadsafe: bool) -> tuple[int, int]:
    """The source, and the call's number."""
    thread = get_ident()
    if signals.handling and signals.handling[-1] == thread:
        source = format.SIGNAL if threadsafe else format.UNSAFE_SIGNAL
    elif threadsafe:
        source = format.THREAD
    else:
        source = format.UNSAFE_THREAD if lane.thread else format.OUTSIDE
    if not threadsafe:
        unsafe_calls.note(lane, "call_soon")
    call = _next_call()
    journal.tables["calls"].put(call, lanes.current_step(), *sites.user_and_entry_sites(_getframe(1)))
    return source, call


def _notice_task(callback: Any, loop: Any) -> None:
    """Where Task itself is not hooked, a new task shows when its first step is queued."""
    task = steps.stepped_task(callback)
    if task is not None and id(task) not in watches.by_id and not getattr(task._coro, "cr_suspended", False):
        made = lanes.current(), clock.now(), *sites.user_and_entry_sites(_getframe(1))
        watches.watch_task(task, task._coro, lanes.lane_of(loop).id, *made)


def _stamp_timers(loop_type: Any, name: str, stock: bool) -> None:
    """The stock loop's timers all pass through `call_at`, and uvloop's through `call_later`."""
    original = getattr(loop_type, name)

    def hook(self: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            if len(args) < 2:
                args = _positional(args, kwargs, "when" if stock else "delay")
            if len(args) >= 2 and isinstance(args[0], int | float) and callable(args[1]):
                delay = args[0] - _loop_time(self) if stock else args[0]
                lane = lanes.lane_of(self)
                step = lane.step
                if lane.own_thread != get_ident():
                    step = 0
                    unsafe_calls.note(lane, "call_later")
                stamped = stamp_timer(lane, step, delay, args[1], args[2:])
                args = (args[0], stamped, *args[2:]) if stock else (args[0], stamped)
        except Exception as error:
            patching.fault(error)
        try:
            handle = original(self, *args, **kwargs)
        except BaseException as error:
            patching.drop_frames(error)
            raise
        if not stock and self.get_debug():
            debug_stacks.hide_hooks(getattr(handle, "_source_traceback", None))
        return handle

    patching.replace(loop_type, name, hook)


def _positional(args: tuple[Any, ...], kwargs: dict[str, Any], first: str) -> tuple[Any, ...]:
    missing = (first, "callback")[len(args) :]
    return (*args, *map(kwargs.pop, missing)) if all(name in kwargs for name in missing) else args


def _loop_time(loop: Any) -> float:
    now = loop.time()
    return now if isinstance(now, int | float) else 0.0


def stamp_timer(lane: Lane, step: int, delay: float, callback: Any, args: tuple[Any, ...]) -> StampedTimer:
    timer, due = note_timer(step, delay, callback)
    stamped = StampedTimer()
    stamped._stamp, stamped._pending = (args, callback, lane, timer, due, format.TIMER), timer
    return stamped


def note_timer(step: int, delay: float, callback: Any) -> tuple[int, float]:
    """The number of a new timer, and when it is due."""
    if type(callback) is MethodType and (span := timeouts.span_of(callback)):
        now, due = span
    else:
        now = clock.now()
        due = now + delay if delay > 0 else now
    timer = _next_timer()
    # A sleep's line is the one at which its task pauses.
    site = 0 if callback is _WAKE_SLEEPER else sites.user_site(_getframe(2), _TIMER_DEPTHS)
    _add_timer(_pack_timer(timer, step, now, due, sites.callable_site(callback), site))
    return timer, due


def _note_deliveries(base: Any) -> None:
    """The stock loop queues I/O and signal handles by itself, past `call_soon`."""
    add_callback = base._add_callback

    def _add_callback(self: Any, handle: Any) -> None:
        add_callback(self, handle)
        lanes.lane_of(self).delivered[id(handle)] = (format.IO, clock.now())

    def mark_signal(loop: Any, handle: Any) -> None:
        add_signal(loop, handle)
        lanes.lane_of(loop).delivered[id(handle)] = (format.SIGNAL, clock.now())

    add_signal = base._add_callback_signalsafe
    patching.replace(base, "_add_callback", _add_callback)
    patching.replace(base, "_add_callback_signalsafe", mark_signal)


class _Repeated(Stamped):
    """A handler that a compiled loop calls again and again, each time as a step."""

    __slots__ = ()

    @patching.unseen
    def __call__(self, *args: Any) -> Any:
        once = Stamped()
        _, callback, lane, _, _, source = self._stamp
        once._stamp = args, callback, lane, 0, clock.now(), source
        try:
            return once()
        except BaseException as error:
            patching.drop_frames(error)
            raise


def _stamp_handlers(loop_type: Any, name: str, source: int) -> None:
    original: Callable[..., Any] = getattr(loop_type, name)

    def hook(self: Any, *args: Any, **kwargs: Any) -> Any:
        if len(args) >= 2 and callable(args[1]) and not inspect.iscoroutinefunction(args[1]):
            stamped = _Repeated()
            stamped._stamp = (), args[1], lanes.lane_of(self), 0, 0.0, source
            args = (args[0], stamped, *args[2:])
        try:
            return original(self, *args, **kwargs)
        except BaseException as error:
            patching.drop_frames(error)
            raise

    patching.replace(loop_type, name, hook)
