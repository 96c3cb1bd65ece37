"""What several rules need to know of a run, and the form in which they hand in a fault."""

import ast
import signal
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aiowhy.analysis.spans import run_starts
from aiowhy.model import NONE, Model
from aiowhy.model.places import Site
from aiowhy.model.table import Flags, Indexes, Times, pick, unique
from aiowhy.rules.settings import Settings
from aiowhy.rules.syntax import Syntax, bare_name, last_name, mentions, walk
from aiowhy_probe import format

Index = int | np.integer

# Through these, a task is the caller's own wish and not the inner workings of something else.
_TASK_MAKERS = frozenset(
    {"", "create_task", "ensure_future", "gather", "wait_for", "shield", "as_completed", "run_until_complete"}
    | {"run", "callback", "factory", "__init__"}
)
_STOP_SIGNALS = [each for each in signal.Signals if each.name[3:] in ("INT", "TERM", "HUP", "QUIT", "BREAK")]


@dataclass(frozen=True)
class Fact:
    text: str
    site: Index = 0
    step: Index = NONE


@dataclass(frozen=True)
class Fault:
    at: Site
    message: str
    fix: str
    facts: Sequence[Fact] = ()
    count: int = 1
    traceback: Sequence[int] = ()


class Run:
    def __init__(self, model: Model, settings: Settings, tasks: Flags | None) -> None:
        self.model, self.settings = model, settings
        self.judged: Flags = np.ones(len(model.tasks), np.bool_) if tasks is None else tasks
        self.syntax = Syntax(model.sites)
        self.loop_process: Indexes = np.array([loop.process for loop in model.loops], np.int32)

    @cached_property
    def users_task(self) -> Flags:
        """Tasks that run the user's function, or that the user's own line made."""
        tasks, sites = self.model.tasks, self.model.sites
        direct = sites.flags(lambda via: (via.is_asyncio or not via.file) and bare_name(via) in _TASK_MAKERS)
        asked = (tasks.site != 0) & ~self.in_factory[tasks.site] & (direct[tasks.via] | self._submitted())
        mine: Flags = sites.is_user[tasks.function] | asked
        return mine & ~tasks.internal

    def _submitted(self) -> Flags:
        """Tasks that asyncio made for a line in another thread, with no library in between."""
        tasks, steps = self.model.tasks, self.model.steps
        in_asyncio = self.model.sites.flags(lambda site: site.is_asyncio)
        submitted: Flags = in_asyncio[tasks.via] & (pick(steps.source, tasks.step, 0) == format.THREAD)
        submitted &= tasks.parent == NONE
        call = steps.link[tasks.step[submitted]]
        submitted[submitted] = in_asyncio[pick(self.model.table("calls").via, call, 0)]
        return submitted

    @cached_property
    def in_factory(self) -> Flags:
        """The sites in the user's task factories. They pass for the creators of all tasks, libraries' too."""
        sites = self.model.sites
        settings = [sites[site] for site in unique(self.model.table("task_factories").site)]
        arguments = [
            (site.file, argument)
            for site in settings
            for node in self.syntax.expressions(site)
            if isinstance(node, ast.Call) and last_name(node) == "set_task_factory"
            for argument in node.args
        ]
        names = {last_name(argument) for _, argument in arguments} - {""}
        lambdas = {(file, each.body.lineno) for file, each in arguments if isinstance(each, ast.Lambda)}
        return sites.is_user & sites.flags(
            lambda site: not names.isdisjoint(site.function.split(".")) or (site.file, site.line) in lambdas
        )

    @cached_property
    def task_site(self) -> Indexes:
        """The user's line that stands for each task: where it was made, or else its function. Or 0."""
        tasks, sites = self.model.tasks, self.model.sites
        function = np.where(sites.is_user[tasks.function], tasks.function, 0)
        return np.where((tasks.site != 0) & ~self.in_factory[tasks.site], tasks.site, function)

    @cached_property
    def is_over(self) -> Flags:
        """For each process: the program has exited, and the trace has not lost its end."""
        trace = self.model.trace
        over = bool(trace.exit) and not trace.cut_bytes
        to_the_last = not (trace.damaged_bytes or trace.header.failure)
        return np.array(
            [
                over and not each.lost_between and not each.notes["fault"] and (each.ended or to_the_last)
                for each in trace.records
            ],
            np.bool_,
        )

    @cached_property
    def has_end(self) -> Flags:
        """For each process: its record is closed, and has no hole in which a fact could be missing."""
        return np.array([each.ended and not each.lost_between for each in self.model.trace.records], np.bool_)

    def loop_times(self, *actions: int) -> Times:
        """For each loop, the last time at which it did one of these; infinite if it never did."""
        events = self.model.table("loops")
        rows = np.flatnonzero(np.isin(events.action, actions) & (events.loop != NONE))
        times = np.full(len(self.model.loops), np.inf)
        times[events.loop[rows]] = events.time[rows]
        return times

    @cached_property
    def interruptions(self) -> list[tuple[int, float]]:
        """The process and time of each Ctrl-C, and of each other signal that asks a program to stop."""
        signals, loops = self.model.table("signals"), self.model.table("loops")
        chosen = (
            (signals, np.isin(signals.number, _STOP_SIGNALS)),
            (loops, loops.action == format.LOOP_INTERRUPTED),
        )
        return [
            pair
            for table, rows in chosen
            for pair in zip(table.process[rows].tolist(), table.time[rows].tolist(), strict=True)
        ]

    @cached_property
    def was_stopped(self) -> bool:
        """Whether the program as a whole was asked to stop, or ended by Ctrl-C."""
        ending = self.model.trace.exit
        return any(
            number in _STOP_SIGNALS for number in (*ending.get("signals", ()), -ending.get("status", 1))
        )

    @cached_property
    def stranded(self) -> dict[int, float]:
        """The loops that nothing could wake any more, and since when."""
        marks = self.model.table("stranded")
        stranded: dict[int, float] = {}
        for loop, time in zip(marks.loop.tolist(), marks.time.tolist(), strict=True):
            if loop != NONE and loop not in stranded and self._stayed_asleep(loop, time):
                stranded[loop] = time
        return stranded

    def _stayed_asleep(self, loop: int, time: float) -> bool:
        """A later step proves the probe wrong, unless a signal or a search had broken the wait off."""
        steps, signals, process = self.model.steps, self.model.table("signals"), self.loop_process[loop]
        later = slice(steps.start.searchsorted(time), None)
        woken = steps.start[later][steps.loop[later] == loop].min(initial=np.inf)
        breaks = [when for where, when in self.interruptions if where == process]
        breaks += signals.time[signals.process == process].tolist()
        loops = self.model.table("loops")
        breaks += loops.time[(loops.loop == loop) & (loops.action == format.LOOP_EXITED)].tolist()
        if self.model.trace.records[process].lost_between:
            return False
        return bool(woken == np.inf) or any(time <= when <= woken for when in breaks)

    def awaited_in(self, steps: Indexes) -> Flags:
        """For each task, whether one of these steps paused for it."""
        awaited, size = self.model.table("awaited_tasks"), len(self.model.tasks)
        rows = np.flatnonzero(np.isin(awaited.step, steps) & (awaited.task != NONE))
        first: Indexes = awaited.task[rows]
        beyond: Indexes = first + awaited.count[rows]
        opens = np.bincount(first, minlength=size + 1)
        closes = np.bincount(beyond.clip(max=size), minlength=size + 1)
        return np.cumsum(opens - closes)[:size] > 0

    def passed_by_name(self, name: str, near: Sequence[Index] = ()) -> Site | None:
        """The line that mentions a function, for when no line of the user's was on the stack.

        The functions around the sites `near` are searched first. Elsewhere, only a sole mention counts.
        """
        if nearby := self.mention_near(name, near):
            return nearby
        found = {
            Site(file, line, function.name, True, False)
            for file, function in self.syntax.functions(name)
            for line in mentions(walk(function.body), name)
        }
        return found.pop() if len(found) == 1 else None

    def mention_near(self, name: str, near: Sequence[Index]) -> Site | None:
        for site in (self.model.sites[index] for index in near):
            function = self.syntax.function(site)
            if function and (lines := mentions(walk(function.body), name)):
                reached = self.syntax.last_line_run(site)
                return replace(site, line=max((line for line in lines if line <= reached), default=lines[0]))
        return None

    def sites_around(self, step: Index) -> list[Index]:
        """Sites in the functions that a step ran: where it resumed and paused, and its task's function."""
        if step == NONE:
            return []
        steps, task = self.model.steps, self.model.steps.task[step]
        if task == NONE:
            return [steps.callback[step]]
        earlier = self.model.tasks.steps_of(task)
        resumed = steps.site[earlier[earlier < step][-1:]]
        return [*resumed, steps.site[step], self.model.tasks.function[task]]

    def step_before(self, time: float, process: Index) -> int:
        """The process's latest step that had started by then."""
        steps = self.model.steps
        beyond = int(steps.start.searchsorted(time, "right"))
        recent = np.arange(max(beyond - 1000, 0), beyond)
        recent = recent[pick(self.loop_process, steps.loop[recent]) == process]
        return int(recent[-1]) if len(recent) else NONE


def groups(*keys: NDArray[Any]) -> list[Indexes]:
    """The positions at which all keys are equal, in order of their first."""
    order = np.lexsort(keys)
    firsts = np.flatnonzero(run_starts(*(key[order] for key in keys)))
    return sorted(np.split(order, firsts)[1:], key=lambda positions: int(positions[0]))


def repeats(rows: Indexes, *keys: NDArray[Any]) -> list[tuple[int, int]]:
    """The first of each set of rows whose keys are equal, and the size of that set."""
    return [(int(rows[alike[0]]), len(alike)) for alike in groups(*keys)]
