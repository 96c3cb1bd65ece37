"""What a step did, in order: what it printed, created, cancelled and set going, and how it left off."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np

from aiowhy.analysis import phrases, words
from aiowhy.analysis.holders import Holders
from aiowhy.model import NONE, Model
from aiowhy.model.kinds import Canceller, Start
from aiowhy.model.table import Flags
from aiowhy_probe import format

# A step that waited or ran this long has that said of it.
NOTABLE_SECONDS = 0.01

_CODE_WIDTH = 100
_ON_BEHALF = {Canceller.TASK_GROUP: "its task group ", Canceller.TIMEOUT: "its timeout "}

EventKind = Literal["output", "action", "pause", "end", "trouble", "note"]


class Event(NamedTuple):
    kind: EventKind
    text: str
    time: float
    # For the start of an eager task: its first step, which ran at this point.
    nested: int = NONE


class _Deed(NamedTuple):
    """One task created or cancelled, or any other event. Deeds in a row with one `manner` are told as one."""

    time: float
    manner: tuple[str, int, int] | Event
    task: int = NONE


class Events:
    def __init__(self, model: Model) -> None:
        self.model = model

    def of_step(self, step: int) -> list[Event]:
        model, steps = self.model, self.model.steps
        events = self._deeds(step) if self._eventful[step] else []
        if cancelled := phrases.cancelled_meanwhile(model, step):
            events.insert(0, Event("note", f"meanwhile {cancelled}", steps.start.item(step)))
        end, seconds, state = steps.end.item(step), steps.seconds.item(step), steps.state.item(step)
        if seconds >= NOTABLE_SECONDS:
            events.append(Event("note", f"held the loop for {words.duration(seconds)}", end))
        if state >= format.YIELD:
            code = "" if state == format.SLEEP else self._code(steps.site.item(step))
            events.append(Event("pause", self.left_off(step) + code, end))
        elif state != format.NO_TASK:
            events.append(Event("end" if state == format.RETURNED else "trouble", self.left_off(step), end))
        return events

    def left_off(self, step: int) -> str:
        """As `phrases.left_off`, with who held the lock that the step paused for."""
        model, text = self.model, phrases.left_off(self.model, step)
        if model.steps.state.item(step) not in (format.LOCK, format.SEMAPHORE):
            return text
        lock = self._holders.awaited.item(step)
        holds = self._holders.at(lock, model.steps.end.item(step)) if lock != NONE else []
        holders = list(dict.fromkeys(hold.task for hold in holds if hold.task != NONE))
        return f"{text} held by {phrases.task_names(model, holders)}" if holders else text

    @cached_property
    def _holders(self) -> Holders:
        return Holders(self.model)

    def _code(self, site: int) -> str:
        code = self.model.sites.statement(site)
        return f": {words.clipped(code, _CODE_WIDTH)}" if code else ""

    @cached_property
    def _eventful(self) -> Flags:
        """Most steps of a long run do nothing but pause again. The last flag stands for NONE."""
        model = self.model
        eventful = np.zeros(len(model.steps) + 1, np.bool_)
        for name in ("output", "cancels", "ready_awaits"):
            eventful[model.table(name).step] = True
        eventful[model.tasks.step] = eventful[model.table("timers").step[self._telling_timers]] = True
        return eventful

    def _deeds(self, step: int) -> list[Event]:
        printed = [Event("output", line.text, line.time) for line in self.model.output.of_step(step)]
        single = [*printed, *self._ready_awaits(step), *self._timers(step)]
        deeds = [*(_Deed(event.time, event) for event in single), *self._made(step), *self._cancelled(step)]
        deeds.sort(key=lambda deed: deed.time)
        events: list[Event] = []
        for manner, run in groupby(deeds, key=lambda deed: deed.manner):
            batch = list(run)
            tasks = list(dict.fromkeys(deed.task for deed in batch))
            if isinstance(manner, Event):
                events += [manner] * len(batch)
            elif manner[0] == "eager":
                events += map(self._eager, tasks)
            elif manner[0] == "queued":
                only = "it is only queued" if len(tasks) == 1 else "they are only queued"
                events.append(Event("action", f"{self._created(tasks)}; {only}", batch[0].time))
            else:
                verb, site, _ = manner
                names = phrases.task_names(self.model, tasks) + phrases.at(self.model, site)
                events.append(Event("action", f"{verb} {names}", batch[0].time))
        return events

    def _made(self, step: int) -> Iterator[_Deed]:
        tasks = self.model.tasks
        for task in self.model.tasks_made_in(step):
            if not tasks.internal[task]:
                how = "eager" if tasks.start.item(task) == Start.EAGER else "queued"
                yield _Deed(tasks.time.item(task), (how, tasks.via.item(task), 0), task)

    def _cancelled(self, step: int) -> Iterator[_Deed]:
        cancels = self.model.table("cancels")
        for row in cancels.where("step", step):
            if (task := cancels.task.item(row)) != NONE:
                by = Canceller(cancels.by.item(row))
                # A signal's handler runs inside whichever step it interrupts.
                is_signal = by == Canceller.SHUTDOWN and phrases.canceller(self.model, row) == "Ctrl-C"
                who = "Ctrl-C " if is_signal else _ON_BEHALF.get(by, "")
                manner = (f"{who}cancelled", cancels.site.item(row), by)
                yield _Deed(cancels.time.item(row), manner, task)

    def _created(self, batch: list[int]) -> str:
        model, tasks = self.model, self.model.tasks
        if len(set(tasks.site[batch].tolist())) == 1:
            names = phrases.task_names(model, batch) + phrases.at(model, tasks.site[batch[0]])
        else:
            first = batch[: words.MOST_NAMED]
            placed = [tasks.label(task) + phrases.at(model, tasks.site[task]) for task in first]
            names = words.listed(placed, len(batch))
        through = phrases.made_through(model, batch[0])
        return f"created {names}" + (f", through {through}" if through else "")

    def _eager(self, task: int) -> Event:
        tasks = self.model.tasks
        text = f"{self._created([task])}; it starts at once, inside that call"
        return Event("action", text, tasks.time.item(task), tasks.first_step.item(task))

    def _ready_awaits(self, step: int) -> Iterator[Event]:
        awaits, sites = self.model.table("ready_awaits"), self.model.sites
        rows = awaits.where("step", step)
        times = {awaits.site.item(row): awaits.time.item(row) for row in reversed(rows)}
        for site, repeats in Counter(map(awaits.site.item, rows)).items():
            done = "that task was done already" if repeats == 1 else f"{repeats:,} tasks were done already"
            yield Event(
                "note", f"did not pause at {sites.place(site)}, as {done}{self._code(site)}", times[site]
            )

    @cached_property
    def _telling_timers(self) -> Flags:
        """The timeouts that went on to cancel something. The others explain nothing."""
        telling = np.zeros(len(self.model.table("timers")) + 1, np.bool_)
        telling[self.model.causes.timeout] = True
        return telling[:-1]

    def _timers(self, step: int) -> Iterator[Event]:
        model, timers = self.model, self.model.table("timers")
        for row in timers.where("step", step):
            if self._telling_timers[row]:
                text = (
                    f"began a {phrases.timer_delay(model, row)} timeout{phrases.at(model, timers.site[row])}"
                )
                yield Event("action", text, timers.time.item(row))
