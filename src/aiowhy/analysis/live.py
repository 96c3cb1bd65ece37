"""The last few seconds of a run, and what its tasks are waiting for at the end of them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from aiowhy.analysis import words
from aiowhy.analysis.blame import Blame
from aiowhy.analysis.delays import Culprit, Delays
from aiowhy.analysis.holders import Holders
from aiowhy.analysis.slowness import Spread, spread_of
from aiowhy.analysis.spans import run_starts, sums
from aiowhy.analysis.time_split import TimeSplit, Wait
from aiowhy.model import NONE, Model
from aiowhy.model.kinds import End
from aiowhy.model.table import Flags, pick
from aiowhy_probe import format

_MOST_WAITS = 50
_LIKE_EVENTS = {format.CONDITION: "condition", format.BARRIER: "barrier"}


@dataclass(frozen=True)
class LoopLoad:
    name: str
    # The share of the window in which it had something to run.
    load: float
    # How long steps stood ready before they ran.
    lag: Spread
    steps_per_second: float
    tasks: int


@dataclass(frozen=True)
class Activity:
    """The tasks of one function. Times are summed over them, within the window."""

    name: str
    is_users: bool
    alive: int
    ended: int
    running: float
    delayed: float
    waiting: float


@dataclass(frozen=True)
class Waiters:
    """Tasks of one function on one loop that stand at one line for one thing."""

    name: str
    is_users: bool
    count: int
    where: str
    what: str
    # Of the one that has stood there longest.
    seconds: float
    # None unless they wait for a lock. Empty if the record does not reach back to who took it.
    holders: str | None = None


@dataclass(frozen=True)
class Moment:
    window: float
    loops: list[LoopLoad]
    activities: list[Activity]
    waiters: list[Waiters]
    culprits: list[Culprit]


def moment_of(model: Model, window: float, until: Sequence[float]) -> Moment:
    """`until` is the time to which each process's record holds."""
    now = max(until, default=0.0)
    since = max(now - window, 0.0)
    split = TimeSplit(model, since, until)
    blame = Blame(model)
    current = split.loop_ends >= since
    alive = (model.tasks.end == End.PENDING) & ~model.tasks.internal & pick(current, model.tasks.loop, False)
    return Moment(
        window=now - since,
        loops=[_load(model, split, alive, int(loop), since, now) for loop in np.flatnonzero(current)],
        activities=_activities(model, split, alive),
        waiters=_Standing(model, split, blame).waiters(alive),
        culprits=Delays(model, split, blame).culprits(since),
    )


def _load(model: Model, split: TimeSplit, alive: Flags, loop: int, since: float, now: float) -> LoopLoad:
    turns = split.turns
    rows = np.flatnonzero((turns.loop == loop) & (turns.end > since))
    is_step = rows < len(model.steps)
    rows = rows[is_step | (turns.start[rows] > turns.ready[rows])]
    # A loop idles only until the first of its later steps is ready.
    first_ready = np.minimum.accumulate(turns.ready[rows][::-1])[::-1]
    done = np.maximum.accumulate(np.append(since, turns.end[rows]))
    busy = np.maximum(done[1:] - np.maximum(first_ready, done[:-1]), 0).sum()
    seconds = now - since or 1.0
    return LoopLoad(
        name=model.loop_name(loop),
        load=min(float(busy) / seconds, 1.0),
        lag=spread_of(turns.start[rows] - turns.ready[rows] if len(rows) else np.zeros(1)),
        steps_per_second=np.count_nonzero(is_step) / seconds,
        tasks=int(np.count_nonzero(alive & (model.tasks.loop == loop))),
    )


def _activities(model: Model, split: TimeSplit, alive: Flags) -> list[Activity]:
    tasks = model.tasks
    names, group = tasks.groups
    ended = (tasks.end != End.PENDING) & (split.life > 0) & ~tasks.internal
    columns = (model.sites.is_user[tasks.function], alive, ended, split.running, split.delayed, split.waiting)
    totals = zip(names, *(sums(group, column, len(names)).tolist() for column in columns), strict=True)
    return [
        Activity(name, bool(users), int(living), int(gone), *times)
        for name, users, living, gone, *times in totals
        if living or gone
    ]


class _Standing:
    def __init__(self, model: Model, split: TimeSplit, blame: Blame) -> None:
        self._model, self._split, self._blame = model, split, blame
        self._holders = Holders(model)

    def waiters(self, alive: Flags) -> list[Waiters]:
        """A step under way first, then waits for locks, then the user's other tasks."""
        model, steps, turns = self._model, self._model.steps, self._split.turns
        rows = len(steps) + np.flatnonzero(alive[turns.task[len(steps) :]])
        after = turns.after[rows]
        wait = np.where(turns.start[rows] > turns.ready[rows], len(Wait), turns.wait[rows])
        group, site = model.tasks.groups[1][turns.task[rows]], pick(steps.site, after, 0)
        columns = (group, site, wait, turns.loop[rows], pick(self._holders.awaited, after))
        order = np.lexsort((after, *columns))
        firsts = np.flatnonzero(run_starts(*(column[order] for column in columns)))
        counts, oldest = np.diff(firsts, append=len(order)), order[firsts]
        chosen = np.lexsort((-counts, site[oldest] == 0, wait[oldest] != Wait.LOCK))[:_MOST_WAITS]
        return [
            *map(self._running, np.flatnonzero(steps.state == format.RUNNING).tolist()),
            *(self._paused(int(rows[oldest[each]]), int(counts[each])) for each in chosen),
        ]

    def _running(self, step: int) -> Waiters:
        model, pieces = self._model, self._blame.pieces
        sites = pieces.site[pieces.step == step]
        task = model.steps.task[step]
        name = model.actor(step) if task == NONE else self._function(task)
        where = self._where(int(sites[-1]) if len(sites) else 0)
        return Waiters(
            name, True, 1, where, "running", float(model.steps.end[step] - model.steps.start[step])
        )

    def _paused(self, row: int, count: int) -> Waiters:
        model, turns = self._model, self._split.turns
        task, after, wait = int(turns.task[row]), int(turns.after[row]), Wait(turns.wait[row])
        site = int(model.steps.site[after]) if after != NONE else 0
        paused = model.steps.end[after] if after != NONE else model.tasks.time[task]
        what, holders = wait.word, None
        if turns.start[row] > turns.ready[row]:
            what, paused = "its turn", turns.ready[row]
        elif wait == Wait.LOCK:
            what = "semaphore" if model.steps.state[after] == format.SEMAPHORE else what
            holders = self._held_by(int(self._holders.awaited[after]))
        elif wait == Wait.EVENT:
            what = _LIKE_EVENTS.get(model.steps.state.item(after), what)
        elif wait == Wait.TASK:
            pending = [each for each in model.awaited_tasks(after) if model.tasks.end[each] == End.PENDING]
            what = self._named(pending) or what
        is_users = model.sites[model.tasks.function[task]].is_user
        seconds = float(turns.end[row] - paused)
        return Waiters(self._function(task), is_users, count, self._where(site), what, seconds, holders)

    def _held_by(self, lock: int) -> str:
        holds = sorted(self._holders.at(lock), key=lambda hold: hold.start) if lock != NONE else []
        if not holds:
            return "being handed over" if lock in self._holders.holds.lock else ""
        names = self._named([hold.task for hold in holds if hold.task != NONE]) or "a callback"
        return f"held by {names}" + (f" from {self._where(holds[0].site)}" if holds[0].site else "")

    def _named(self, tasks: list[int]) -> str:
        """Without numbers, which would count from the start of the window and not of the run."""
        names = Counter(map(self._model.tasks.name, tasks))
        return words.listed([name if count == 1 else f"{count:,} {name}" for name, count in names.items()])

    def _function(self, task: int | np.integer) -> str:
        names, group = self._model.tasks.groups
        return str(names[group[task]])

    def _where(self, site: int) -> str:
        return self._model.sites.location(site) if self._model.sites[site].line else ""
