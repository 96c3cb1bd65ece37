"""Noticing that a program may hang: nothing is left to wake its loops, or some wait does not move."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from itertools import repeat
from operator import call
from typing import Any

import aiowhy_probe
from aiowhy_probe import journal
from aiowhy_probe.hooks import pauses, wakers, watches
from aiowhy_probe.hooks.task_types import TASK_TYPES

_LOOK_PERIOD = 0.1
# A loop that has used more processor time than this between two looks was not idle.
_IDLE_CPU_SECONDS = 0.002
_SCAN_PERIOD = 0.5
_SCAN_SECONDS_PER_TASK = 0.001
_ACQUIRING = (asyncio.Lock.acquire.__code__, asyncio.Semaphore.acquire.__code__)

# Also hears of every alert, in the probe's thread.
on_alert: Callable[[], None] | None = None

_next_look = _next_scan = 0.0
# While nothing can wake the loops: each one's processor time at the last look.
_stranded: dict[int, float] = {}
_noted = False
# Waits, as a task's serial number and a future's id: those of the last scan, and those older than it.
_waits: set[tuple[int, int]] = set()
_judged: set[tuple[int, int]] = set()


def look(time: float) -> None:
    global _next_look, _next_scan
    if time < _next_look:
        return
    _next_look = time + _LOOK_PERIOD
    _look_for_stranded_loops(time)
    if time >= _next_scan and (on_alert or aiowhy_probe.ALERT in aiowhy_probe._settings):
        _next_scan = time + _SCAN_PERIOD + len(watches.by_id) * _SCAN_SECONDS_PER_TASK
        if _has_new_standstill():
            # Shows the reader that the wait has lasted, though an idle program writes nothing else.
            journal.note("standstill")
            _alert()


def _look_for_stranded_loops(time: float) -> None:
    """One look can catch a wake-up on its way, so it takes two with no work between them."""
    global _stranded, _noted
    loops = list(wakers.running.values())
    if not (
        loops
        and all(loop.has_nothing_to_wait_for() for loop in loops)
        and not wakers.has_other_threads()
        and not wakers.handles_signals()
    ):
        _stranded, _noted = {}, False
        return
    used = {loop.lane.id: loop.cpu_seconds for loop in loops}
    before, _stranded = _stranded, used
    if used.keys() != before.keys() or any(used[loop] - before[loop] > _IDLE_CPU_SECONDS for loop in used):
        _noted = False
    elif not _noted:
        _noted = True
        note_stranded(time)
        _alert()


def note_stranded(time: float) -> None:
    for loop in list(wakers.running.values()):
        journal.tables["stranded"].put(time, loop.lane.id)


def _has_new_standstill() -> bool:
    """Whether a wait that could be part of a cycle has lasted since the previous scan."""
    global _waits, _judged
    alive = list(watches.by_id.values())
    # No Python code runs in between, so this thread never holds the last reference to a task.
    futures = list(map(id, map(getattr, map(call, alive), repeat("_fut_waiter"), repeat(None))))
    waits = {(watch.serial, future): watch for watch, future in zip(alive, futures, strict=True)}
    lasting = waits.keys() & _waits
    fresh = lasting - _judged
    _waits, _judged = set(waits), lasting
    lasting_futures = {future for _, future in lasting}
    return any(_may_close_a_cycle(waits[wait], lasting_futures) for wait in fresh)


def _may_close_a_cycle(watch: Any, lasting_futures: set[int]) -> bool:
    """Each cycle has a lock whose first waiter is stuck, or else a task that waits for an older one."""
    task = watch()
    future = None if task is None else task._fut_waiter
    if future is None:
        return False
    for awaited in getattr(future, "_children", [future]):
        other = watches.by_id.get(id(awaited)) if isinstance(awaited, TASK_TYPES) else None
        if other is not None and other.serial <= watch.serial:
            return True
    for link in pauses.await_chain(task.get_coro())[-1:]:
        frame = pauses.frame_of(link)
        if frame is not None and frame.f_code in _ACQUIRING:
            with suppress(KeyError, IndexError):
                return id(frame.f_locals["self"]._waiters[0]) in lasting_futures
    return False


def _alert() -> None:
    """Tell `aiowhy run` that the trace is worth reading."""
    if on_alert is not None:
        on_alert()
    path = aiowhy_probe._settings.get(aiowhy_probe.ALERT)
    if path:
        with suppress(OSError):
            descriptor = os.open(path, os.O_WRONLY | os.O_APPEND)
            try:
                os.write(descriptor, b".")
            finally:
                os.close(descriptor)
