"""Stamping each callback with its cause, as it is handed to a loop."""

import asyncio
import inspect
from _thread import get_ident
from collections.abc import Callable
from contextvars import copy_context
from itertools import count
from sys import _getframe
from typing import Any

from aiowhy_probe import clock, format, journal, lanes, sites
from aiowhy_probe.hooks import patching, signals, steps, watches
from aiowhy_probe.hooks.stamps import Handle, Stamped, StampedTimer
from aiowhy_probe.lanes import NO_LANE, Lane

_new = object.__new__
_next_call = count(1).__next__
_next_timer = count(1).__next__
_add_timer, _pack_timer = journal.tables["timers"].add, journal.tables["timers"].pack
_WAKE_SLEEPER = asyncio.futures._set_result_unless_cancelled  # type: ignore[attr-defined]


def install() -> None:
    base: Any = asyncio.BaseEventLoop
    patching.patch(asyncio.AbstractEventLoop, lanes.LANE, NO_LANE)
    is_stock = sites.owners[base.call_soon.__code__.co_filename] == sites.ASYNCIO
    _stamp_calls(base, "call_soon", stock=True)
    _stamp_calls(base, "call_soon_threadsafe", stock=True)
    _stamp_timers(base, "call_at", stock=True)
    if patching.TESTED_PYTHON and is_stock:
        _use_lean_call_soon(base)
    _note_deliveries(base)


def install_compiled(loop_type: type) -> None:
    """For a loop such as uvloop, whose handles are its own."""
    _stamp_calls(loop_type, "call_soon", stock=False)
    _stamp_calls(loop_type, "call_soon_threadsafe", stock=False)
    _stamp_timers(loop_type, "call_later", stock=False)
    for name, source in (
        ("add_reader", format.IO),
        ("add_writer", format.IO),
        ("add_signal_handler", format.SIGNAL),
    ):
        _stamp_handlers(loop_type, name, source)


def _use_lean_call_soon(base: Any) -> None:
    """Build the handle in one call instead of five. The time saved pays for much of the recording."""
    careful = base.call_soon
    inherited = {name: getattr(base, name) for name in ("_call_soon", "_check_closed", "get_debug")}

    def call_soon(self: Any, callback: Any, *args: Any, context: Any = None) -> Any:
        lane = self._aiowhy_lane
        if lane.lean_thread != get_ident() or self._debug or not lane.stock:
            try:
                return careful(self, callback, *args, context=context)
            except BaseException as error:
                patching.drop_frames(error)
                raise
        handle: Any = _new(Handle)
        handle._callback = callback
        handle._args = args
        handle._loop = self
        handle._context = copy_context() if context is None else context
        handle._cancelled = False
        handle._repr = handle._source_traceback = None
        handle.lane = lane
        handle.cause = lane.open[0]
        handle.since = clock.now()
        self._ready.append(handle)
        return handle

    lanes.stock_methods = inherited
    patching.replace(base, "call_soon", call_soon)


def _stamp_calls(loop_type: Any, name: str, stock: bool) -> None:
    original = getattr(loop_type, name)
    threadsafe = name == "call_soon_threadsafe"

    def hook(self: Any, callback: Any, *args: Any, context: Any = None) -> Any:
        try:
            lane = self._aiowhy_lane
            if not patching.TESTED_PYTHON:
                _notice_task(callback, self)
            if not stock or _will_accept(self, callback):
                stamped = _new(Stamped)
                if lane.lean_thread == get_ident():
                    stamped._stamp = (lane, format.QUEUED, lane.open[0], clock.now())
                else:
                    stamped._stamp = _stamp_from_outside(lanes.lane_of(self), threadsafe)
                stamped._callback, stamped._args = callback, args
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
        if stock and self._debug:
            hide_hooks(getattr(handle, "_source_traceback", None))
        return handle

    patching.replace(loop_type, name, hook)


def _will_accept(loop: Any, callback: Any) -> bool:
    """Debug mode refuses what is not callable, and a stamp would hide that."""
    return not loop._debug or callable(callback)


def hide_hooks(stack: Any) -> None:
    """Take our frames out of a stack that debug mode has noted."""
    if stack:
        stack[:] = [frame for frame in stack if sites.owners[frame[0]] < sites.PROBE]


def _stamp_from_outside(lane: Lane, threadsafe: bool) -> tuple[Lane, int, int, float]:
    thread = get_ident()
    if signals.handling and signals.handling[-1] == thread:
        source = format.SIGNAL if threadsafe else format.UNSAFE_SIGNAL
    elif threadsafe:
        source = format.THREAD
    else:
        source = format.UNSAFE_THREAD if lane.thread else format.OUTSIDE
    call = _next_call()
    journal.tables["calls"].put(call, lanes.current_step(), *sites.user_and_entry_sites(_getframe(1)))
    return lane, source, call, clock.now()


def _notice_task(callback: Any, loop: Any) -> None:
    """Where Task itself is not hooked, a new task shows when its first step is queued."""
    task = steps.stepped_task(callback)
    if task is not None and id(task) not in watches.by_id and not getattr(task._coro, "cr_suspended", False):
        watches.watch_task(task, task._coro, lanes.lane_of(loop), lanes.current_step(), _getframe(1))


def _stamp_timers(loop_type: Any, name: str, stock: bool) -> None:
    """The stock loop's timers all pass through `call_at`, and uvloop's through `call_later`."""
    original = getattr(loop_type, name)

    def hook(self: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            if len(args) < 2:
                args = _positional(args, kwargs, "when" if stock else "delay")
            if len(args) >= 2 and isinstance(args[0], int | float) and callable(args[1]):
                delay = args[0] - _loop_time(self) if stock else args[0]
                stamped = _stamp_timer(self, delay, args[1], args[2:])
                args = (args[0], stamped, *args[2:]) if stock else (args[0], stamped)
        except Exception as error:
            patching.fault(error)
        try:
            handle = original(self, *args, **kwargs)
        except BaseException as error:
            patching.drop_frames(error)
            raise
        if stock and self._debug:
            hide_hooks(getattr(handle, "_source_traceback", None))
        return handle

    patching.replace(loop_type, name, hook)


def _positional(args: tuple[Any, ...], kwargs: dict[str, Any], first: str) -> tuple[Any, ...]:
    missing = (first, "callback")[len(args) :]
    return (*args, *map(kwargs.pop, missing)) if all(name in kwargs for name in missing) else args


def _loop_time(loop: Any) -> float:
    now = loop.time()
    return now if isinstance(now, int | float) else 0.0


def _stamp_timer(loop: Any, delay: float, callback: Any, args: tuple[Any, ...]) -> StampedTimer:
    lane = lanes.lane_of(loop)
    now = clock.now()
    due = now + delay if delay > 0 else now
    stamped = _new(StampedTimer)
    stamped._pending = timer = _next_timer()
    stamped._callback, stamped._args, stamped._stamp = callback, args, (lane, format.TIMER, timer, due)
    # A sleep's line is the one at which its task pauses.
    site = 0 if callback is _WAKE_SLEEPER else sites.user_site(_getframe(2))
    step = lane.open[0] if lane.lean_thread == get_ident() else 0
    _add_timer(_pack_timer(timer, step, now, due, sites.callable_site(callback), site))
    return stamped


def _note_deliveries(base: Any) -> None:
    """The stock loop queues I/O and signal handles by itself, past `call_soon`."""
    add_callback = base._add_callback

    def _add_callback(self: Any, handle: Any) -> None:
        add_callback(self, handle)
        self._aiowhy_lane.delivered[id(handle)] = (format.IO, clock.now())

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
        lane, source, _, _ = self._stamp
        once = _new(Stamped)
        once._callback, once._args, once._stamp = self._callback, args, (lane, source, 0, clock.now())
        try:
            return once()
        except BaseException as error:
            patching.drop_frames(error)
            raise


def _stamp_handlers(loop_type: Any, name: str, source: int) -> None:
    original: Callable[..., Any] = getattr(loop_type, name)

    def hook(self: Any, *args: Any, **kwargs: Any) -> Any:
        if len(args) >= 2 and callable(args[1]) and not inspect.iscoroutinefunction(args[1]):
            stamped = _new(_Repeated)
            stamped._callback, stamped._args = args[1], ()
            stamped._stamp = (lanes.lane_of(self), source, 0, 0.0)
            args = (args[0], stamped, *args[2:])
        try:
            return original(self, *args, **kwargs)
        except BaseException as error:
            patching.drop_frames(error)
            raise

    patching.replace(loop_type, name, hook)
