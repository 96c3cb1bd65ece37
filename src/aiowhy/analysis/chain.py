"""Where one task's time went, followed through the tasks that it awaited and the holders of its locks.

At every moment the chain rests on one task. It is worked out a level at a time, for all spans at once.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from aiowhy.analysis.blame import Blame
from aiowhy.analysis.holders import Holders
from aiowhy.analysis.spans import distinct, expand, group_time, run_starts, sums
from aiowhy.analysis.time_split import TimeSplit, Wait
from aiowhy.model import NONE, Model
from aiowhy.model.kinds import End, Kind
from aiowhy.model.table import Indexes, Table, Times, one_of, pick, positions
from aiowhy_probe import format

_DEEPEST = 100
# A poll that follows a step this closely did not sleep.
_AT_ONCE = 0.001

# For each stretch of a wait: which wait, the task that it depended on, from when to when, and `taken_at`.
_Others = tuple[Indexes, Indexes, Times, Times, Indexes]


class Doing(Kind):
    WAITING = 0
    # Waiting for a socket, while other code kept the loop from looking at it. When data came is not known.
    UNPOLLED = 1
    DELAYED = 2
    RUNNING = 3


@dataclass
class Part:
    doing: Doing
    wait: Wait
    # The line that waited, that had the loop, or that ran. 0 for a delay is the loop's own work.
    site: int
    seconds: float = 0.0
    times: int = 0


@dataclass
class Link:
    """Tasks of one function, for as long as the link above waited for them."""

    # The kind of wait, the line that waited, and for a lock the line at which these tasks took it.
    wait: Wait = Wait.UNKNOWN
    site: int = 0
    taken_at: int = 0
    group: int = NONE
    is_semaphore: bool = False
    seconds: float = 0.0
    tasks: set[int] = field(default_factory=set)
    parts: dict[tuple[Doing, Wait, int], Part] = field(default_factory=dict)
    links: dict[tuple[Wait, int, int, int], Link] = field(default_factory=dict)


class Chains:
    def __init__(self, model: Model, split: TimeSplit, blame: Blame) -> None:
        self._model, self._split, self._blame = model, split, blame

    def of(self, task: int) -> Link:
        top = Link(group=int(self._model.tasks.groups[1][task]), seconds=float(self._split.life[task]))
        top.tasks.add(task)
        links = [top]
        # `trail` holds the tasks that lead to each span, its own last, so that a deadlock is gone round once.
        whole = {"link": [0], "start": [-np.inf], "end": [np.inf], "trail": [[task]]}
        spans = Table({name: np.array(column) for name, column in whole.items()})
        while len(spans):
            spans = self._descend(links, spans)
        return top

    def _descend(self, links: list[Link], spans: Table) -> Table:
        """Account for these spans of the tasks' lives, and give the spans in which they waited for others."""
        turns = self._split.turns
        span, row = self._turns_in(spans.trail[:, -1], spans.start, spans.end)
        link, loop, first, last = spans.link[span], turns.loop[row], spans.start[span], spans.end[span]
        paused, ready, start, end = (
            np.clip(turns.columns[name][row], first, last) for name in ("paused", "ready", "start", "end")
        )
        self._add_code(links, Doing.RUNNING, link, loop, start, end)
        unblamed = start - ready - self._add_code(links, Doing.DELAYED, link, loop, ready, start)
        _add_parts(links, Doing.DELAYED, link, np.zeros(len(link), np.intp), unblamed)

        due = np.clip(self._split.due[row], first, last)
        _add_parts(links, Doing.WAITING, link, np.zeros(len(link), np.intp), ready - due, Wait.STOPPED_LOOP)

        waits = np.flatnonzero(due > paused)
        span, row, link, loop = span[waits], row[waits], link[waits], loop[waits]
        paused, ready = paused[waits], due[waits]
        site = pick(self._model.steps.site, turns.after[row], 0)
        others = self._others(row, paused, ready)
        trail = spans.trail[span[others.wait]]
        followed = ~(trail == others.task[:, None]).any(axis=1) & (trail.shape[1] < _DEEPEST)
        others = _rows(others, np.flatnonzero(followed))
        left = ready - paused - sums(others.wait, others.end - others.start, len(row))
        left -= self._add_code(links, Doing.UNPOLLED, link, loop, self._last_poll(row, paused, ready), ready)
        _add_parts(links, Doing.WAITING, link, site, left, turns.wait[row])
        below = self._add_links(links, others, link[others.wait], site[others.wait])
        trail = np.column_stack([trail[followed], others.task])
        return Table({"link": below, "start": others.start, "end": others.end, "trail": trail})

    @cached_property
    def _by_task(self) -> tuple[Indexes, Indexes]:
        """The turns by task and time, and keys to search them by."""
        steps, turns = self._model.steps, self._split.turns
        last = np.arange(len(steps), len(turns))
        order = np.insert(
            steps.by_task.order, steps.by_task.keys.searchsorted(turns.task[last], "right"), last
        )
        return order, np.append(steps.task, turns.task[last])[order].astype(np.int64) * (
            len(turns) + 1
        ) + order

    def _turns_in(self, task: Indexes, start: Times, end: Times) -> tuple[Indexes, Indexes]:
        """The turns of each task that may overlap its span: the span, and the row."""
        (order, keys), starts = self._by_task, self._model.steps.start
        size = len(self._split.turns) + 1
        base = task.astype(np.int64) * size
        first = np.maximum(keys.searchsorted(base + starts.searchsorted(start)) - 1, keys.searchsorted(base))
        beyond = np.minimum(
            keys.searchsorted(base + starts.searchsorted(end)) + 1, keys.searchsorted(base + size)
        )
        span, found = expand(first, beyond)
        return span, order[found]

    def _add_code(
        self, links: list[Link], doing: Doing, link: Indexes, loop: Indexes, start: Times, end: Times
    ) -> Times:
        """Add the lines that had the loop in these spans, and say how much of each span they fill."""
        spans = np.flatnonzero(end > start)
        span, piece, seconds = self._blame.during(loop[spans], start[spans], end[spans])
        _add_parts(links, doing, link[spans][span], self._blame.pieces.site[piece], seconds)
        return sums(spans[span], seconds, len(link))

    def _last_poll(self, row: Indexes, paused: Times, ready: Times) -> Times:
        """For waits that I/O ended, the earliest time of the poll before. For the others, `ready`."""
        model, steps, pieces = self._model, self._model.steps, self._blame.pieces
        root = pick(model.causes.root, np.where(row < len(steps), row, NONE))
        waits = np.flatnonzero(pick(steps.source, root, format.QUEUED) == format.IO)
        loop, polled = steps.loop[root[waits]], steps.since[root[waits]]
        before = self._blame.piece_after(loop, polled) - 1
        busy = (pick(pieces.loop, before) == loop) & (polled - pick(pieces.end, before, 0) < _AT_ONCE)
        last_poll = ready.copy()
        # The step before this poll was queued before the one that preceded it.
        last_poll[waits[busy]] = steps.since[pieces.step[before[busy]]]
        return np.clip(last_poll, paused, ready)

    def _others(self, row: Indexes, paused: Times, ready: Times) -> Table:
        """The `task` that each `wait` depended on from `start` to `end`, its `kind`, and `taken_at`."""
        kind = self._split.turns.wait[row]
        parts = [list(self._whole_waits(row[:0], paused[:0], ready[:0]))]
        for waits, follow in (
            ((Wait.TASK,), self._awaited_until_done),
            ((Wait.EVENT, Wait.FUTURE), self._signalling_child),
            ((Wait.LOCK,), self._held),
            ((Wait.POOL,), self._pooled),
        ):
            if len(chosen := np.flatnonzero(one_of(kind, *waits))):
                wait, *rest = follow(row[chosen], paused[chosen], ready[chosen])
                parts.append([chosen[wait], *rest])
        columns = map(np.concatenate, zip(*parts, strict=True))
        others = Table(dict(zip(("wait", "task", "start", "end", "taken_at"), columns, strict=True)))
        others.columns["kind"] = kind[others.wait]
        others.columns["state"] = pick(self._model.steps.state, self._split.turns.after[row[others.wait]], 0)
        return _rows(others, np.flatnonzero((others.task != NONE) & (others.end > others.start)))

    def _awaited_until_done(self, row: Indexes, paused: Times, ready: Times) -> _Others:
        return self._whole_waits(self._awaited(row), paused, ready)

    def _signalling_child(self, row: Indexes, paused: Times, ready: Times) -> _Others:
        """A task that hands its work to a child and waits for a sign from it, as middleware does."""
        model = self._model
        cause = pick(model.causes.step, np.where(row < len(model.steps), row, NONE))
        waker = pick(model.steps.task, cause)
        is_child = pick(model.tasks.parent, waker) == self._split.turns.task[row]
        return self._whole_waits(np.where(is_child, waker, NONE), paused, ready)

    def _whole_waits(self, task: Indexes, paused: Times, ready: Times) -> _Others:
        born = pick(self._model.tasks.time, task, np.inf)
        return np.arange(len(task)), task, np.maximum(paused, born), ready, np.zeros_like(task)

    def _awaited(self, row: Indexes) -> Indexes:
        """The task whose end ended each wait. Failing that, the awaited task that lived longest."""
        model, steps = self._model, self._model.steps
        root = pick(model.causes.root, np.where(row < len(steps), row, NONE))
        waker = np.where(pick(steps.source, root, 0) <= format.FUTURE_DONE, pick(steps.queued_by, root), NONE)
        ended = one_of(pick(steps.state, waker, 0), format.RETURNED, format.RAISED, format.CANCELLED)
        task = np.where(ended, pick(steps.task, waker), NONE)
        if len(rest := np.flatnonzero(~ended)):
            task[rest] = self._longest_lived(self._split.turns.after[row[rest]])
        return task

    def _longest_lived(self, paused: Indexes) -> Indexes:
        tasks, awaited = self._model.tasks, self._model.table("awaited_tasks")
        runs = np.flatnonzero(np.isin(awaited.step, paused) & (awaited.task != NONE) & (awaited.step != NONE))
        run, task = expand(
            awaited.task[runs], np.minimum(awaited.task[runs] + awaited.count[runs], len(tasks))
        )
        step = awaited.step[runs[run]]
        order = np.lexsort((-tasks.last_step[task], tasks.end[task] != End.PENDING, step))
        order = order[run_starts(step[order])]
        return pick(task[order], positions(step[order], paused))

    @cached_property
    def _holders(self) -> Holders:
        return Holders(self._model)

    def _held(self, row: Indexes, paused: Times, ready: Times) -> _Others:
        lock = pick(self._holders.awaited, self._split.turns.after[row])
        return _cut_at_releases(self._holders.holds, self._holders.ends, lock, paused, ready)

    def _pooled(self, row: Indexes, paused: Times, ready: Times) -> _Others:
        return _cut_at_releases(*self._pool_jobs, self._split.turns.loop[row], paused, ready)

    @cached_property
    def _pool_jobs(self) -> tuple[Table, np.ndarray]:
        """Jobs in anyio's pool, as holds on one lock for each loop. asyncio.to_thread() has another pool."""
        turns, steps = self._split.turns, self._model.steps
        rows = np.flatnonzero(turns.wait == Wait.THREAD)
        rows = rows[steps.state[turns.after[rows]] != format.EXECUTOR]
        rows = rows[np.lexsort((turns.ready[rows], turns.loop[rows]))]
        columns = {"lock": turns.loop, "task": turns.task, "start": turns.paused, "end": turns.ready}
        jobs = _rows(Table(columns), rows)
        jobs.columns["site"] = steps.site[turns.after[rows]]
        return jobs, group_time(jobs.lock, jobs.end)

    def _add_links(self, links: list[Link], others: Table, above: Indexes, site: Indexes) -> Indexes:
        """Hang these tasks under the links that waited for them, and give each one's place in `links`."""
        group = self._model.tasks.groups[1][others.task]
        columns = (above, others.kind, site, others.taken_at, group)
        order = np.lexsort(columns)
        firsts = np.flatnonzero(run_starts(*(column[order] for column in columns)))
        places = np.empty(len(order), np.intp)
        for rows in np.split(order, firsts)[1:]:
            index, kind, waited_at, taken_at, function = (int(column[rows[0]]) for column in columns)
            key, parent = (Wait(kind), waited_at, taken_at, function), links[index]
            if key == (parent.wait, parent.site, parent.taken_at, parent.group):
                # A function that awaits itself stays one link, however deep it goes.
                link = parent
            else:
                link = parent.links.setdefault(
                    key, Link(*key, others.state.item(rows[0]) == format.SEMAPHORE)
                )
                link.seconds += float((others.end[rows] - others.start[rows]).sum())
            link.tasks.update(others.task[rows].tolist())
            places[rows] = len(links)
            links.append(link)
        return places


def _cut_at_releases(holds: Table, ends: np.ndarray, lock: Indexes, paused: Times, ready: Times) -> _Others:
    """Waits for locks, cut at every release. Each cut goes to the holder that was next to release."""
    first, last = (ends.searchsorted(group_time(lock, time), "right") for time in (paused, ready))
    wait, hold = expand(first, np.minimum(last + 1, len(holds)))
    own = holds.lock[hold] == lock[wait]
    wait, hold = wait[own], hold[own]
    end = np.minimum(holds.end[hold], ready[wait])
    start = np.maximum(np.where(run_starts(wait), paused[wait], np.roll(end, 1)), holds.start[hold])
    return wait, holds.task[hold], start, end, holds.site[hold]


def _rows(table: Table, rows: Indexes) -> Table:
    return Table({name: column[rows] for name, column in table.columns.items()})


def _add_parts(
    links: list[Link], doing: Doing, link: Indexes, site: Indexes, seconds: Times, wait: np.ndarray | int = 0
) -> None:
    size = int(site.max(initial=0)) + 1
    first = int(link.min(initial=len(links)))
    keys, places = distinct(((link - first) * size + site) * len(Wait) + wait)
    totals, counts = sums(places, seconds, len(keys)), sums(places, seconds > 0, len(keys))
    for key, total, count in zip(keys.tolist(), totals.tolist(), counts.tolist(), strict=True):
        if total > 0:
            place, kind = divmod(key, len(Wait))
            name = (doing, Wait(kind), place % size)
            part = links[first + place // size].parts.setdefault(name, Part(*name))
            part.seconds += total
            part.times += int(count)
