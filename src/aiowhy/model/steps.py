"""Every step, as columns."""

from bisect import bisect_left
from functools import cached_property
from typing import NamedTuple

import numpy as np

from aiowhy.model.table import NONE, Codes, Flags, Groups, Indexes, Table, Times, pick
from aiowhy_probe import format


class Busy(NamedTuple):
    steps: int
    seconds: float
    # The step that took at least half of that time, or NONE.
    mostly: int


class Steps:
    """In order of start. A step is one run of a task, from a resume to a pause, or one plain callback."""

    def __init__(self, recorded: Table, timers: Table, calls: Table) -> None:
        self.task: Indexes = recorded.task
        # For a plain callback, the site at which it is defined.
        self.callback: Indexes = recorded.callback
        self.loop: Indexes = recorded.loop
        # When it became runnable, began and ended. For I/O, the first is when the loop learned of it.
        self.since: Times = np.minimum(recorded.since, recorded.start, out=recorded.since)
        self.start: Times = recorded.start
        self.end: Times = recorded.end
        # How it was queued and how it left its task, as in `aiowhy_probe.format`.
        self.source: Codes = recorded.source
        self.state: Codes = recorded.state
        # The user's line at which it paused.
        self.site: Indexes = recorded.site
        # From before the part that was kept: it only says where its task was waiting.
        self.carried: Flags = recorded.carried
        # By source: the step that queued it, or its row in the table `timers` or `calls`.
        self.link: Indexes = recorded.link
        self._after_gap: Flags = recorded.after_gap
        self._timers, self._calls = timers, calls

    def __len__(self) -> int:
        return len(self.task)

    @cached_property
    def queued_by(self) -> Indexes:
        """The step that queued it, set its timer, or called from another loop. No relay is folded."""
        steps = self.link.copy()
        for table, chosen in (
            (self._timers, self.source == format.TIMER),
            (self._calls, self.source >= format.SIGNAL),
        ):
            steps[chosen] = pick(table.step, self.link[chosen])
        # Only a damaged trace has a cause that follows its effect, and chains of causes must end.
        steps[steps >= np.arange(len(steps), dtype=np.int32)] = NONE
        return steps

    @cached_property
    def by_task(self) -> Groups:
        return Groups(self.task)

    @cached_property
    def by_loop(self) -> Groups:
        return Groups(self.loop)

    @cached_property
    def previous(self) -> Indexes:
        """The same task's step before this one. NONE too where steps between the two may have been lost."""
        order, tasks = self.by_task.order, self.by_task.keys
        previous = np.full(len(self), NONE, np.int32)
        follows = (tasks[1:] == tasks[:-1]) & (tasks[1:] != NONE)
        previous[order[1:][follows]] = order[:-1][follows]
        if self._after_gap.any():
            gaps = np.cumsum(self._after_gap, dtype=np.int32)
            previous[(pick(gaps, previous) != gaps) & ~pick(self.carried, previous, False)] = NONE
        return previous

    @cached_property
    def next(self) -> Indexes:
        following = np.full(len(self), NONE, np.int32)
        later = np.flatnonzero(self.previous != NONE)
        following[self.previous[later]] = later
        return following

    @cached_property
    def waited(self) -> Codes:
        """What its task was waiting for, before this step: the previous step's state."""
        return pick(self.state, self.previous, format.NO_TASK)

    @cached_property
    def seconds(self) -> Times:
        """How long it ran, without the eager steps that ran inside it."""
        seconds = self.end - self.start
        nested = np.flatnonzero((self.source == format.EAGER) & (self.link != NONE))
        np.subtract.at(seconds, self.link[nested], seconds[nested])
        return np.maximum(seconds, 0, out=seconds)

    def outermost(self, step: int) -> int:
        """The step that the loop itself started, and that `step` ran inside. Usually `step` itself."""
        while self.source[step] == format.EAGER and self.queued_by[step] != NONE:
            step = int(self.queued_by[step])
        return step

    def ran_the_loop(self, step: int) -> bool:
        """Whether queued steps ran inside this one, as nest_asyncio allows."""
        inside = slice(step + 1, bisect_left(self.start.data, self.end.item(step)))
        return bool(((self.loop[inside] == self.loop[step]) & (self.source[inside] != format.EAGER)).any())

    @cached_property
    def _places(self) -> tuple[Indexes, Times]:
        """Each step's place in `by_loop.order`, and the running total of `seconds` before each place."""
        order = self.by_loop.order
        places = np.empty(len(self), np.int32)
        places[order] = np.arange(len(self), dtype=np.int32)
        return places, np.append(0, np.cumsum(self.seconds[order]))

    def _span_ahead(self, step: int, since: float) -> tuple[int, int]:
        """The places in `by_loop.order` of the steps that had the loop from `since` until this one began."""
        on_loop, last = self.by_loop.of(self.loop[step]), self._places[0].item(step)
        lowest = self._places[0].item(on_loop[0])
        first = min(lowest + bisect_left(on_loop.data, bisect_left(self.start.data, since)), last)
        if first > lowest:
            running = self.outermost(self.by_loop.order.item(first - 1))
            if self.end[running] > since:
                first = self._places[0].item(running)
        return first, last

    def ahead_of(self, step: int) -> Indexes:
        """The steps that had the loop while this one was runnable."""
        if self.source[step] == format.EAGER:
            return np.zeros(0, np.int32)
        return self.by_loop.order[slice(*self._span_ahead(step, self.since.item(step)))]

    def busy_before(self, step: int, since: float) -> Busy:
        """What its loop did from `since` until this step began. It takes the same time for any queue."""
        first, last = self._span_ahead(step, since)
        totals = self._places[1].data
        seconds = totals[last] - totals[first]
        if seconds <= 0:
            return Busy(0, 0.0, NONE)
        # A step that took half of the time must cover its middle.
        middle = self.by_loop.order.item(
            bisect_left(totals, totals[first] + seconds / 2, first + 1, last) - 1
        )
        return Busy(last - first, seconds, middle if self.seconds[middle] * 2 >= seconds else NONE)
