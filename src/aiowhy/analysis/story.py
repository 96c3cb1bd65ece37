"""The story of a run: each step with why it ran and what it did, and what happened between steps."""

import heapq
import signal
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np

from aiowhy.analysis import phrases, words
from aiowhy.model import NONE, Model
from aiowhy.model.kinds import Canceller, Cause, End, Start
from aiowhy.model.table import Groups
from aiowhy_probe import format

# A step that waited or ran this long has that said of it.
NOTABLE_SECONDS = 0.01

EventKind = Literal["output", "action", "pause", "end", "trouble", "note"]


class Event(NamedTuple):
    kind: EventKind
    text: str
    time: float
    # For the start of an eager task: its first step, which ran at this point.
    nested: int = NONE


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


class Story:
    def __init__(self, model: Model) -> None:
        self.model = model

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
        steps = self.model.steps
        because = phrases.because(self.model, step)
        delay = float(steps.start[step] - steps.since[step])
        if delay < NOTABLE_SECONDS or steps.source[step] == format.OUTSIDE:
            return because
        ahead = steps.ahead_of(step)
        if not len(ahead):
            return f"{because}; it ran {words.duration(delay)} later"
        return f"{because}; it then waited {words.duration(delay)} behind {self.worst_of(ahead)}"

    def worst_of(self, ahead: np.ndarray) -> str:
        """The step that took most of the time of these steps, or else how many they were."""
        seconds = self.model.steps.seconds[ahead]
        if seconds.max() * 2 >= seconds.sum():
            return self.model.actor(ahead[seconds.argmax()])
        return words.count(len(ahead), "other step")

    def events(self, step: int) -> list[Event]:
        """What the step did, in order."""
        model, steps = self.model, self.model.steps
        output = [Event("output", line.text, line.time) for line in model.output.of_step(step)]
        events = self._with_creations(step, [*output, *self._cancellations(step), *self._ready_awaits(step)])
        row = int(model.causes.cancel[step])
        if (
            row != NONE
            and model.causes.kind[step] != Cause.CANCELLED
            and steps.state[step] != format.NEVER_STARTED
        ):
            events.insert(
                0,
                Event("note", f"{phrases.canceller(model, row)} had cancelled it", float(steps.start[step])),
            )
        end = float(steps.end[step])
        if steps.seconds[step] >= NOTABLE_SECONDS:
            events.append(
                Event("note", f"held the loop for {words.duration(float(steps.seconds[step]))}", end)
            )
        if left_off := phrases.left_off(model, step):
            state = steps.state[step]
            kind: EventKind = (
                "pause" if state >= format.YIELD else "end" if state == format.RETURNED else "trouble"
            )
            code = model.sites.code(steps.site[step])
            events.append(
                Event(
                    kind,
                    f"{left_off}: {words.clipped(code, 100)}" if code and state != format.SLEEP else left_off,
                    end,
                )
            )
        return events

    @cached_property
    def _made_in(self) -> Groups:
        return Groups(self.model.tasks.step)

    def _with_creations(self, step: int, others: list[Event]) -> list[Event]:
        """Tasks that were made one after another, with nothing in between, are told together."""
        tasks = self.model.tasks
        others.sort(key=lambda event: event.time)
        made = self._made_in.of(step)
        made = made[~tasks.internal[made]]
        if not len(made):
            return others
        slots = np.searchsorted([event.time for event in others], tasks.time[made], "right")
        placed = [(index, 1, event) for index, event in enumerate(others)]
        keys = zip(
            slots.tolist(), (tasks.start[made] == Start.EAGER).tolist(), tasks.via[made].tolist(), strict=True
        )
        for (slot, eager, _), run in groupby(zip(keys, made.tolist(), strict=True), key=lambda pair: pair[0]):
            batch = [task for _, task in run]
            placed += [
                (slot, 0, event) for event in (map(self._eager, batch) if eager else [self._queued(batch)])
            ]
        return [event for *_, event in sorted(placed, key=lambda item: item[:2])]

    def _made(self, batch: list[int]) -> str:
        model, tasks = self.model, self.model.tasks
        if len(set(tasks.site[batch].tolist())) == 1:
            names = words.listed([tasks.label(task) for task in batch[:3]], len(batch)) + phrases.at(
                model, tasks.site[batch[0]]
            )
        else:
            names = words.listed(
                [tasks.label(task) + phrases.at(model, tasks.site[task]) for task in batch[:3]], len(batch)
            )
        through = phrases.made_through(model, batch[0])
        return f"created {names}" + (f", through {through}" if through else "")

    def _queued(self, batch: list[int]) -> Event:
        only = "it is only queued" if len(batch) == 1 else "they are only queued"
        return Event("action", f"{self._made(batch)}; {only}", float(self.model.tasks.time[batch[0]]))

    def _eager(self, task: int) -> Event:
        tasks = self.model.tasks
        text = f"{self._made([task])}; it starts at once, inside that call"
        return Event("action", text, float(tasks.time[task]), int(tasks.first_step[task]))

    def _cancellations(self, step: int) -> Iterator[Event]:
        model, cancels = self.model, self.model.table("cancels")
        rows = [row for row in cancels.where("step", step) if cancels.task[row] != NONE]
        for (site, by), run in groupby(rows, key=lambda row: (cancels.site[row], cancels.by[row])):
            batch = list(run)
            whose = {Canceller.TASK_GROUP: "its task group ", Canceller.TIMEOUT: "its timeout "}.get(by, "")
            text = f"{whose}cancelled {self._cancelled(batch)}{phrases.at(model, site)}"
            yield Event("action", text, float(cancels.time[batch[0]]))

    def _cancelled(self, rows: list[int]) -> str:
        cancelled = sorted(set(self.model.table("cancels").task[rows].tolist()))
        return words.listed([self.model.tasks.label(task) for task in cancelled[:3]], len(cancelled))

    def _ready_awaits(self, step: int) -> Iterator[Event]:
        awaits, sites = self.model.table("ready_awaits"), self.model.sites
        rows = awaits.where("step", step)
        times = {awaits.site[row]: float(awaits.time[row]) for row in reversed(rows)}
        for site, repeats in Counter(awaits.site[rows].tolist()).items():
            code = words.clipped(sites.code(site), 100)
            done = "that task was done already" if repeats == 1 else f"{repeats:,} tasks were done already"
            yield Event(
                "note",
                f"did not pause at {sites.place(site)}, as {done}" + (f": {code}" if code else ""),
                times[site],
            )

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
            yield Entry(NONE, events[0].time, "", "outside any task", events)

    def _outside_cancellations(self) -> Iterator[Entry]:
        model, cancels = self.model, self.model.table("cancels")
        rows = [row for row in cancels.where("step", NONE) if cancels.task[row] != NONE]
        gaps = model.steps.start.searchsorted(cancels.time[rows]).tolist()
        for _, run in groupby(zip(gaps, rows, strict=True), key=lambda pair: pair[0]):
            batch = [row for _, row in run]
            who, time = phrases.canceller(model, batch[0]), float(cancels.time[batch[0]])
            text = f"cancelled {self._cancelled(batch)}"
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
        for task in np.flatnonzero(on_loop & ~tasks.internal)[::-1].tolist():
            if phrases.runner_of(model, task):
                if (
                    tasks.end[task] == End.PENDING
                    or model.steps.end[tasks.last_step[task]] > cancels.time[row]
                ):
                    break
                return f"{tasks.label(task)} had {'returned' if tasks.end[task] == End.RETURNED else 'ended'}, so the loop stopped"
        return "the loop had stopped"

    def _losses(self) -> Iterator[Entry]:
        tasks, collected = self.model.tasks, self.model.table("collected")
        for task, time in zip(collected.task.tolist(), collected.time.tolist(), strict=True):
            if task != NONE and tasks.end[task] == End.COLLECTED:
                lost = Event("trouble", "was garbage-collected before it finished", time)
                yield Entry(NONE, time, tasks.label(task), "nothing held it", [lost])
