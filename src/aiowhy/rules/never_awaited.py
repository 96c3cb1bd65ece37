"""A coroutine was made, and dropped before its first line."""

import ast
from collections.abc import Iterator

import numpy as np

from aiowhy.model import NONE
from aiowhy.model.kinds import End, Start
from aiowhy.model.places import Site
from aiowhy.model.table import Flags, Indexes, one_of, pick
from aiowhy.rules.origins import Made, Origin
from aiowhy.rules.run import Fact, Fault, Run, repeats
from aiowhy.rules.syntax import bare_name, last_name

_FIXES = {
    Made.CALLED: "Await the call, or pass it to create_task().",
    Made.PASSED: "What received the function expects a plain one. "
    "Call and await it yourself, or start a task.",
    Made.WRAPPED: "This await got the coroutine as its result. Make the function's decorator await its call.",
    Made.UNKNOWN: "Find its call, which the trace does not show. Await that, or pass it to create_task().",
}


def faults(run: Run) -> Iterator[Fault]:
    model, dropped = run.model, run.model.table("dropped_coroutines")
    if not len(dropped):
        return
    rows = _not_of_tasks(run)
    function = pick(model.tasks.function, pick(model.steps.task, dropped.step[rows]), 0)
    for row, count in repeats(rows, dropped.coroutine[rows], dropped.site[rows], function):
        coroutine, step = model.sites[dropped.coroutine[row]], dropped.step[row]
        place, made = Origin(run, row).find()
        if made == Made.CALLED and _went_with_its_task(run, place, coroutine):
            continue
        if step != NONE:
            evidence = [Fact(f"{model.actor(step)} dropped it", dropped.site[row], step)]
        else:
            step = run.step_before(dropped.time[row], dropped.process[row])
            evidence = [Fact("it was dropped after this step", step=step)] if step != NONE else []
        yield Fault(
            place,
            f"{coroutine.name}() made a coroutine that nothing awaited, so none of its code ran.",
            _fix(run, place, coroutine, made),
            evidence,
            count,
        )


def _not_of_tasks(run: Run) -> Indexes:
    """A task that its loop never started drops its coroutine too. That is an abandoned task."""
    tasks, dropped = run.model.tasks, run.model.table("dropped_coroutines")
    unstarted = (tasks.start == Start.NEVER) & one_of(tasks.end, End.PENDING, End.COLLECTED)
    # While its loop runs, the ready queue holds such a task.
    while_held = np.isin(pick(run.model.steps.loop, dropped.step), tasks.loop[unstarted]) & (
        dropped.step != NONE
    )
    return np.flatnonzero(while_held | ~np.isin(dropped.coroutine, tasks.coroutine[unstarted]))


def _went_with_its_task(run: Run, made_at: Site, coroutine: Site) -> bool:
    """As `fetch()` does when `create_task(wait_for(fetch(), 5))` is cancelled before its first step."""
    return bool(_receiver(run, made_at, coroutine, run.model.tasks.start == Start.NEVER))


def _receiver(run: Run, made_at: Site, coroutine: Site, among: Flags) -> str:
    """The function that got the coroutine as an argument, in the line that made one of these tasks of it."""
    tasks, sites = run.model.tasks, run.model.sites
    rows = np.flatnonzero(among)
    # A task factory hides the line that asked for its task.
    makers = [
        (made_at if run.in_factory[tasks.site[task]] else sites[tasks.site[task]], tasks.coroutine[task])
        for task, _ in repeats(rows, tasks.site[rows], tasks.coroutine[rows])
    ]
    names = (
        last_name(outer)
        for maker, function in makers
        if maker.file == made_at.file
        for outer in run.syntax.expressions(maker)
        if isinstance(outer, ast.Call) and last_name(outer) == bare_name(sites[function])
        for inner in outer.args
        if isinstance(inner, ast.Call)
        and (inner.lineno, last_name(inner)) == (made_at.line, bare_name(coroutine))
    )
    return next(names, "")


def _fix(run: Run, made_at: Site, coroutine: Site, made: Made) -> str:
    if "property" in run.syntax.decorator(coroutine):
        return "Reading an async property only makes a coroutine. Put `await` before it."
    if receiver := _receiver(run, made_at, coroutine, run.model.tasks.end == End.CANCELLED):
        return (
            f"{receiver}() was cancelled before it awaited this. "
            "Pass it the function to call, or let it close() the coroutine in a `finally`."
        )
    return _FIXES[made]
