"""Who was due while a loop was held."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from aiowhy.model import NONE
from aiowhy.model.kinds import End
from aiowhy.model.table import Flags, Indexes, Table, Times, one_of, pick
from aiowhy.rules.blocks import Block
from aiowhy.rules.run import Run
from aiowhy_probe import format

# A step that makes this many tasks is long for that reason, and they cannot be due before they exist.
_MASS_CREATION = 1000
# How many steps after a block can come from the poll that it held up.
_FIRST_POLL_STEPS = 200
_IDLE_SECONDS = 0.005
_MOST_LISTED = 3


@dataclass(frozen=True)
class Delayed:
    name: str
    seconds: float
    # In which it ran at last, if it did.
    step: int = NONE


class Victims:
    def __init__(self, run: Run, least: float) -> None:
        self._run, self._model, self._least = run, run.model, least

    @cached_property
    def _due(self) -> Times:
        """When each step could have run: behind asyncio's relays, a late timer counts from its deadline."""
        due: Times = self._model.steps.since[self._model.causes.root]
        return due

    @cached_property
    def _earliest_due_from(self) -> Times:
        return np.minimum.accumulate(self._due[::-1])[::-1]

    def of(self, block: Block) -> tuple[list[Delayed], int]:
        """The longest delays, and how many were delayed."""
        model, steps = self._model, self._model.steps
        first = int(steps.start.searchsorted(block.end))
        deadline = block.end - self._least
        later = np.arange(first, max(int(self._earliest_due_from.searchsorted(deadline)), first))
        later = later[(steps.loop[later] == block.loop) & (self._due[later] < deadline)]
        if block.step != NONE and len(later) >= _MASS_CREATION:
            later = later[steps.queued_by[later] != block.step]
        due = self._due[later]
        if block.input_since < deadline:
            polled = self._first_poll(block, first)
            later, due = np.append(later, polled), np.append(due, np.full(len(polled), block.input_since))
        overdue, deadlines = self._cancelled_sleepers(block)
        later, due = np.append(later, overdue), np.append(due, deadlines)
        others = self._stand_for_others(block, later)
        later, due = later[others], due[others]
        is_users = (
            pick(self._run.users_task, steps.task[later], False) | model.sites.is_user[steps.callback[later]]
        )
        order = np.lexsort((due, ~is_users))
        actors = np.where(steps.task[later] != NONE, steps.task[later], -1 - steps.callback[later])[order]
        order = order[np.sort(np.unique(actors, return_index=True)[1])]
        named = [
            Delayed(model.actor(later[row]), block.end - max(due[row], block.start), int(later[row]))
            for row in order[:_MOST_LISTED]
        ]
        return named, len(order)

    @cached_property
    def _cut_sleeps(self) -> Table:
        """Sleeps that a cancellation ended after their deadline: the `step` that woke, in order of `cut`."""
        steps, timers = self._model.steps, self._model.table("timers")
        rows = np.flatnonzero((timers.site == 0) & (pick(steps.state, timers.step, 0) == format.SLEEP))
        woken = steps.next[timers.step[rows]]
        late = (pick(steps.source, woken, 0) == format.FUTURE_CANCELLED) & (
            steps.since[woken] > timers.due[rows]
        )
        rows, woken = rows[late], woken[late]
        order = np.argsort(steps.since[woken], kind="stable")
        return Table({"step": woken[order], "due": timers.due[rows[order]], "cut": steps.since[woken[order]]})

    def _cancelled_sleepers(self, block: Block) -> tuple[Indexes, Times]:
        """A heartbeat that is cancelled right after the block was overdue, though its timer never fired."""
        sleeps = self._cut_sleeps
        later = slice(sleeps.cut.searchsorted(block.start + self._least), None)
        step, due = sleeps.step[later], sleeps.due[later]
        overdue = due < np.minimum(sleeps.cut[later], block.end) - self._least
        overdue &= self._model.steps.loop[step] == block.loop
        return step[overdue], due[overdue]

    def _stand_for_others(self, block: Block, later: Indexes) -> Flags:
        """Leaves out the blocking task's own steps, and the relays to tasks that are counted themselves."""
        steps, causes = self._model.steps, self._model.causes
        task, root = steps.task[later], causes.root[later]
        relays = (task == NONE) & causes.relay[later] & np.isin(root, root[task != NONE])
        is_own = (task != NONE) & (task == (steps.task[block.step] if block.step != NONE else NONE))
        others: Flags = ~relays & ~is_own
        return others

    def _first_poll(self, block: Block, first: int) -> Indexes:
        """The tasks that I/O woke before the loop was next idle."""
        model, steps = self._model, self._model.steps
        later = np.arange(first, min(first + _FIRST_POLL_STEPS, len(steps)))
        later = later[steps.loop[later] == block.loop]
        idle = steps.start[later] - np.append(block.end, steps.end[later])[:-1] > _IDLE_SECONDS
        later = later[np.cumsum(idle) == 0]
        from_io = steps.source[model.causes.root[later]] == format.IO
        from_io &= (steps.task[later] != NONE) | model.sites.is_user[steps.callback[later]]
        woken: Indexes = later[from_io]
        return woken

    def still_due(self, block: Block) -> tuple[list[Delayed], int]:
        """The same for a step that never ended, behind which nothing ran."""
        model, steps, tasks = self._model, self._model.steps, self._model.tasks
        state = pick(steps.state, tasks.last_step, format.YIELD)
        due = np.where(tasks.last_step == NONE, tasks.time, pick(steps.end, tasks.last_step, 0))
        due[(state != format.YIELD) | (tasks.older & (tasks.last_step == NONE))] = np.inf
        timers = model.table("timers")
        setter = pick(steps.task, timers.step)
        sleeps = (pick(tasks.last_step, setter) == timers.step) & (setter != NONE) & (timers.site == 0)
        sleeps &= pick(state, setter, 0) == format.SLEEP
        due[setter[sleeps]] = timers.due[sleeps]
        # The first steps of a mass of new tasks are not due while they are being made.
        made_here = tasks.step == block.step
        due[made_here & (np.count_nonzero(made_here) >= _MASS_CREATION)] = np.inf
        due[one_of(state, format.SOCKET) & (due == np.inf)] = block.input_since
        waiting = (tasks.end == End.PENDING) & (tasks.loop == block.loop) & (due < block.end - self._least)
        chosen = np.flatnonzero(waiting)
        chosen = chosen[np.lexsort((due[chosen], ~self._run.users_task[chosen]))]
        named = [
            Delayed(tasks.label(task), block.end - max(due[task], block.start))
            for task in chosen[:_MOST_LISTED]
        ]
        return named, len(chosen)
