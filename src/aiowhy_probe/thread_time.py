"""What a loop's thread did with its time: ran, or collected garbage."""

import gc
import sys
from _thread import get_ident
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from aiowhy_probe import clock

_KEPT_COLLECTIONS = 256

_starts: deque[float] = deque(maxlen=_KEPT_COLLECTIONS)
_stops: deque[float] = deque(maxlen=_KEPT_COLLECTIONS)


def cpu_clock() -> Callable[[], float]:
    """This thread's processor time, for any thread to read. Where there is no such clock, the process's."""
    if sys.platform == "linux":
        return partial(clock.real.clock_gettime, clock.real.pthread_getcpuclockid(get_ident()))
    return partial(clock.real.process_time)


def _stamping(times: deque[float]) -> property:
    return property(partial(next, map(times.append, iter(clock.real.perf_counter, None))))


class _Phases:
    start, stop = _stamping(_starts), _stamping(_stops)


# The collector calls this with "start" or "stop". It runs no Python code, where a signal handler's exception,
# such as KeyboardInterrupt, could be raised and then be swallowed by the collector.
_on_collection = partial(getattr, _Phases())


def time_collections() -> Callable[[], None]:
    """Returns the function that stops it."""

    def stop() -> None:
        with suppress(ValueError):
            gc.callbacks.remove(_on_collection)

    gc.callbacks.append(_on_collection)
    return stop


def take_collecting_seconds() -> float:
    """How long garbage collection has taken since the last call."""
    seconds = 0.0
    while _stops:
        stop = _stops.popleft()
        start = stop
        while _starts and _starts[0] <= stop:
            start = _starts.popleft()
        seconds += stop - start
    return seconds
