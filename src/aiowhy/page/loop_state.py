"""What a loop held from frame to frame: its waiting and ready tasks, its timers and its locks.

A row is there after each frame from its `first` up to, but without, its `to`.
"""

from typing import Any

import numpy as np

from aiowhy.analysis import phrases, words
from aiowhy.analysis.holders import Holders
from aiowhy.analysis.time_split import TimeSplit
from aiowhy.model import NONE, Model
from aiowhy.model.kinds import End
from aiowhy.model.table import Indexes, Times, pick, positions
from aiowhy.page.frames import Frames
from aiowhy.page.packing import Texts, table
from aiowhy.page.window import Window
from aiowhy_probe import format

MOST_IDLE_TASKS = 20_000


class Stays:
    """The times for which a task or a callback was off the loop, in the order in which they ended."""

    def __init__(self, model: Model, window: Window, frames: Frames, split: TimeSplit) -> None:
        self._model, self._frames, self._turns = model, frames, split.turns
        steps, turns = model.steps, split.turns
        ahead = window.shown & (steps.source != format.EAGER)
        ahead[: window.steps[0] if len(window.steps) else 0] = False
        unfinished = ~model.tasks.internal[turns.task[len(steps) :]]
        rows = np.flatnonzero(
            np.append(ahead, unfinished) & (turns.paused <= window.end) & (turns.start >= window.start)
        )
        after = np.where(rows < len(steps), rows, NONE)
        idle = (pick(frames.first, turns.after[rows]) == NONE) & (pick(frames.first, after) == NONE)
        self._left_out = max(int(idle.sum()) - MOST_IDLE_TASKS, 0)
        kept = ~idle | (np.cumsum(idle) <= MOST_IDLE_TASKS)
        self._rows = rows[kept]
        self.task: Indexes = turns.task[self._rows]
        # The steps on either side, of which one or both may be NONE.
        self.before: Indexes = turns.after[self._rows]
        self.after: Indexes = after[kept]

    def left_out(self) -> list[str]:
        if not self._left_out:
            return []
        return [f"Also left out: {words.count(self._left_out, 'task')} that did not run in this part."]

    def to_json(self, texts: Texts, lanes: Indexes, holders: Holders) -> dict[str, Any]:
        model, steps = self._model, self._model.steps
        paused, ready, resumed = (
            self._turns.columns[name][self._rows] for name in ("paused", "ready", "start")
        )
        first, ready_from, to = self._frames_of(paused, ready, resumed)
        defined = pick(model.tasks.function, self.task, 0)
        return table(
            {"start": paused, "waiting": ready - paused, "delayed": resumed - ready},
            first=first,
            ready=ready_from,
            to=to,
            lane=lanes,
            site=np.where(self.before == NONE, defined, pick(steps.site, self.before)),
            waitsFor=self._waits_for(texts, ready_from > first),
            lock=pick(holders.awaited, self.before),
        )

    def _frames_of(self, paused: Times, ready: Times, resumed: Times) -> tuple[Indexes, Indexes, Indexes]:
        """The same three moments as frames. Where a step is known to have caused one, that step decides."""
        model, frames, steps = self._model, self._frames, self._model.steps
        next_frame = pick(frames.first, self.after)
        is_collected = (self.after == NONE) & (pick(model.tasks.end, self.task, 0) == End.COLLECTED)
        ended: Indexes = np.where(is_collected, frames.by(resumed), len(frames))
        to: Indexes = np.where(next_frame != NONE, next_frame, ended)
        root = pick(model.causes.root, self.after)
        is_queued = (root != NONE) & (pick(steps.source, root, 0) <= format.FUTURE_DONE)
        ready_from = frames.within(np.where(is_queued, pick(steps.queued_by, root), NONE), ready)
        ready_from = np.where((self.after == NONE) & (ready == resumed), to, ready_from)
        paused_in = pick(frames.last, self.before)
        first = np.where(
            self.before == NONE, ready_from, np.where(paused_in == NONE, frames.by(paused), paused_in)
        )
        first = np.minimum(first, to)
        return first, np.clip(ready_from, first, to), to

    def _waits_for(self, texts: Texts, waited: np.ndarray) -> Indexes:
        rows = np.flatnonzero(waited & (self.before != NONE))
        numbers = np.zeros(len(self.before), np.int32)
        numbers[rows] = texts.numbers(
            phrases.waiting_for(self._model, step) for step in self.before[rows].tolist()
        )
        return numbers


def interruptions_to_json(model: Model, frames: Frames, texts: Texts, lanes: Indexes) -> dict[str, Any]:
    """Rows like those of `Stays`, for a step that stands still while an eager task starts inside it."""
    own = np.flatnonzero(frames.step != NONE)
    own = own[np.argsort(frames.step[own], kind="stable")]
    goes_on = frames.step[own[1:]] == frames.step[own[:-1]]
    first, to = own[:-1][goes_on], own[1:][goes_on]
    eager = model.steps.task[frames.nested[first]]
    return table(
        {
            "start": frames.end[first],
            "waiting": frames.start[to] - frames.end[first],
            "delayed": np.zeros(len(to)),
        },
        first=first,
        ready=to,
        to=to,
        lane=lanes[first],
        site=model.tasks.site[eager],
        waitsFor=texts.numbers(f"the eager start of {model.tasks.label(task)}" for task in eager.tolist()),
        lock=np.full(len(to), NONE),
    )


def holds_to_json(model: Model, frames: Frames, texts: Texts, holders: Holders) -> dict[str, Any]:
    """Who held the locks and semaphores that some task waited for."""
    holds = holders.holds
    first, to = frames.by(holds.start), frames.by(holds.end)
    rows = np.flatnonzero((first < to) & (holds.task != NONE) & np.isin(holds.lock, holders.awaited))
    holder = texts.shared(rows, [holds.task[rows]], lambda row: model.tasks.label(holds.task[row]))
    return table(first=first[rows], to=to[rows], lock=holds.lock[rows], holder=holder)


def timers_to_json(
    model: Model, frames: Frames, split: TimeSplit, texts: Texts, lane_of_step: Indexes
) -> dict[str, Any]:
    timers = model.table("timers")
    first, to = frames.within(timers.step, timers.time), frames.by(_timer_ends(model, split))
    rows = np.flatnonzero(first < to)
    rows = rows[np.argsort(timers.due[rows], kind="stable")]
    due, step = timers.due[rows], timers.step[rows]
    # A timer for `sleep(inf)` is never due.
    endless = ~(due < 1e8)
    lane = pick(lane_of_step, step)
    callback = np.where(lane == NONE, timers.callback[rows], 0)

    def describe(row: int) -> str:
        is_owned = timers.step[row] != NONE and lane_of_step[timers.step[row]] != NONE
        purpose = "" if is_owned else f" for {model.sites[timers.callback[row]].name}"
        return f"{phrases.timer_delay(model, row)} timer{phrases.at(model, timers.site[row])}{purpose}"

    keys = [(due - timers.time[rows]).round(4), timers.site[rows], callback]
    return table(
        {"due": np.where(endless, 0, due)},
        first=first[rows],
        to=to[rows],
        endless=endless,
        lane=lane,
        loop=pick(model.steps.loop, step),
        text=texts.shared(rows, keys, describe),
    )


def _timer_ends(model: Model, split: TimeSplit) -> Times:
    """When each timer fell due or was cancelled."""
    timers, dropped, steps = model.table("timers"), model.table("dropped_timers"), model.steps
    ends = np.full(len(timers), np.inf)
    keys, wanted = (
        each.timer.astype(np.int64) * len(model.processes) + each.process for each in (timers, dropped)
    )
    order = np.argsort(keys)
    rows = pick(order, positions(keys[order], wanted))
    ends[rows[rows != NONE]] = dropped.time[rows != NONE]
    fired = (steps.source == format.TIMER) & (steps.link != NONE)
    ends[steps.link[fired]] = split.ready[fired]
    return ends
