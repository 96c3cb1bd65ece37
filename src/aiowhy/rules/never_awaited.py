"""A coroutine was made, and dropped before its first line."""

from collections.abc import Iterator

import numpy as np

from aiowhy.model import NONE
from aiowhy.model.kinds import End, Start
from aiowhy.model.places import Site
from aiowhy.model.table import Indexes, one_of, pick
from aiowhy.rules.origins import Made, Origin
from aiowhy.rules.run import Fact, Fault, Run, repeats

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
        if step != NONE:
            evidence = [Fact(f"{model.actor(step)} dropped it", dropped.site[row], step)]
        else:
            step = run.step_before(dropped.time[row], dropped.process[row])
            evidence = [Fact("it was dropped after this step", step=step)] if step != NONE else []
        yield Fault(
            place,
            f"{coroutine.name}() made a coroutine that nothing awaited, so none of its code ran.",
            _fix(run, coroutine, made),
            evidence,
            count,
        )


def _not_of_tasks(run: Run) -> Indexes:
    """A task that its loop never started drops its coroutine too. That is an abandoned task."""
    tasks, dropped = run.model.tasks, run.model.table("dropped_coroutines")
    unstarted = (tasks.start == Start.NEVER) & one_of(tasks.end, End.PENDING, End.COLLECTED)
    return np.flatnonzero(~np.isin(dropped.coroutine, tasks.coroutine[unstarted]))


def _fix(run: Run, coroutine: Site, made: Made) -> str:
    if "property" in run.syntax.decorator(coroutine):
        return "Reading an async property only makes a coroutine. Put `await` before it."
    return _FIXES[made]
