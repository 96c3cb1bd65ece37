"""A step held the loop for long, while others were due."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from aiowhy.analysis import words
from aiowhy.analysis.phrases import at
from aiowhy.model import NONE
from aiowhy.model.kinds import End
from aiowhy.model.table import Indexes, Times, one_of, pick
from aiowhy.rules.blocks import Block, find_blocks
from aiowhy.rules.run import Fact, Fault, Run
from aiowhy.rules.syntax import covers, last_name, walk
from aiowhy_probe import format

# Another task counts as delayed when it was due for this share of the limit.
_LEAST_DELAY = 0.1
# A step that makes this many tasks is long for that reason, and they cannot be due before they exist.
_MASS_CREATION = 1000
# How many steps after a block can come from the poll that it held up.
_FIRST_POLL_STEPS = 200
_IDLE_SECONDS = 0.005
_MOST_LISTED = 3
# A step that had lasted this many times the limit when the program's time was up would not have ended.
_ENDLESS = 5


@dataclass(frozen=True)
class _Delayed:
    name: str
    seconds: float
    # In which it ran at last, if it did.
    step: int = NONE


def faults(run: Run) -> Iterator[Fault]:
    model, limit = run.model, run.settings.blocked_seconds
    victims = _Victims(run, limit * _LEAST_DELAY)
    worst: dict[int, Fault] = {}
    for block in find_blocks(model, limit):
        endless = block.step != NONE and model.steps.state[block.step] == format.RUNNING
        delayed, total = victims.still_due(block) if endless else victims.of(block)
        hung = endless and model.trace.exit.get("timed_out") and block.end - block.start > limit * _ENDLESS
        if block.site in worst and total:
            worst[block.site] = replace(worst[block.site], count=worst[block.site].count + 1)
        elif total or hung:
            worst[block.site] = _describe(run, block, delayed, total, endless)
    return iter(worst.values())


class _Victims:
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

    def of(self, block: Block) -> tuple[list[_Delayed], int]:
        """The longest delays, and how many were delayed."""
        model, steps = self._model, self._model.steps
        first = int(steps.start.searchsorted(block.end))
        deadline = block.end - self._least
        later = np.arange(first, max(self._earliest_due_from.searchsorted(deadline), first))
        later = later[(steps.loop[later] == block.loop) & (self._due[later] < deadline)]
        if block.step != NONE and len(later) >= _MASS_CREATION:
            later = later[steps.queued_by[later] != block.step]
        due = self._due[later]
        if block.input_since < deadline:
            polled = self._first_poll(block, first)
            later, due = np.append(later, polled), np.append(due, np.full(len(polled), block.input_since))
        # A timer that wakes the blocking task itself delays nobody else.
        own_task = steps.task[block.step] if block.step != NONE else NONE
        is_own = (steps.task[later] == own_task) & (own_task != NONE)
        roots = model.causes.root[later]
        others = ~is_own & ~(
            model.causes.relay[later]
            & np.isin(roots, roots[steps.task[later] != NONE])
            & (steps.task[later] == NONE)
        )
        later, due = later[others], due[others]
        is_users = (
            pick(self._run.users_task, steps.task[later], False) | model.sites.is_user[steps.callback[later]]
        )
        order = np.lexsort((due, ~is_users))
        actors = np.where(steps.task[later] != NONE, steps.task[later], -1 - steps.callback[later])[order]
        order = order[np.sort(np.unique(actors, return_index=True)[1])]
        named = [
            _Delayed(model.actor(later[row]), block.end - max(due[row], block.start), int(later[row]))
            for row in order[:_MOST_LISTED]
        ]
        return named, len(order)

    def _first_poll(self, block: Block, first: int) -> Indexes:
        """The tasks that I/O woke before the loop was next idle."""
        model, steps = self._model, self._model.steps
        later = np.arange(first, min(first + _FIRST_POLL_STEPS, len(steps)))
        later = later[steps.loop[later] == block.loop]
        idle = steps.start[later] - np.append(block.end, steps.end[later])[:-1] > _IDLE_SECONDS
        later = later[np.cumsum(idle) == 0]
        from_io = steps.source[model.causes.root[later]] == format.IO
        return later[from_io & ((steps.task[later] != NONE) | model.sites.is_user[steps.callback[later]])]

    def still_due(self, block: Block) -> tuple[list[_Delayed], int]:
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
            _Delayed(tasks.label(task), block.end - max(due[task], block.start))
            for task in chosen[:_MOST_LISTED]
        ]
        return named, len(chosen)


def _describe(run: Run, block: Block, delayed: list[_Delayed], total: int, endless: bool) -> Fault:
    model = run.model
    who = model.actor(block.step) if block.step != NONE else model.sites[block.site].name
    length = words.duration(block.end - block.start)
    held = (
        f"had held the loop for {length} when the record ends" if endless else f"held the loop for {length}"
    )
    victims = f", and delayed {words.listed([each.name for each in delayed], total)}" if total else ""
    inside = model.sites[block.innermost]
    is_library = not inside.is_user and not inside.file.startswith("<") and "aiowhy_probe" not in inside.file
    call = (
        f", in {inside.name} ({model.sites.location(block.innermost)})" if is_library and inside.file else ""
    )
    how = "computing" if block.on_cpu else "in a blocking call"
    evidence = [
        Fact(
            f"{who} spent {words.duration(block.seconds)} {how}{at(model, block.site)}{call}",
            block.site,
            block.step,
        )
    ]
    evidence += [
        Fact(
            f"{each.name} {'was overdue by' if endless else 'ran, held up for'} {words.duration(each.seconds)}",
            step=each.step,
        )
        for each in delayed
    ]
    return Fault(model.sites[block.site], f"{who} {held}{victims}.", _fix(run, block), evidence)


def _fix(run: Run, block: Block) -> str:
    site = run.model.sites[block.site]
    if any(
        isinstance(node, ast.Call) and last_name(node) == "sleep" for node in run.syntax.expressions(site)
    ):
        if not block.on_cpu:
            return "Use `await asyncio.sleep()`, or run this function with asyncio.to_thread()."
    if not block.on_cpu:
        return "Use an asynchronous call and non-blocking sockets, or run it with asyncio.to_thread()."
    if _never_suspends(run, block):
        return (
            "The awaits in this loop never suspend. Add `await asyncio.sleep(0)`, or wait for something real."
        )
    return "Move the work to asyncio.to_thread() or a process pool, or break it up with `await asyncio.sleep(0)`."


def _never_suspends(run: Run, block: Block) -> bool:
    """Whether the step was seen in a loop that has awaits, and did not pause in it."""
    model, looks = run.model, run.model.table("long_samples")
    seen = np.unique(looks.site[(looks.time > block.start) & (looks.time <= block.end)])
    paused = model.sites[model.steps.site[block.step] if block.step != NONE else 0]
    loops = [
        statement
        for site in seen[model.sites.is_user[seen]]
        for statement in run.syntax.path(model.sites[site])
        if isinstance(statement, ast.While | ast.For | ast.AsyncFor) and not covers(statement, paused.line)
    ]
    return any(isinstance(node, ast.Await | ast.AsyncFor) for node in walk(loops))
