"""Whether the process's other threads are at work, waiting for the outside, or parked."""

import enum
import os
import sys
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from types import FrameType

from aiowhy_probe import ticker

_TASKS = "/proc/self/task"
_FUTEX = {"x86_64": b"202", "aarch64": b"98", "riscv64": b"98", "ppc64le": b"221", "s390x": b"238"}.get(
    os.uname().machine if sys.platform == "linux" else ""
)
_HAS_PROC = _FUTEX is not None and os.access("/proc/thread-self/syscall", os.R_OK)


class Activity(enum.IntEnum):
    PARKED = 0  # only another thread of this process can wake it
    WAITING = 1  # for I/O, or for a timeout on the real clock
    RUNNING = 2


def thread_ids() -> list[int]:
    if _HAS_PROC:
        return [int(name) for name in os.listdir(_TASKS)]
    return [thread.native_id for thread in threading.enumerate() if thread.native_id]


def is_alone() -> bool:
    """Whether the calling thread is the only one. Quick, so it may miss the recorder's thread and say no."""
    return os.stat(_TASKS).st_nlink == 3 if _HAS_PROC else threading.active_count() == 1


def look(known: Collection[int], bystanders: Collection[int]) -> tuple[Activity, dict[int, float]]:
    """The highest activity among threads that are not `known`, and the CPU time of each.

    `bystanders` are older than the run, and count only while they are running.
    """
    others = [thread for thread in thread_ids() if thread not in known and thread != ticker.native_id]
    if not _HAS_PROC:
        return _look_at_frames([thread for thread in others if thread not in bystanders]), {}
    before = _cpu_times(others)
    highest = Activity.PARKED
    for thread in others:
        activity = _activity(thread)
        if activity is Activity.RUNNING:
            return activity, before
        if thread not in bystanders:
            highest = max(highest, activity)
    # A thread that ran during the look may have woken one that had already been seen.
    return (highest if _cpu_times(others) == before else Activity.RUNNING), before


def _cpu_times(threads: list[int]) -> dict[int, float]:
    times = {}
    for thread in threads:
        with suppress(OSError):
            # The id of a thread's CPU clock, as Linux forms it.
            times[thread] = time.clock_gettime(~thread << 3 | 6)
    return times


def _activity(thread: int) -> Activity:
    try:
        call = _read(f"{_TASKS}/{thread}/syscall").split()
        if call[0] == _FUTEX and call[4] == b"0x0":
            # A thread that has been woken keeps showing its call until it gets a core.
            return Activity.PARKED if _state(thread) == b"S" else Activity.RUNNING
        return Activity.WAITING if len(call) > 3 and _state(thread) == b"S" else Activity.RUNNING
    except (OSError, IndexError):
        # It is ending, which may wake a thread that joins it.
        return Activity.RUNNING


def _state(thread: int) -> bytes:
    return _read(f"{_TASKS}/{thread}/stat").rpartition(b") ")[2][:1]


def _read(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return os.read(descriptor, 512)
    finally:
        os.close(descriptor)


def _look_at_frames(others: list[int]) -> Activity:
    """Without /proc, a thread is parked if it stays in one of the standard library's untimed waits."""
    idents = [thread.ident for thread in threading.enumerate() if thread.native_id in others]
    for pause in (0, 0.002) if idents else ():
        threading.Event().wait(pause)
        frames = sys._current_frames()
        if not all(_is_parked(frames.get(ident or 0)) for ident in idents):
            return Activity.WAITING
    return Activity.PARKED


def _is_parked(frame: FrameType | None) -> bool:
    if frame is None:
        return False
    where = (frame.f_globals.get("__name__"), frame.f_code.co_name)
    if where in (("threading", "wait"), ("threading", "join"), ("threading", "_wait_for_tstate_lock")):
        return frame.f_locals.get("timeout") in (None, -1)
    return where == ("concurrent.futures.thread", "_worker")


def has_debugger() -> bool:
    """Whether a debugger has been started. pytest imports pdb in any case."""
    return "pydevd" in sys.modules or ("bdb" in sys.modules and "_pytest" not in sys.modules)


def is_debugger_waiting() -> bool:
    """Whether some thread is stopped at a breakpoint."""
    if "bdb" not in sys.modules and "pydevd" not in sys.modules:
        return False
    for frame in sys._current_frames().values():
        outer: FrameType | None = frame
        while outer is not None:
            if outer.f_code.co_name in ("interaction", "do_wait_suspend") and is_debugger(outer):
                return True
            outer = outer.f_back
    return False


def is_debugger(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(("pdb", "pydevd", "_pydev", "debugpy"))
