"""Decides when time moves, and which waiting thread or loop goes on next.

Everyone who waits on the clock waits here, and they take turns at looking around. While another thread runs,
time stands still for it. When all are parked, time jumps to the first deadline. In every other case, and
wherever that cannot be known, time passes at its real speed.
"""

import math
from _thread import allocate_lock, get_native_id
from collections.abc import Callable, Collection
from contextlib import suppress
from time import monotonic as real_monotonic
from time import sleep as real_sleep

from aiowhy_probe.timing import threads
from aiowhy_probe.timing.outside import Outside
from aiowhy_probe.timing.threads import Activity
from aiowhy_probe.timing.virtual_clock import VirtualClock

# Real seconds between looks: while threads settle, and at most.
_GLANCE = 0.00002
_LONGEST_PAUSE = 0.01
# A thread leaves the looking to a loop at first, since there usually is one.
_THREAD_PATIENCE = 0.002
# Time stands still for running threads until they have used this much CPU, or real time.
_SETTLE_CPU = 0.03
_SETTLE_REAL = 2.0
# A thread that waits for the GIL looks like one that waits for a timeout, but not for this long.
_WAITING_IS_SURE = 0.0005


class Waiter:
    """A thread that waits for a deadline, or until `is_over` says that it need not."""

    is_loop = False

    def __init__(self, deadline: float, rank: int, is_over: Callable[[], bool] = bool) -> None:
        self.deadline = deadline
        # Settles ties.
        self.rank = rank
        self.has_work = is_over
        self.woken = False
        self.lock = allocate_lock()
        self.lock.acquire()

    def block(self, seconds: float) -> None:
        self.lock.acquire(timeout=seconds)

    def wake(self) -> None:
        with suppress(RuntimeError):
            self.lock.release()

    def descriptors(self) -> Collection[int]:
        return ()


class Keeper:
    def __init__(
        self,
        clock: VirtualClock,
        outside: Outside,
        bystanders: set[int],
        on_standstill: Callable[[float], None],
    ) -> None:
        """`on_standstill` is told for how many real seconds nothing has been able to happen."""
        self._clock = clock
        self._outside = outside
        self._on_standstill = on_standstill
        self.bystanders = bystanders
        self.may_skip = True
        self.closed = False
        # The thread that was woken last. No loop runs until it is parked again.
        self.turn = 0
        # Whether the one who was woken last was alone in waiting, with every other thread parked.
        self.is_calm = False
        # The time when a waiter was last woken. Unlike the clock, it does not move while threads race.
        self.epoch = clock.peek()
        self.waiters: dict[int, Waiter] = {}
        self._looking = allocate_lock()
        self._settling: tuple[float, dict[int, float]] | None = None
        self._waiting_since = self._still_since = 0.0
        self._gave_up = False

    def wait(self, waiter: Waiter) -> None:
        thread = get_native_id()
        # A signal handler can wait in the middle of a wait.
        interrupted = self.waiters.get(thread)
        self.waiters[thread] = waiter
        try:
            if waiter.is_loop:
                self._wait_as_loop(waiter)
            else:
                self._wait_as_thread(waiter)
        finally:
            if interrupted is None:
                del self.waiters[thread]
            else:
                self.waiters[thread] = interrupted

    def _wait_as_loop(self, waiter: Waiter) -> None:
        while not (waiter.woken or self.closed):
            pause = self._advance(waiter)
            if pause > _GLANCE:
                waiter.block(pause)
            elif pause:
                real_sleep(pause)

    def _wait_as_thread(self, waiter: Waiter) -> None:
        pause = 0.0 if threads.is_alone() else _THREAD_PATIENCE
        while True:
            if pause:
                waiter.block(pause)
            if waiter.woken or waiter.has_work():
                return
            if self.closed:
                waiter.block(max(0.0, waiter.deadline - self._clock.peek()))
                return
            if any(other.is_loop for other in list(self.waiters.values())):
                pause = _LONGEST_PAUSE
            else:
                pause = self._advance(waiter)
                pause = pause and max(pause, _THREAD_PATIENCE / 4)

    def _advance(self, caller: Waiter) -> float:
        """Wake whoever is next, if that can be told yet. Returns how long the caller should pause."""
        if not self._looking.acquire(blocking=False):
            return _GLANCE
        try:
            waiting = dict(self.waiters)
            activity = self._look(waiting)
            if activity is None:
                return _GLANCE
            if activity is not Activity.PARKED and threads.is_debugger_waiting():
                self._clock.stand_still()
                return _LONGEST_PAUSE
            return self._decide(caller, waiting, activity)
        finally:
            self._looking.release()

    def _look(self, waiting: dict[int, Waiter]) -> Activity | None:
        """What the threads that are not waiting here do, or None while they are settling."""
        activity, cpu_times = threads.look(waiting, self.bystanders)
        if waiting != self.waiters or any(
            w.woken or (not w.is_loop and w.has_work()) for w in waiting.values()
        ):
            return None
        if self._clock.always_flows:
            return activity
        now = real_monotonic()
        if activity is Activity.RUNNING:
            self._waiting_since = 0.0
            return activity if self._has_given_up(now, cpu_times) else None
        if activity is Activity.WAITING:
            self._waiting_since = self._waiting_since or now
            if now - self._waiting_since < _WAITING_IS_SURE:
                return None
        else:
            self._waiting_since = 0.0
            self._gave_up = False
        self._settling = None
        return activity

    def _has_given_up(self, now: float, cpu_times: dict[int, float]) -> bool:
        if self._settling is None:
            self._settling = (now, cpu_times)
        since, before = self._settling
        used = sum(time - before.setdefault(thread, time) for thread, time in cpu_times.items())
        self._gave_up = self._gave_up or used > _SETTLE_CPU or now - since > _SETTLE_REAL
        return self._gave_up

    def _decide(self, caller: Waiter, waiting: dict[int, Waiter], activity: Activity) -> float:
        clock = self._clock
        now = clock.peek()
        for waiter in waiting.values():
            if waiter.is_loop and waiter.deadline > now and waiter.has_work():
                waiter.deadline = now
        # Of those who are due, threads go first, so that a loop finds what they have for it.
        thread, first = min(waiting.items(), key=lambda entry: _turn_order(entry[1], now))
        if first.deadline > now:
            if activity is not Activity.PARKED or self._awaits_outside(waiting):
                self._still_since = 0.0
                clock.flow()
                return min(first.deadline - now, _LONGEST_PAUSE if activity is Activity.PARKED else 0.001)
            if first.deadline == math.inf:
                self._still_since = self._still_since or real_monotonic()
                self._on_standstill(real_monotonic() - self._still_since)
                return _LONGEST_PAUSE
            if not self.may_skip:
                return min(first.deadline - now, _LONGEST_PAUSE)
            clock.stand_still()
            clock.skip_to(first.deadline)
        if activity is Activity.PARKED:
            clock.stand_still()
        else:
            clock.flow()
        self.is_calm = activity is Activity.PARKED and len(waiting) == 1
        self._wake(thread, first, caller)
        return 0.0 if first is caller else _GLANCE

    def _wake(self, thread: int, waiter: Waiter, caller: Waiter) -> None:
        self._still_since = 0.0
        self._clock.readings = 0
        self.epoch = self._clock.peek()
        self.turn = 0 if waiter.is_loop else thread
        waiter.woken = True
        if waiter is not caller:
            waiter.wake()

    def _awaits_outside(self, waiting: dict[int, Waiter]) -> bool:
        descriptors = [descriptor for waiter in waiting.values() for descriptor in waiter.descriptors()]
        return self._outside.is_pending(descriptors)


def _turn_order(waiter: Waiter, now: float) -> tuple[float, bool, float, int]:
    return max(waiter.deadline, now), waiter.is_loop, waiter.deadline, waiter.rank
