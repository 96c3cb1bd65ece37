"""Putting the `time` module and threads' timed waits on the run's clock."""

import math
import sys
import threading
import time
from _thread import get_ident
from contextlib import suppress
from typing import Any

from aiowhy_probe import after_import
from aiowhy_probe import clock as record_clock
from aiowhy_probe.hooks.patching import TESTED_PYTHON
from aiowhy_probe.timing import plan, survey, threads
from aiowhy_probe.timing.keeper import Waiter
from aiowhy_probe.timing.patches import Patches
from aiowhy_probe.timing.run import Run, Surroundings


def install(patches: Patches, around: Surroundings, moves_clocks: bool) -> None:
    hooks = {"sleep": _hook_waits(patches, around)}
    if moves_clocks:
        hooks |= _clocks(patches, around)
        patches.on_undo(after_import.call("datetime", lambda module: _hook_dates(patches, module.datetime)))
    _replace_in_time(patches, hooks)


def _clocks(patches: Patches, around: Surroundings) -> dict[str, Any]:
    read, peek = around.clock.read, around.clock.peek
    start = time.monotonic()
    hooks: dict[str, Any] = {}
    for name in ("monotonic", "perf_counter", "time"):
        offset = 0.0 if name == "monotonic" else getattr(time, name)() - start
        hooks[name] = lambda offset=offset: read() + offset
        hooks[name + "_ns"] = lambda offset=offset: int((read() + offset) * 1e9)
    now = hooks["time"]
    for name in ("localtime", "gmtime", "ctime"):
        hooks[name] = lambda at=None, stock=getattr(time, name): stock(now() if at is None else at)  # noqa: B008
    hooks["strftime"] = lambda form, at=None, stock=time.strftime: stock(form, at or time.localtime())
    stamp_offset = record_clock.now() - start
    patches.set(record_clock, "now", lambda: peek() + stamp_offset)
    return hooks


def _hook_dates(patches: Patches, datetime: Any) -> None:
    """`datetime` reads the system's clock in C."""

    def now(cls: Any, tz: Any = None) -> Any:
        return cls.fromtimestamp(time.time(), tz)

    def utcnow(cls: Any) -> Any:
        return cls(*time.gmtime(moment := time.time())[:6], int(moment % 1 * 1e6))

    if TESTED_PYTHON:
        patches.set_on_builtin(datetime, {"now": classmethod(now), "utcnow": classmethod(utcnow)})


def _hook_waits(patches: Patches, around: Surroundings) -> Any:
    """Returns what stands in for `time.sleep`."""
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

    patches.replace(threading.Condition, "wait", wait)
    return sleep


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
