"""Each task's life, split into running, delayed and waiting."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from aiowhy.analysis.spans import group_time, sums
from aiowhy.model import NONE, Model
from aiowhy.model.kinds import End, Kind
from aiowhy.model.table import Codes, Indexes, Table, Times, pick
from aiowhy_probe import format

# An idle loop sleeps in whole milliseconds, and takes a moment to wake. That is not being busy.
_WAKING_SECONDS = 0.002


class Wait(Kind):
    UNKNOWN = 0
    TIMER = 1
    LOCK = 2
    QUEUE = 3
    EVENT = 4
    TASK = 5
    SOCKET = 6
    THREAD = 7
    PROCESS = 8
    FUTURE = 9
    POOL = 10
    # It could have run, but nothing was running its loop, as between two calls of run_until_complete().
    STOPPED_LOOP = 11


def _lookup(default: Wait, waits: dict[Wait, tuple[int, ...]]) -> Codes:
    table = np.full(256, default, np.uint8)
    for wait, codes in waits.items():
        table[list(codes)] = wait
    return table


_BY_STATE = _lookup(
    Wait.UNKNOWN,
    {
        Wait.TIMER: (format.SLEEP,),
        Wait.LOCK: (format.LOCK, format.SEMAPHORE),
        Wait.QUEUE: (format.QUEUE_GET, format.QUEUE_PUT, format.QUEUE_JOIN),
        Wait.EVENT: (format.EVENT, format.CONDITION, format.BARRIER),
        Wait.TASK: (format.TASK, format.GATHER, format.WAIT, format.TASK_GROUP),
        Wait.SOCKET: (format.SOCKET,),
        Wait.THREAD: (format.EXECUTOR,),
        Wait.POOL: (format.FREE_THREAD,),
        Wait.PROCESS: (format.PROCESS,),
        Wait.FUTURE: (format.FUTURE,),
    },
)
# What completed a bare future says what it stood for.
_BY_SOURCE = _lookup(
    Wait.FUTURE,
    {
        Wait.TASK: (format.TASK_DONE,),
        Wait.SOCKET: (format.IO,),
        Wait.THREAD: (format.THREAD, format.UNSAFE_THREAD),
        Wait.TIMER: (format.TIMER,),
    },
)


class TimeSplit:
    """`running`, `delayed`, `waiting` and `life` are seconds by task, counted from the time `since` on.

    A task is delayed while it could have run and its loop was busy: from when its timer was due, say, and not
    from when the loop got round to that timer.
    """

    def __init__(self, model: Model, since: float = 0.0, until: Sequence[float] = ()) -> None:
        """`until` says for each process how far its record holds, if that is beyond its last entry."""
        self._model, self._since = model, since
        self._until = until or [process.lived_until for process in model.processes]

    @cached_property
    def ready(self) -> Times:
        """For each step, when the loop became the only thing that kept it from running."""
        steps = self._model.steps
        since = steps.since.copy()
        late = steps.start - since
        roused = np.flatnonzero((steps.source >= format.TIMER) & (late > 0))
        since[roused] = self._past_idle_time(roused)
        ready: Times = since[self._model.causes.root]
        np.copyto(ready, steps.start, where=steps.source == format.EAGER)
        return ready

    def _past_idle_time(self, roused: Indexes) -> Times:
        """For steps that fell due by themselves: if the loop was asleep then, the moment at which it woke."""
        steps = self._model.steps
        due = steps.since[roused]
        order = np.arange(len(steps)) if len(self._model.loops) <= 1 else steps.by_loop.order
        bounds = steps.loop[order].searchsorted(np.arange(len(self._model.loops) + 1, dtype=np.int32))
        by_loop = np.argsort(steps.loop[roused], kind="stable")
        splits = steps.loop[roused[by_loop]].searchsorted(np.arange(len(bounds), dtype=np.int32))
        for loop in np.flatnonzero(np.diff(splits)):
            rows, on_loop = by_loop[splits[loop] : splits[loop + 1]], order[bounds[loop] : bounds[loop + 1]]
            starts, busy_until = steps.start[on_loop], np.maximum.accumulate(steps.end[on_loop])
            following = starts.searchsorted(due[rows])
            woke = starts[following]
            asleep = (pick(busy_until, following - 1, -np.inf) <= due[rows]) & (
                woke - due[rows] < _WAKING_SECONDS
            )
            due[rows[asleep]] = woke[asleep]
        return due

    @property
    def turns(self) -> Table:
        """A row for each step, and after those a row for each task that is still paused when the record ends.

        The `task` waited from `paused` to `ready`, was delayed until `start`, and ran until `end`. `after` is
        the step that paused, and `wait` is a Wait. Rows of plain callbacks have the task NONE.
        """
        return self._turns_and_due[0]

    @property
    def due(self) -> Times:
        """For each turn, when its `wait` was over. From then until `ready`, its loop was stopped."""
        return self._turns_and_due[1]

    @cached_property
    def _turns_and_due(self) -> tuple[Table, Times]:
        turns, changes = self._turns_of_running_loops(), self._model.table("loops")
        due = turns.ready
        starts = np.flatnonzero((changes.action == format.LOOP_STARTED) & (changes.loop != NONE))
        rows = np.flatnonzero(due < changes.time[starts].max(initial=-np.inf) - _WAKING_SECONDS)
        starts = starts[np.lexsort((changes.time[starts], changes.loop[starts]))]
        keys = group_time(changes.loop[starts], changes.time[starts])
        latest = pick(starts, keys.searchsorted(group_time(turns.loop[rows], turns.start[rows]), "right") - 1)
        started = np.where(
            pick(changes.loop, latest) == turns.loop[rows], pick(changes.time, latest), -np.inf
        )
        if (stalled := started - due[rows] > _WAKING_SECONDS).any():
            turns.columns["ready"] = due.copy()
            turns.ready[rows[stalled]] = started[stalled]
        return turns, due

    def _turns_of_running_loops(self) -> Table:
        """The turns, as if no loop had ever stopped."""
        model, steps, tasks = self._model, self._model.steps, self._model.tasks
        paused = pick(steps.end, steps.previous, np.inf)
        ready = np.minimum(
            np.maximum(self.ready, paused, where=paused < np.inf, out=self.ready.copy()), steps.start
        )
        born = np.flatnonzero((tasks.first_step != NONE) & ~tasks.older)
        first = tasks.first_step[born]
        ready[first] = np.minimum(np.maximum(ready[first], tasks.time[born]), steps.start[first])
        wait = _BY_STATE[steps.waited]
        bare = np.flatnonzero(wait == Wait.FUTURE)
        bare = bare[steps.source[bare] != format.FUTURE_CANCELLED]
        wait[bare] = _BY_SOURCE[steps.source[model.causes.root[bare]]]
        # asyncio.wait() also takes the futures of thread jobs.
        listed = np.flatnonzero(steps.waited == format.WAIT)
        wait[listed[steps.source[model.causes.root[listed]] == format.THREAD]] = Wait.THREAD
        columns = {
            "task": np.where(steps.carried, NONE, steps.task),
            "after": steps.previous,
            "loop": steps.loop,
            "wait": wait,
            "paused": np.minimum(paused, ready, out=paused),
            "ready": ready,
            "start": steps.start,
            "end": steps.end,
        }
        if len(last := self._last_turns()):
            columns = {name: np.append(column, last.columns[name]) for name, column in columns.items()}
        if self._since > 0 or steps.carried.any():
            for name in ("paused", "ready", "start", "end"):
                columns[name] = np.maximum(columns[name], self._since)
        if len(communicating := tasks.communicating):
            columns["wait"][np.isin(columns["after"], communicating)] = Wait.PROCESS
        return Table(columns)

    def _last_turns(self) -> Table:
        model, steps, tasks = self._model, self._model.steps, self._model.tasks
        task = np.flatnonzero((tasks.end == End.PENDING) | (tasks.end == End.COLLECTED)).astype(np.int32)
        task = task[
            (pick(steps.state, tasks.last_step[task], 0) != format.RUNNING) & (tasks.loop[task] != NONE)
        ]
        after = tasks.last_step[task]
        state = pick(steps.state, after, format.NO_TASK)
        paused = np.where(after == NONE, tasks.time[task], pick(steps.end, after, 0))
        end = self.loop_ends[tasks.loop[task]]
        collected = model.table("collected")
        known = collected.task != NONE
        gone = np.full(len(tasks), np.inf)
        gone[collected.task[known]] = collected.time[known]
        end = np.maximum(np.minimum(end, gone[task]), paused)
        queued = (state == format.YIELD) | ((after == NONE) & ~tasks.older[task])
        ready = np.where(queued, paused, np.where(state == format.SLEEP, self._sleep_ends(after), end))
        return Table(
            {
                "task": task,
                "after": after,
                "loop": tasks.loop[task],
                "wait": _BY_STATE[state],
                "paused": paused,
                "ready": np.clip(ready, paused, end),
                "start": end,
                "end": end,
            }
        )

    def _sleep_ends(self, paused: Indexes) -> Times:
        """When the timer that each of these steps set last is due."""
        timers = self._model.table("timers")
        rows = np.flatnonzero(np.isin(timers.step, paused[paused != NONE]))
        due = dict(zip(timers.step[rows].tolist(), timers.due[rows].tolist(), strict=True))
        return np.array([due.get(step, np.inf) for step in paused.tolist()], np.float64)

    @cached_property
    def loop_ends(self) -> Times:
        """When each loop last stopped, or else when its process's record ends."""
        model, changes = self._model, self._model.table("loops")
        ends = np.array([self._until[loop.process] for loop in model.loops], np.float64)
        rows = np.flatnonzero((changes.action != format.LOOP_CLOSED) & (changes.loop != NONE))
        running = changes.action[rows] == format.LOOP_STARTED
        ends[changes.loop[rows]] = np.where(running, ends[changes.loop[rows]], changes.time[rows])
        return ends

    def _by_task(self, seconds: Times) -> Times:
        return sums(self._slots, seconds, len(self._model.tasks) + 1)[1:]

    @cached_property
    def _slots(self) -> Indexes:
        """Each turn's task, counted from 1 so that callbacks have a place."""
        slots: Indexes = np.add(self.turns.task, 1, dtype=np.intp)
        return slots

    @cached_property
    def _in_eager_steps(self) -> Times:
        """By task, the time that other tasks' first steps took inside its own."""
        steps, turns = self._model.steps, self.turns
        nested = np.flatnonzero((steps.source == format.EAGER) & (steps.link != NONE))
        seconds = turns.end[nested] - turns.start[nested]
        return sums(self._slots[steps.link[nested]], seconds, len(self._model.tasks) + 1)[1:]

    @cached_property
    def running(self) -> Times:
        return np.maximum(self._by_task(self.turns.end - self.turns.start) - self._in_eager_steps, 0)

    @cached_property
    def delayed(self) -> Times:
        return self._by_task(self.turns.start - self.turns.ready)

    @cached_property
    def waiting_on(self) -> Times:
        """Seconds by task and by Wait. A task waits for an eager task's first step, too."""
        turns, size = self.turns, len(self._model.tasks) + 1
        seconds = sums(self._slots * len(Wait) + turns.wait, self.due - turns.paused, size * len(Wait))
        table = seconds.reshape(size, len(Wait))[1:]
        table[:, Wait.TASK] += self._in_eager_steps
        if self.due is not turns.ready:
            table[:, Wait.STOPPED_LOOP] = self._by_task(turns.ready - self.due)
        return table

    @cached_property
    def waiting(self) -> Times:
        return self._by_task(self.turns.ready - self.turns.paused) + self._in_eager_steps

    @cached_property
    def life(self) -> Times:
        return self.running + self.delayed + self.waiting
