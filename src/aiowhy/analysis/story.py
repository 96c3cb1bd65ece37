"""The story of a run: each step with why it ran and what it did, and what happened between steps."""

import heapq
import signal
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np

from aiowhy.analysis import phrases, words
from aiowhy.analysis.events import NOTABLE_SECONDS, Event, Events
from aiowhy.model import NONE, Model
from aiowhy.model.kinds import End
from aiowhy_probe import format

__all__ = ["NOTABLE_SECONDS", "Entry", "Event", "Story"]

# Raised in any task, these stop the loop at once.
_STOPPING = ("SystemExit", "KeyboardInterrupt")


@dataclass(frozen=True)
class Entry:
    """A step, the rest of a step after an eager one inside it, or (with no step) what happened in between."""

    step: int
    time: float
    actor: str
    because: str
    events: list[Event]
    # How many steps it ran inside.
    depth: int = 0
    continued: bool = False

    def abridged(self, most: int) -> Entry:
        """With at most this many events: its first and its last."""
        if len(self.events) <= most:
            return self
        first, last = self.events[: most // 2], self.events[1 - most // 2 :]
        left_out = words.count(len(self.events) - len(first) - len(last), "more line")
        gap = Event("pause", f"… {left_out}, which `aiowhy show --all` has …", first[-1].time)
        return replace(self, events=[*first, gap, *last])


class Story:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.doings = Events(model)

    def entries(self, steps: Iterable[int], between: tuple[float, float] | None = None) -> Iterator[Entry]:
        """The story of `steps`, which ascend. `between` adds what happened outside steps in that time."""
        told = self._told(list(steps))
        if between is None:
            return told
        interludes = [entry for entry in self.interludes if between[0] <= entry.time <= between[1]]
        return heapq.merge(interludes, told, key=lambda entry: entry.time)

    def _told(self, steps: list[int]) -> Iterator[Entry]:
        waiting = set(steps)
        for step in steps:
            if step in waiting:
                yield from self._with_nested(step, waiting, 0)

    def _with_nested(self, step: int, waiting: set[int], depth: int) -> Iterator[Entry]:
        waiting.discard(step)
        actor = self.model.actor(step)
        entry = Entry(step, float(self.model.steps.start[step]), actor, self.because(step), [], depth)
        for event in self.events(step):
            entry.events.append(event)
            if event.nested in waiting:
                yield entry
                yield from self._with_nested(event.nested, waiting, depth + 1)
                resumed = float(self.model.steps.end[event.nested])
                entry = Entry(step, resumed, actor, "it went on, in the same step", [], depth, continued=True)
        if entry.events or not entry.continued:
            yield entry

    def because(self, step: int) -> str:
        because, delay = phrases.because(self.model, step), self.delay(step)
        return f"{because}; it then waited {delay}" if delay else because

    def delay(self, step: int) -> str:
        """How long the step was runnable before it ran, if that is worth saying: `80 ms behind resize`."""
        model, steps = self.model, self.model.steps
        since = model.causes.since.item(step)
        seconds = steps.start.item(step) - since
        if seconds < NOTABLE_SECONDS or steps.source.item(step) == format.OUTSIDE:
            return ""
        busy = steps.busy_before(step, since)
        if busy.seconds * 4 < seconds:
            return f"{words.duration(seconds)} for the loop"
        behind = words.count(busy.steps, "other step") if busy.mostly == NONE else model.actor(busy.mostly)
        return f"{words.duration(seconds)} behind {behind}"

    def events(self, step: int) -> list[Event]:
        """What the step did, in order."""
        return self.doings.of_step(step)

    @cached_property
    def interludes(self) -> list[Entry]:
        """What happened outside any step, in order."""
        model = self.model
        entries = [*self._outside_output(), *self._outside_cancellations(), *self._losses()]
        signals = model.table("signals")
        for time, number in zip(signals.time.tolist(), signals.number.tolist(), strict=True):
            name = next((known.name for known in signal.Signals if known == number), f"signal {number}")
            entries.append(Entry(NONE, time, "", f"{name} arrived", []))
        return sorted(entries, key=lambda entry: entry.time)

    def _outside_output(self) -> Iterator[Entry]:
        lines = self.model.output.outside
        gaps = self.model.steps.start.searchsorted([line.time for line in lines]).tolist()
        for _, run in groupby(zip(gaps, lines, strict=True), key=lambda pair: pair[0]):
            events = [Event("output", line.text, line.time) for _, line in run]
            yield Entry(NONE, events[0].time, "", self.outside(events[0].time), events)

    def outside(self, time: float) -> str:
        """Where the program was, at a time that lies in no step."""
        loops = self.model.table("loops")
        earlier = loops.action[loops.time <= time]
        started = np.count_nonzero(earlier == format.LOOP_STARTED)
        if not started:
            return "before the loop ran"
        stopped = np.count_nonzero((earlier != format.LOOP_STARTED) & (earlier != format.LOOP_CLOSED))
        return "in no task, while the loop ran" if started > stopped else "after the loop had stopped"

    def _outside_cancellations(self) -> Iterator[Entry]:
        model, cancels = self.model, self.model.table("cancels")
        rows = [row for row in cancels.where("step", NONE) if cancels.task[row] != NONE]
        gaps = model.steps.start.searchsorted(cancels.time[rows]).tolist()
        for _, run in groupby(zip(gaps, rows, strict=True), key=lambda pair: pair[0]):
            batch = [row for _, row in run]
            who, time = phrases.canceller(model, batch[0]), float(cancels.time[batch[0]])
            text = f"cancelled {phrases.task_names(model, sorted(set(cancels.task[batch].tolist())))}"
            if who == "shutdown":
                yield Entry(
                    NONE,
                    time,
                    who,
                    self.why_shutdown(batch[0]),
                    [Event("trouble", f"{text}, still unfinished", time)],
                )
            else:
                yield Entry(NONE, time, "", who, [Event("action", text, time)])

    def why_shutdown(self, row: int) -> str:
        """Why the loop had stopped, for a cancellation by shutdown."""
        model, tasks = self.model, self.model.tasks
        cancels = model.table("cancels")
        on_loop = (
            (tasks.loop == tasks.loop[cancels.task[row]])
            & (tasks.step == NONE)
            & (tasks.time <= cancels.time[row])
        )
        if (last := self._step_before(row)) != NONE and model.steps.state[last] == format.RAISED:
            failure = tasks.failure(int(model.steps.task[last]))
            if failure and failure["type"] in _STOPPING:
                return f"{model.actor(last)} had raised {failure['type']}, so the loop stopped"
        for task in np.flatnonzero(on_loop & ~tasks.internal)[::-1].tolist():
            if phrases.runner_of(model, task):
                if (
                    tasks.end[task] == End.PENDING
                    or model.steps.end[tasks.last_step[task]] > cancels.time[row]
                ):
                    break
                ended = phrases.ending(model, int(tasks.last_step[task]))
                return f"{tasks.label(task)} had {ended}, so the loop stopped"
        return "the loop had stopped"

    def _step_before(self, row: int) -> int:
        """The last step on the cancelled task's loop before this row of `cancels`, or NONE."""
        steps, cancels = self.model.steps, self.model.table("cancels")
        on_loop = steps.by_loop.of(self.model.tasks.loop[cancels.task[row]])
        earlier = on_loop[: on_loop.searchsorted(np.int32(steps.start.searchsorted(cancels.time[row])))]
        return int(earlier[-1]) if len(earlier) else NONE

    def _losses(self) -> Iterator[Entry]:
        tasks, collected = self.model.tasks, self.model.table("collected")
        for task, time in zip(collected.task.tolist(), collected.time.tolist(), strict=True):
            if task != NONE and tasks.end[task] == End.COLLECTED:
                lost = Event("trouble", "was garbage-collected before it finished", time)
                yield Entry(NONE, time, tasks.label(task), "nothing held it", [lost])
