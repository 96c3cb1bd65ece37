"""Stands between one loop and its selector: it waits on the run's clock, and can hold deliveries back."""

import math
import os
from collections.abc import Callable, Collection
from time import sleep as real_sleep
from typing import TYPE_CHECKING, Any

from aiowhy_probe.timing import plan, survey
from aiowhy_probe.timing.keeper import Waiter
from aiowhy_probe.timing.strands import Strand

if TYPE_CHECKING:
    from aiowhy_probe.timing.run import Run

Events = list[tuple[Any, int]]

# A real poll counts in whole milliseconds and returns a little late, so timers that are close fire together.
_WAKE_LATENCY = 2**-14
# On the real clock, how long a loop waits for nothing in particular before we ask whether it ever can go on.
_REAL_PATIENCE = 0.05


def wake_time(now: float, timeout: float) -> float:
    return now + math.ceil(timeout * 1000) / 1000 + _WAKE_LATENCY


class Poller(Waiter):
    is_loop = True

    def __init__(self, run: "Run", loop: Any, rank: int) -> None:
        self.deadline = 0.0
        self.rank = rank
        self.woken = False
        self.has_work = self._has_work
        self._run = run
        self._loop = loop
        self._select: Callable[[Any, float | None], Events]
        self._blocked = False
        self._strands: dict[int, Strand] = {}
        self._strands_by_inode: dict[int, Strand] = {}
        # When each held descriptor is let through.
        self._held: dict[int, float] = {}
        if loop in run.surroundings.open_loops and not loop.is_closed():
            for descriptor in sorted(self.descriptors()):
                self.watch(descriptor, run.root, "older descriptor")

    def watch(self, descriptor: int, strand: Strand, label: str = "descriptor") -> None:
        """Name a socket or pipe by the order in which it came to the loop: its number varies between runs."""
        try:
            status = os.fstat(descriptor)
        except (OSError, OverflowError, TypeError):
            return
        known = self._strands_by_inode.get(status.st_ino) if status.st_size == 0 else None
        if known is None:
            known = self._strands_by_inode[status.st_ino] = strand.branch(label)
            self._run.note_origin(known)
        if self._strands.get(descriptor) is not known:
            self._strands[descriptor] = known
            self._held.pop(descriptor, None)

    def poll(self, select: Callable[[Any, float | None], Events], timeout: float | None) -> Events:
        run, loop = self._run, self._loop
        self._select = select
        now = run.clock.peek()
        timers = loop._scheduled
        if timeout is None or (timeout and timers and timers[0].when() == math.inf):
            due = math.inf
        elif timeout and run.is_virtual:
            due = wake_time(now, timeout)
        else:
            due = now + timeout
        if due > now:
            run.idle_at = run.polls
        if late := run.before_poll():
            run.stall(late)
        while True:
            events = self._wait(min([due, *self._held.values()]))
            if not events and timeout != 0 and loop._ready:
                # Only a recording can tell whether that was a `call_soon` from another thread.
                run.signals.add("queued without a wake-up")
            events = self._let_through(events) if events or self._held else events
            if events or run.clock.peek() >= due or run.keeper.closed or self._may_be_signalled():
                return events

    def _wait(self, deadline: float) -> Events:
        run = self._run
        left = deadline - run.clock.peek()
        if run.plan.clock == plan.REAL and not self._held:
            events = self._poll_now(None if deadline == math.inf and not run.plan.ends_deadlocks else left)
            if events or deadline < math.inf:
                return events
        elif left <= 0 and not run.has_threads():
            run.clock.stand_still()
            return self._poll_now(0)
        self.deadline, self.woken = deadline, False
        run.keeper.wait(self)
        if run.is_virtual and len(run.thread_strands) > 1:
            run.forget_idle_threads()
        return self._poll_now(0)

    def _poll_now(self, timeout: float | None) -> Events:
        return self._select(self._loop._selector, _REAL_PATIENCE if timeout == math.inf else timeout)

    def _let_through(self, events: Events) -> Events:
        run = self._run
        now = run.clock.peek()
        released = {descriptor for descriptor, until in self._held.items() if until <= now}
        for descriptor in released:
            del self._held[descriptor]
        for key, _ in events:
            strand = self._strands.get(key.fd)
            if strand is not None and key.fd not in released and key.fd not in self._held:
                if survey.is_child_watcher(key):
                    delay = run.delay_at(strand.key(plan.CHILD_EXIT), plan.CHILD_EXIT, run.origin_of, strand)
                else:
                    delay = run.delay_at(strand.key(plan.DATA), plan.DATA, survey.site_of_descriptor, key)
                if delay:
                    self._held[key.fd] = now + delay
        return [event for event in events if event[0].fd not in self._held]

    def _has_work(self) -> bool:
        """The ready queue does not count: a real loop sleeps through a `call_soon` from another thread."""
        return any(key.fd not in self._held for key, _ in self._poll_now(0)) or self._may_be_signalled()

    def _may_be_signalled(self) -> bool:
        """Unlike the loop that stands in for it, uvloop wakes for what a `signal.signal` handler has done."""
        return self._run.surroundings.replaced_uvloop and bool(self._loop._ready or self._loop._stopping)

    def block(self, seconds: float) -> None:
        if self._held:
            # The selector would return at once.
            real_sleep(min(seconds, 0.001))
            return
        self._blocked = True
        try:
            if not self.woken:
                self._poll_now(seconds)
        finally:
            self._blocked = False

    def wake(self) -> None:
        if self._blocked:
            self._loop._write_to_self()

    def descriptors(self) -> Collection[int]:
        selector = self._loop._selector
        # A proactor keeps its operations in a cache instead. One of them reads the loop's own socket.
        if not hasattr(selector, "get_map"):
            return list(selector._cache)[1:]
        own = self._loop._ssock.fileno()
        return [descriptor for descriptor in list(selector.get_map()) if descriptor != own]
