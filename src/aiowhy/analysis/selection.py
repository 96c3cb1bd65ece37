"""Choosing tasks and steps, as the user names them."""

import numpy as np

from aiowhy.errors import AiowhyError
from aiowhy.model import Model
from aiowhy.model.table import Indexes


def tasks_called(model: Model, name: str) -> Indexes:
    """By label (`prepare #2`), given name, or function (`prepare`)."""
    tasks = model.tasks
    base, _, ordinal = name.rpartition("#")
    if (
        ordinal.isdecimal()
        and len(ordinal) < 10
        and len(namesakes := tasks.named(base.strip())) >= int(ordinal) > 0
    ):
        return namesakes[int(ordinal) - 1 : int(ordinal)]
    by_function = model.sites.flags(
        lambda site: bool(name) and name in (site.function, site.name, site.name.rpartition(".")[2])
    )
    found = by_function[tasks.function] | by_function[tasks.coroutine]
    found[tasks.named(name)] = True
    return np.flatnonzero(found)


def select(
    model: Model,
    names: tuple[str, ...] = (),
    since: float | None = None,
    until: float | None = None,
    internals: bool = False,
) -> tuple[Indexes, Indexes]:
    """The steps and the tasks to show. A name may also be a task's id."""
    steps = ~model.steps.carried if internals else model.causes.shown.copy()
    tasks = np.ones(len(model.tasks), np.bool_) if internals else ~model.tasks.internal
    # Even asyncio's own task is listed, if something of the user's happened in one of its steps.
    tasks[model.steps.task[steps & (model.steps.task >= 0)]] = True
    if names:
        wanted = np.concatenate([_require_tasks(model, name) for name in names])
        steps &= np.isin(model.steps.task, wanted)
        tasks &= np.isin(np.arange(len(tasks)), wanted)
    if since is not None:
        steps &= model.steps.end >= since
    if until is not None:
        steps &= model.steps.start <= until
    return np.flatnonzero(steps), np.flatnonzero(tasks)


def _require_tasks(model: Model, name: str) -> Indexes:
    found = tasks_called(model, name)
    if not len(found) and name.isdecimal():
        found = np.flatnonzero(model.tasks.id == min(int(name), len(model.tasks) + 1))
    if not len(found):
        from difflib import get_close_matches

        near = get_close_matches(name, model.tasks.names, cutoff=0.4)
        raise AiowhyError(f"no task is called {name}" + (f"; nearest: {', '.join(near)}" if near else ""))
    return found
