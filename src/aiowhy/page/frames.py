"""The frames of a page: what one press of the arrow key shows.

A frame is an entry of the story: a step, the rest of a step after an eager one inside it, or what happened
between steps. So the frames of one loop never overlap.
"""

from typing import Any, get_args

import numpy as np

from aiowhy.analysis import words
from aiowhy.analysis.events import Event, EventKind
from aiowhy.analysis.explain import Explainer
from aiowhy.analysis.story import Entry
from aiowhy.model import NONE, Model
from aiowhy.model.table import Indexes, Times, pick, unique
from aiowhy.page.packing import Texts, table
from aiowhy.page.window import Window

EVENT_KINDS = get_args(EventKind)
# Up to this many steps, each also gets the longer explanation that `aiowhy why` gives.
MOST_EXPLAINED = 3_000
MOST_EVENTS_IN_FRAME = 5_000
LONGEST_LINE = 2_000


class Frames:
    def __init__(self, model: Model, window: Window) -> None:
        self._model = model
        self._explainer = Explainer(model)
        self._entries = list(self._explainer.story.entries(window.steps.tolist(), (window.start, window.end)))
        self._explains_all = len(window.steps) <= MOST_EXPLAINED
        self.step: Indexes = np.array([entry.step for entry in self._entries], np.int32)
        self.start: Times = np.array([entry.time for entry in self._entries], np.float64)
        # The eager step that cuts each frame short, or NONE.
        self.nested: Indexes = np.array(
            [entry.events[-1].nested if entry.events else NONE for entry in self._entries], np.int32
        )
        self.end: Times = self._ends()
        # By step: its first and its last frame, or NONE.
        self.first: Indexes = np.full(len(model.steps), NONE, np.int32)
        self.last: Indexes = self.first.copy()
        of_steps = np.flatnonzero(self.step != NONE)
        self.first[self.step[of_steps[::-1]]] = of_steps[::-1]
        self.last[self.step[of_steps]] = of_steps

    def __len__(self) -> int:
        return len(self.step)

    def _ends(self) -> Times:
        steps = self._model.steps
        end = np.where(self.nested != NONE, pick(steps.start, self.nested), pick(steps.end, self.step))
        return np.where(self.step == NONE, self.start, end)

    def of(self, step: int) -> int:
        """The step's frame; for a step that is not shown, the next. NONE if it lies outside the page."""
        if step == NONE or self.first[step] != NONE:
            return int(self.first[step]) if step != NONE else NONE
        time = self._model.steps.start[step : step + 1]
        frame = int(self.by(time)[0])
        return frame if frame < len(self) and time[0] >= self.start[0] else NONE

    def by(self, times: Times) -> Indexes:
        """The first frame by whose end each time had come. After the last frame, the count of frames."""
        begun = np.maximum.accumulate(self.start).searchsorted(times) - 1
        return (begun + (pick(self.end, begun, -np.inf) < times)).astype(np.int32)

    def within(self, steps: Indexes, times: Times) -> Indexes:
        """The frame in which each of these steps was at that time; for a step with none, as `by` has it."""
        first, last, by_time = pick(self.first, steps), pick(self.last, steps), self.by(times)
        inside = np.clip(by_time, first, last)
        inside = np.where(pick(self.step, inside) == steps, inside, last)
        # One step can start at the very time at which the one before it ends.
        by_time[steps > self.step.max(initial=NONE)] = len(self)
        return np.where(first == NONE, by_time, inside)

    def to_json(self, texts: Texts, lanes: Indexes) -> dict[str, Any]:
        model, entries = self._model, self._entries
        begins = pick(self.first, self.step) == np.arange(len(self))
        ends = pick(self.last, self.step) == np.arange(len(self))
        return table(
            {"start": self.start, "seconds": self.end - self.start},
            id=pick(model.causes.id, self.step, 0),
            lane=lanes,
            begins=begins & (self.step != NONE),
            cause=np.where(begins, self._causes(), NONE),
            because=texts.numbers(entry.because for entry in entries),
            detail=texts.numbers(map(self._detail, entries)),
            actor=texts.numbers(entry.actor if entry.step == NONE else "" for entry in entries),
            resumedAt=np.where(begins, self._resumed_at(), 0),
            pausedAt=np.where(ends, pick(model.steps.site, self.step, 0), 0),
        )

    def _causes(self) -> Indexes:
        model = self._model
        causes = pick(model.causes.step, self.step)
        frames = self.within(causes, pick(model.steps.since, pick(model.causes.root, self.step)))
        before = np.where(frames < np.arange(len(self)), frames, pick(self.first, causes))
        return np.where(pick(self.first, causes) == NONE, NONE, before)

    def _resumed_at(self) -> Indexes:
        steps = self._model.steps
        task, previous = pick(steps.task, self.step), pick(steps.previous, self.step)
        defined = np.where(
            task == NONE, pick(steps.callback, self.step, 0), pick(self._model.tasks.function, task)
        )
        return np.where(previous == NONE, defined, pick(steps.site, previous))

    def _detail(self, entry: Entry) -> str:
        if not self._explains_all or entry.step == NONE or entry.continued:
            return ""
        # The page has the short reason as its heading already, and a cancellation among the events.
        sentences = self._explainer.step(entry.step)
        return " ".join(
            each for each in sentences if "ran because" not in each and not each.startswith("Meanwhile ")
        )

    def events_to_json(self, texts: Texts) -> dict[str, Any]:
        events = [
            (frame, event) for frame, entry in enumerate(self._entries) for event in _kept(entry.events)
        ]
        kinds = {kind: number for number, kind in enumerate(EVENT_KINDS)}
        return table(
            frame=[frame for frame, _ in events],
            kind=[kinds[event.kind] for _, event in events],
            text=texts.numbers(words.clipped(event.text, LONGEST_LINE) for _, event in events),
        )

    def marks_to_json(self) -> dict[str, Any]:
        """The lines that each frame is known to have run, because they printed, created a task or such."""
        model = self._model
        sources: list[Any] = [model.tasks, *map(model.table, ("output", "cancels", "ready_awaits"))]
        step, time, site = (
            np.concatenate([getattr(source, name) for source in sources]) for name in ("step", "time", "site")
        )
        known = (pick(self.first, step) != NONE) & model.sites.is_user[site]
        frames = self.within(step[known], time[known]).astype(np.int64)
        marks = unique(frames * len(model.sites) + site[known])
        return table(frame=marks // len(model.sites), site=marks % len(model.sites))


def _kept(events: list[Event]) -> list[Event]:
    extra = len(events) - MOST_EVENTS_IN_FRAME
    if extra <= 0:
        return events
    half = MOST_EVENTS_IN_FRAME // 2
    gap = Event("output", f"… this page leaves out {words.count(extra, 'line')} here …", events[half].time)
    return [*events[:half], gap, *events[-half:]]
