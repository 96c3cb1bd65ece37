"""The probe's one background thread. `threading` does not know of it, so the program cannot find it."""

import signal
import sys
from _thread import LockType, _local, allocate_lock, get_native_id, start_new_thread
from collections.abc import Callable
from os.path import exists
from typing import ParamSpec, TypeVar

from aiowhy_probe import clock

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

PERIOD = 0.01
# How long a loop leaves the thread alone after waiting for it in vain, as when a write is slow.
_PATIENCE = 0.04
# A look between two steps sees no line. Where steps are slow, Python forces a switch within this many.
_FREE_PASSES = 6

native_id = 0
# When a loop should next call `let_through`, by `clock.now`.
next_check = 0.0

# The locks whose release tells the thread to end, and shows that it has. Each thread has its own, since
# any loop can start the next one while somebody still waits for the last.
_thread: tuple[LockType, LockType] | None = None
_only_one = allocate_lock()
_ticked = allocate_lock()
# When the next tick is due, by the real clock.
_due = 0.0
_passes = 0
# In this thread alone: `look`, and when it last did.
_own = _local()


def start(look: Callable[[], None], work: Callable[[], None]) -> None:
    """Each tick calls both."""
    global _thread, _due, next_check
    if not _only_one.acquire(blocking=False):
        return
    _due = next_check = 0.0
    stop, ended = allocate_lock(), allocate_lock()
    stop.acquire()
    ended.acquire()
    _thread = stop, ended
    try:
        start_new_thread(_run, (look, work, stop, ended))
    except RuntimeError:
        # The interpreter is shutting down, or no thread is to be had. Exit still writes what was recorded.
        _thread = None
        _only_one.release()
        ended.release()


def _run(look: Callable[[], None], work: Callable[[], None], stop: LockType, ended: LockType) -> None:
    global native_id, _due, next_check, _passes
    native_id, _own.look = get_native_id(), look
    if sys.platform != "win32":
        # A signal delivered to this thread would not interrupt the program's own.
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        # A call that keeps the GIL is only seen by a look straight after it. So look first, and never sleep
        # on top of a long wait.
        wait = 0.0
        while not stop.acquire(timeout=wait):
            began = _own.looked = clock.real.perf_counter()
            look()
            work()
            wait = max(began + PERIOD - clock.real.perf_counter(), 0.0)
            _due, next_check, _passes = began + PERIOD, clock.now() + wait, 0
            if _ticked.locked():
                _ticked.release()
    finally:
        _only_one.release()
        ended.release()


def looking_first(call: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For a call that gives up the GIL. A step that kept it since the last such call may be about to end."""

    def look_and_call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        now = clock.real.perf_counter()
        if now - getattr(_own, "looked", now) > PERIOD:
            _own.looked = now
            _own.look()
        return call(*args, **kwargs)

    return look_and_call


def let_through() -> None:
    """Between two steps, wait briefly for a tick that is due.

    A busy loop gives the GIL up at each poll, and takes it back before another thread has woken. Python then
    sees no reason to force a switch. The other thread can starve for many seconds, and waking it in vain
    at each poll costs more than all the recording.
    """
    global next_check, _passes
    if _passes < _FREE_PASSES:
        _passes += 1
        return
    _passes, next_check = 0, clock.now() + _PATIENCE
    if _thread is not None and clock.real.perf_counter() >= _due:
        _ticked.acquire(blocking=False)
        _ticked.acquire(timeout=PERIOD)


def stop() -> bool:
    """End the thread, and say whether it was running."""
    global _thread
    locks, _thread = _thread, None
    if locks is None:
        return False
    stopping, ended = locks
    stopping.release()
    if get_native_id() != native_id:
        ended.acquire()
    return True


def forget() -> None:
    """In a forked child. Another thread's loop can have started ours again just before the fork."""
    global _thread, _only_one, _ticked
    _thread, _only_one, _ticked = None, allocate_lock(), allocate_lock()


def stop_for_fork() -> bool:
    """Python warns of a fork while the system still counts a second thread, so wait until it is gone."""
    if not stop():
        return False
    for _ in range(100):
        clock.real.sleep(0.0002)
        if not exists(f"/proc/self/task/{native_id}"):
            break
    return True
