"""What can still wake a running loop. All is read from another thread, and nothing is consumed."""

import asyncio
import gc
import os
import select
import signal
import sys
import threading
import weakref
from _thread import get_ident
from collections import deque
from functools import partial
from types import FrameType
from typing import Any

from aiowhy_probe import lanes, sites, thread_time

# Where libuv's public `uv_loop_t` counts its active handles and requests, in pointers from its start.
_UV_HANDLES, _UV_REQUESTS = 1, 4


class Running:
    """A loop, while it runs. Made in the loop's own thread."""

    def __init__(self, loop: Any, lane: lanes.Lane) -> None:
        self.lane = lane
        self.compiled = not isinstance(loop, asyncio.BaseEventLoop)
        # The step in which the previous look found it, or -1 for the user's code outside a step.
        self.held = 0
        self.cpu_seconds = 0.0
        self._loop = weakref.ref(loop)
        self._cpu_clock = thread_time.cpu_clock()
        self._in_main_thread = get_ident() == threading.main_thread().ident
        self.take_cpu_seconds()

    def take_cpu_seconds(self) -> float:
        before = self.cpu_seconds
        try:
            self.cpu_seconds = self._cpu_clock()
        except OSError:
            return 0.0
        return self.cpu_seconds - before

    def stop(self) -> None:
        if (loop := self._loop()) is not None:
            loop.call_soon_threadsafe(loop.stop)

    def has_input(self) -> bool:
        """Whether a socket or pipe is ready. An epoll or a kqueue is then readable itself."""
        loop: Any = self._loop()
        try:
            descriptor = loop._get_backend_id() if self.compiled else loop._selector.fileno()
            return bool(select.select([descriptor], [], [], 0)[0])
        except (AttributeError, OSError, ValueError):
            return False

    def has_nothing_to_wait_for(self) -> bool:
        """No callback, timer, socket or child process. False for a loop that cannot be looked into."""
        loop: Any = self._loop()
        if self.lane.step:
            return False
        try:
            if self.compiled:
                # Its own handles: one for other threads to wake it, and in the main thread one for signals.
                extra = _libuv_activity(loop) - 1 - self._in_main_thread
                # One more is active until the loop's first poll returns.
                return extra == 0 or (extra == 1 and _registered(loop) == 2 * self._in_main_thread)
            if loop._ready or any(not timer._cancelled for timer in loop._scheduled):
                return False
            # One descriptor is the loop's own, for other threads to wake it.
            return len(loop._proactor._cache if hasattr(loop, "_proactor") else loop._selector.get_map()) <= 1
        except (AttributeError, KeyError, TypeError):
            return False


# By thread.
running: dict[int, Running] = {}


def _libuv_activity(loop: Any) -> int:
    import ctypes

    uvloop = sys.modules["uvloop"]
    if not isinstance(loop, uvloop.Loop) or not loop.is_running():
        return 0
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    start = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(
        uvloop.loop.libuv_get_loop_t_ptr(loop), None
    )
    offsets = (words * ctypes.sizeof(ctypes.c_void_p) for words in (_UV_HANDLES, _UV_REQUESTS))
    return sum(ctypes.c_uint.from_address(start + offset).value for offset in offsets)


def _registered(loop: Any) -> int:
    """The size of all of uvloop's collections, which have no names in Python. Its signal socket is in two."""
    forms = (set, dict, deque, weakref.WeakValueDictionary)
    collections = (each for each in gc.get_referents(loop) if type(each) in forms)
    return sum(len(each) for each in collections if type(each) is not dict or lanes.LANE not in each)


def handles_signals() -> bool:
    """Whether the program has a signal handler of its own."""
    for number in signal.valid_signals():
        handler: Any = signal.getsignal(number)
        if callable(handler) and handler is not signal.default_int_handler:
            function = handler.func if type(handler) is partial else handler
            # These two can only abort the wait.
            if getattr(function, "__module__", "") not in ("asyncio.runners", "pytest_timeout"):
                return True
    return False


def has_other_threads() -> bool:
    """Whether any thread but the loops' own could still do something."""
    frames = sys._current_frames()
    del frames[get_ident()]
    main = threading.main_thread().ident
    # A thread that is starting has no frame yet.
    return bool(threading._limbo) or not all(  # type: ignore[attr-defined]
        thread in running
        or _is_idle_worker(frame)
        or _is_xdists_receiver(frame)
        or (thread == main and _waits_for_a_loop(frame))
        for thread, frame in frames.items()
    )


def _is_idle_worker(frame: FrameType) -> bool:
    return (frame.f_globals.get("__name__"), frame.f_code.co_name) == ("concurrent.futures.thread", "_worker")


def _is_xdists_receiver(frame: FrameType) -> bool:
    """Each pytest-xdist worker has a thread that only waits to be told which tests come next."""
    place = (frame.f_globals.get("__name__"), frame.f_code.co_name)
    return place == ("execnet.gateway_base", "read") and "PYTEST_XDIST_WORKER" in os.environ


def _waits_for_a_loop(frame: FrameType | None) -> bool:
    """Whether the thread joins another or waits for a future's result, with no timeout."""
    while frame is not None:
        if sites.owners[frame.f_code.co_filename] != sites.PROBE:
            if frame.f_globals.get("__name__") not in ("threading", "concurrent.futures._base"):
                break
            if frame.f_code.co_name in ("join", "result", "_shutdown"):
                return frame.f_locals.get("timeout") is None
        frame = frame.f_back
    return False
