"""Who held each lock and semaphore, when, and where they took it."""

from collections import defaultdict, deque
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from aiowhy.analysis.spans import group_time, run_starts
from aiowhy.model import NONE, Model
from aiowhy.model.table import Indexes, Table, Times, one_of, pick
from aiowhy_probe import format

_WAITED = format.LOCK_RELEASED + 100


@dataclass(frozen=True)
class Hold:
    # NONE when a plain callback took it.
    task: int
    # The step and the user's line that took it.
    step: int
    site: int
    start: float
    # Infinite if it was never released.
    end: float


class Holders:
    """Locks and semaphores are both called locks here, and are numbered from 0 across all processes."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._events = events = _numbered_events(model)
        self.count = int(events.lock.max(initial=NONE)) + 1

    @cached_property
    def awaited(self) -> Indexes:
        """For each step, the lock for which it paused, or NONE."""
        events = self._events
        rows = np.flatnonzero((events.action == _WAITED) & (events.step != NONE))
        awaited = np.full(len(self._model.steps), NONE, np.int32)
        awaited[events.step[rows]] = events.lock[rows]
        return awaited

    @cached_property
    def made_at(self) -> Indexes:
        """For each lock, the user's line that made it, or 0."""
        events = self._events
        rows = np.flatnonzero(events.action == format.LOCK_MADE)
        made_at = np.zeros(self.count, np.int32)
        made_at[events.lock[rows]] = events.site[rows]
        return made_at

    def at(self, lock: int, time: float = np.inf) -> list[Hold]:
        """The holds on a lock at a moment; by default, those that were never released."""
        holds = self.holds
        first, beyond = holds.lock.searchsorted(np.array([lock, lock + 1], holds.lock.dtype))
        first += holds.end[first:beyond].searchsorted(time)
        rows = first + np.flatnonzero(holds.start[first:beyond] <= time)
        columns = (holds.task, holds.step, holds.site, holds.start, holds.end)
        return [Hold(*row) for row in zip(*(column[rows].tolist() for column in columns), strict=True)]

    @cached_property
    def ends(self) -> np.ndarray:
        """Keys by which to search `holds`."""
        return group_time(self.holds.lock, self.holds.end)

    @cached_property
    def holds(self) -> Table:
        """`lock` and the fields of `Hold`, in order of lock and end.

        A waiter holds a lock from the moment that it is handed over, which is before the waiter runs.
        """
        takes, events = self._takes(), self._events
        releases = np.flatnonzero(events.action == format.LOCK_RELEASED)
        lock = np.append(takes.lock, events.lock[releases])
        task = np.append(takes.task, self._holder(events.step[releases]))
        time = np.append(takes.time, events.time[releases])
        end = _release_times(lock, task, time, len(takes))
        order = np.lexsort((end, takes.lock))
        columns = {name: takes.columns[name][order] for name in ("lock", "task", "step", "site", "start")}
        return Table({**columns, "end": end[order]})

    def _takes(self) -> Table:
        model, steps, events = self._model, self._model.steps, self._events
        rows = np.flatnonzero(events.action == format.LOCK_TAKEN)
        handed = self._handed_permits()
        paused = steps.previous[handed]
        step = np.append(events.step[rows], handed)
        lock = np.append(events.lock[rows], self.awaited[paused])
        time = np.append(events.time[rows], steps.start[handed])
        site = np.append(events.site[rows], steps.site[paused])
        # Only a step's first take of a lock is the one that it had waited for.
        waited = np.flatnonzero(pick(self.awaited, pick(steps.previous, step)) == lock)
        waited = waited[np.lexsort((time[waited], step[waited]))]
        waited = waited[run_starts(step[waited])]
        start = time.copy()
        start[waited] = steps.since[step[waited]]
        task = self._holder(step)
        stand_ins = np.flatnonzero((site == 0) & (task != pick(steps.task, step)))
        site[stand_ins] = model.tasks.site[steps.task[step[stand_ins]]]
        return Table({"lock": lock, "task": task, "step": step, "site": site, "time": time, "start": start})

    def _handed_permits(self) -> Indexes:
        """The steps that woke holding a semaphore. One that was cancelled passes its permit on."""
        steps = self._model.steps
        paused = np.flatnonzero((steps.state == format.SEMAPHORE) & (self.awaited != NONE))
        woken = steps.next[paused] if len(paused) else paused
        woken = woken[woken != NONE]
        woken = woken[~one_of(steps.source[woken], format.FUTURE_CANCELLED)]
        handed: Indexes = woken[~np.isin(woken, self._model.table("cancels").delivered)]
        return handed

    def _holder(self, step: Indexes) -> Indexes:
        """A task that only runs `acquire()`, as 3.11's `wait_for` makes, takes the lock for its parent."""
        model = self._model
        task = pick(model.steps.task, step)
        acquires = model.sites.flags(lambda site: site.is_asyncio and site.function.endswith(".acquire"))
        stand_in = acquires[pick(model.tasks.coroutine, task, 0)]
        task[stand_in] = model.tasks.parent[task[stand_in]]
        return task


def _numbered_events(model: Model) -> Table:
    """All that was done to locks, and each wait for one. A new lock may have the address of a dead one."""
    done, awaited = model.table("locks"), model.table("awaited_locks")
    address = np.append(done.lock, awaited.lock)
    process = np.append(done.process, awaited.process)
    time = np.append(done.time, pick(model.steps.end, awaited.step, 0))
    action = np.append(done.action, np.full(len(awaited), _WAITED))
    order = np.lexsort((time, address, process))
    is_new = run_starts(address[order], process[order]) | (action[order] == format.LOCK_MADE)
    return Table(
        {
            "lock": np.cumsum(is_new, dtype=np.int32) - 1,
            "step": np.append(done.step, awaited.step)[order],
            "site": np.append(done.site, np.zeros(len(awaited), np.int32))[order],
            "time": time[order],
            "action": action[order],
        }
    )


def _release_times(lock: Indexes, task: Indexes, time: Times, takes: int) -> Times:
    """When each take was released. The first `takes` rows are the takes, and the others are releases."""
    end = np.full(takes, np.inf)
    order = np.lexsort((time, task, lock))
    is_take = order < takes
    # Nearly always, a task releases what it has just taken.
    paired = ~is_take & np.roll(is_take, 1) & ~run_starts(lock[order], task[order])
    end[order[np.flatnonzero(paired) - 1]] = time[order[paired]]
    rows = np.flatnonzero(np.isin(lock, lock[order[~is_take & ~paired]]))
    rows = rows[np.argsort(time[rows], kind="stable")]
    end[rows[rows < takes]] = np.inf
    for take, release in _pair_in_turn(rows.tolist(), lock[rows].tolist(), task[rows].tolist(), takes):
        end[take] = time[release]
    return end


def _pair_in_turn(rows: list[int], locks: list[int], tasks: list[int], takes: int) -> list[tuple[int, int]]:
    """A release ends the task's own latest hold, or else the lock's oldest."""
    own: defaultdict[tuple[int, int], list[int]] = defaultdict(list)
    anyones: defaultdict[int, deque[int]] = defaultdict(deque)
    ended: dict[int, int] = {}
    for row, lock, task in zip(rows, locks, tasks, strict=True):
        mine, oldest = own[lock, task], anyones[lock]
        if row < takes:
            mine.append(row)
            oldest.append(row)
            continue
        while mine and mine[-1] in ended:
            mine.pop()
        while oldest and oldest[0] in ended:
            oldest.popleft()
        if oldest:
            ended[mine.pop() if mine else oldest.popleft()] = row
    return list(ended.items())
