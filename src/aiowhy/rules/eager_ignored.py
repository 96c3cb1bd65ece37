"""The program asked for eager start, and its tasks were queued all the same."""

import ast
from collections.abc import Iterator

import numpy as np

from aiowhy.model import NONE
from aiowhy.model.kinds import Start
from aiowhy.model.table import Indexes
from aiowhy.rules import facts
from aiowhy.rules.run import Fact, Fault, Run, repeats
from aiowhy.rules.syntax import last_name

_FIX_FACTORY = (
    "This loop overrides its task factory's choice. Pass eager_start=True to loop.create_task(), "
    "or use asyncio's own loop."
)
_FIX_KEYWORD = "Make the loop's task factory pass its keyword arguments on to asyncio.Task."


def faults(run: Run) -> Iterator[Fault]:
    model, tasks, factories = run.model, run.model.tasks, run.model.table("task_factories")
    asks = [site for site in range(len(model.sites)) if _asks_for_eager(run, site)]
    if not asks and not factories.eager.any():
        return
    # Before the loop runs, no task can start eagerly.
    lazy = np.flatnonzero((tasks.start != Start.EAGER) & (tasks.step != NONE) & run.users_task)
    asking = lazy[np.isin(tasks.site[lazy], asks) & model.sites.is_user[tasks.site[lazy]]]
    eager_sites = tasks.site[tasks.start == Start.EAGER]
    asking = asking[~np.isin(tasks.site[asking], eager_sites)]
    for task, count in repeats(asking, tasks.site[asking]):
        message = f"eager_start=True was passed, but {tasks.label(task)} was only queued."
        yield Fault(model.sites[tasks.site[task]], message, _FIX_KEYWORD, _evidence(run, task), count)
    for row in np.flatnonzero(factories.eager * (factories.loop != NONE)).tolist():
        yield from _factory_faults(run, row, lazy)


def _keywords(run: Run, site: int) -> list[ast.keyword]:
    nodes = run.syntax.expressions(run.model.sites[site])
    return [node for node in nodes if isinstance(node, ast.keyword) and node.arg in ("eager_start", None)]


def _asks_for_eager(run: Run, site: int) -> bool:
    sites = run.model.sites
    lines = sites.source.get(sites[site].file, {})
    nearby = (lines.get(sites[site].line + offset, "") for offset in range(8))
    return any("eager_start" in line for line in nearby) and any(
        isinstance(keyword.value, ast.Constant) and keyword.value.value is True
        for keyword in _keywords(run, site)
    )


def _follows_factory(run: Run, site: int) -> bool:
    """A line that passes eager_start, or builds a Task itself, has made its own choice."""
    nodes = run.syntax.expressions(run.model.sites[site])
    return not _keywords(run, site) and not any(last_name(node) == "Task" for node in nodes)


def _factory_faults(run: Run, row: int, lazy: Indexes) -> Iterator[Fault]:
    model, tasks, factories = run.model, run.model.tasks, run.model.table("task_factories")
    loop, since = factories.loop[row], factories.time[row]
    if model.loops[loop].type.startswith("asyncio."):
        return
    place = model.sites[factories.site[row]]
    until = factories.time[(factories.loop == loop) & (factories.time > since)].min(initial=np.inf)
    during = (tasks.loop == loop) & (tasks.time > since) & (tasks.time < until)
    # anyio keeps its tasks lazy on purpose.
    in_library = model.sites.flags(lambda via: bool(via.file) and not via.is_asyncio)
    lazy = lazy[during[lazy] & ~in_library[tasks.via[lazy]] & (tasks.site[lazy] != 0)]
    lazy = lazy[
        np.isin(
            tasks.site[lazy], [site for site in np.unique(tasks.site[lazy]) if _follows_factory(run, site)]
        )
    ]
    if len(lazy):
        message = (
            f"An eager task factory is set, but {model.loops[loop].type} only queued {tasks.label(lazy[0])}, "
            "so its first step came later than the program expects."
        )
        yield Fault(place, message, _FIX_FACTORY, _evidence(run, int(lazy[0])), len(lazy))
    failures = model.table("failures")
    for step, error in zip(failures.step.tolist(), failures.values, strict=True):
        if error["type"] == "TypeError" and "eager_start" in error["message"] and step != NONE:
            message = f"An eager task factory is set, but {model.loops[loop].type} cannot call it."
            fact = Fact(f"{model.actor(step)} raised TypeError: {error['message']}", step=step)
            yield Fault(place, message, "Use asyncio's own loop, or remove the factory.", [fact])


def _evidence(run: Run, task: int) -> list[Fact]:
    first = run.model.tasks.first_step[task]
    started = [Fact("it started, from the queue", step=first)] if first != NONE else []
    return facts.creation(run.model, task) + started
