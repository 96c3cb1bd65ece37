"""Putting the `time` module and threads' timed waits on the run's clock."""

import math
import sys
import threading
import time
from _thread import get_ident
from contextlib import suppress
from typing import Any

from aiowhy_probe import clock as record_clock
from aiowhy_probe.timing import plan, survey, threads
from aiowhy_probe.timing.keeper import Waiter
from aiowhy_probe.timing.patches import Patches
from aiowhy_probe.timing.run import Run, Surroundings


def install_clocks(patches: Patches, around: Surroundings) -> None:
    read, peek = around.clock.read, around.clock.peek
    start = time.monotonic()
    replacements = {}
    for name in ("monotonic", "perf_counter", "time"):
        offset = 0.0 if name == "monotonic" else getattr(time, name)() - start
        replacements[name] = lambda offset=offset: read() + offset
        replacements[name + "_ns"] = lambda offset=offset: int((read() + offset) * 1e9)
    _replace_in_time(patches, replacements)
    stamp_offset = record_clock.now() - start
    patches.set(record_clock, "now", lambda: peek() + stamp_offset)


def install_waits(patches: Patches, around: Surroundings) -> None:
    stock_sleep, stock_wait = time.sleep, threading.Condition.wait

    def sleep(seconds: float, /) -> None:
        run = around.run
        if run is None or not _is_plain_wait(seconds) or (extra := _extra_wait(run, seconds)) is None:
            stock_sleep(seconds)
        else:
            run.stall(seconds + extra, run.thread_strands[get_ident()].id)

    def wait(self: Any, timeout: float | None = None) -> bool:
        run = around.run
        if run is None or timeout is None or not _is_plain_wait(timeout) or not self._is_owned():
            return stock_wait(self, timeout)
        extra = _extra_wait(run, timeout)
        if extra is None or run.plan.clock == plan.REAL:
            return stock_wait(self, timeout + (extra or 0))
        return _wait_for_notice(run, self, timeout + extra)

    _replace_in_time(patches, {"sleep": sleep})
    patches.replace(threading.Condition, "wait", wait)


def _replace_in_time(patches: Patches, hooks: dict[str, Any]) -> None:
    replacements = {}
    for name, hook in hooks.items():
        stock = getattr(time, name)
        hook.__name__ = hook.__qualname__ = name
        hook.__module__ = "time"
        # Like a builtin, a static method stays a plain function when a class holds it.
        replacements[stock] = _Builtin(hook)
        patches.set(time, name, replacements[stock])
    patches.rebind(replacements)


class _Builtin(staticmethod):  # type: ignore[type-arg]
    def __reduce__(self) -> str:
        """Pickled by name, so that it can be sent to a process pool."""
        return self.__name__


def _is_plain_wait(seconds: object) -> bool:
    return isinstance(seconds, int | float) and 0 < seconds < math.inf


def _extra_wait(run: Run, seconds: float) -> float | None:
    """By how much the plan lengthens this thread's wait, or None if the wait is none of the run's."""
    strand = run.thread_strands.get(get_ident())
    caller = sys._getframe(2)
    if strand is None or threads.is_debugger(caller):
        return None
    if run.surveying:
        run.note_deadline(run.clock.peek() + seconds)
    return run.delay_at(strand.key(plan.THREAD_WAIT), plan.THREAD_WAIT, survey.site_of_stack, caller)


def _wait_for_notice(run: Run, condition: Any, timeout: float) -> bool:
    """`Condition.wait`, with the keeper as the judge of its timeout."""
    queue = condition._waiters
    rank = run.thread_strands[get_ident()].id
    waiter = Waiter(run.clock.peek() + timeout, rank, lambda: waiter.lock not in queue)
    queue.append(waiter.lock)
    state = condition._release_save()
    try:
        run.keeper.wait(waiter)
    finally:
        condition._acquire_restore(state)
        notified = waiter.has_work()
        with suppress(ValueError):
            queue.remove(waiter.lock)
    return notified
