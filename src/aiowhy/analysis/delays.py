"""Whose code had the loop while each task could have run."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from aiowhy.analysis.blame import Blame
from aiowhy.analysis.spans import distinct, expand, maxima, run_starts, sums
from aiowhy.analysis.time_split import TimeSplit
from aiowhy.model import Model
from aiowhy.model.table import Flags, Indexes, Table, Times, pick

# A long queue holds each step once for every task behind it, so pairing them all off would be quadratic.
# The lines that are in the way most often are summed in one pass each. Of the others, the shortest pieces
# are left out once there are too many pairs.
_MOST_PASSES = 16
_MOST_PAIRS = 1_000_000


@dataclass(frozen=True)
class Culprit:
    site: int
    # Summed over the tasks that stood behind it.
    delay: float
    # How long it had the loop, in how many steps, and the longest of those.
    busy: float
    steps: int
    longest: float


class Delays:
    def __init__(self, model: Model, split: TimeSplit, blame: Blame) -> None:
        self._model, self._pieces = model, blame.pieces
        turns = split.turns
        rows = np.flatnonzero((turns.start > turns.ready) & ~pick(model.tasks.internal, turns.task, True))
        loop, ready = turns.loop[rows], turns.ready[rows]
        first, beyond = blame.piece_after(loop, ready), blame.piece_from(loop, turns.start[rows])
        behind = beyond > first
        # For each delay: its task, the pieces that it spans, and how much of the first came before it.
        self._task: Indexes = turns.task[rows[behind]]
        self._first, self._beyond = first[behind], beyond[behind]
        self._missed: Times = np.maximum(ready[behind] - self._pieces.start[self._first], 0)
        self._length: Times = self._pieces.end - self._pieces.start

    @cached_property
    def _queue(self) -> Indexes:
        """How many tasks stood behind each piece."""
        size = len(self._pieces) + 1
        change = np.bincount(self._first, minlength=size) - np.bincount(self._beyond, minlength=size)
        return np.cumsum(change[:-1])

    def culprits(self, since: float = 0.0) -> list[Culprit]:
        """Every line that had a loop from `since` on, the one that caused most delay first."""
        pieces, size = self._pieces, len(self._model.sites)
        delay = sums(pieces.site, self._queue * self._length, size)
        delay -= sums(pieces.site[self._first], self._missed, size)
        length = np.maximum(pieces.end - np.maximum(pieces.start, since), 0)
        busy, longest = sums(pieces.site, length, size), maxima(pieces.site, length, size)
        steps = sums(pieces.site, run_starts(pieces.step, pieces.site) & (length > 0), size)
        found = [
            Culprit(
                site, max(float(delay[site]), 0), float(busy[site]), int(steps[site]), float(longest[site])
            )
            for site in np.flatnonzero(busy).tolist()
            if site
        ]
        return sorted(found, key=lambda culprit: (-culprit.delay, -culprit.busy))

    def by_task(self) -> Table:
        """The `seconds` for which each `site` delayed each `task`: by task, and the largest first."""
        site = self._pieces.site
        pairs = sums(site, self._queue, len(self._model.sites))
        pairs[0] = 0
        common = np.argsort(-pairs)[:_MOST_PASSES]
        common = common[pairs[common] > len(site) / 8]
        parts = [self._in_one_pass(int(each)) for each in common]
        parts.append(self._pair_by_pair(~np.isin(site, common) & (site != 0) & (self._queue > 0)))
        task, site, seconds = (np.concatenate(columns) for columns in zip(*parts, strict=True))
        order = np.lexsort((-seconds, task))
        order = order[seconds[order] > 0]
        return Table({"task": task[order], "site": site[order], "seconds": seconds[order]})

    def _in_one_pass(self, site: int) -> tuple[Indexes, Indexes, Times]:
        here = self._pieces.site == site
        before = np.append(0, np.cumsum(self._length * here))
        seconds = before[self._beyond] - before[self._first] - self._missed * here[self._first]
        by_task = sums(self._task, seconds, len(self._model.tasks))
        tasks = np.flatnonzero(by_task)
        return tasks, np.full(len(tasks), site), by_task[tasks]

    def _pair_by_pair(self, chosen: Flags) -> tuple[Indexes, Indexes, Times]:
        pieces = np.flatnonzero(chosen)
        if self._queue[pieces].sum() > _MOST_PAIRS:
            longest_first = pieces[np.argsort(-self._length[pieces])]
            pieces = np.sort(longest_first[np.cumsum(self._queue[longest_first]) <= _MOST_PAIRS])
        delay, found = expand(pieces.searchsorted(self._first), pieces.searchsorted(self._beyond))
        piece = pieces[found]
        seconds = self._length[piece] - self._missed[delay] * (piece == self._first[delay])
        size = len(self._model.sites)
        keys, places = distinct(self._task[delay].astype(np.int64) * size + self._pieces.site[piece])
        return keys // size, keys % size, sums(places, seconds, len(keys))
