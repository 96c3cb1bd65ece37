"""The program asked for eager start, and its tasks were queued all the same."""

import ast
from collections.abc import Iterator
from typing import TypeGuard

import numpy as np

from aiowhy.model import NONE
from aiowhy.model.kinds import Start
from aiowhy.model.places import Site
from aiowhy.model.table import Flags, Indexes, unique
from aiowhy.rules import facts
from aiowhy.rules.run import Fact, Fault, Run
from aiowhy.rules.syntax import bare_name, last_name, walk

_FIX_FACTORY = (
    "This loop overrides its task factory's choice. Pass eager_start=True to loop.create_task(), "
    "or use asyncio's own loop."
)
_FIX_KEYWORD = "Make the loop's task factory pass its keyword arguments on to asyncio.Task."


def faults(run: Run) -> Iterator[Fault]:
    tasks, factories = run.model.tasks, run.model.table("task_factories")
    # Without a factory, every loop that accepts eager_start honours it.
    if not len(factories):
        return
    # Before the loop runs, no task can start eagerly.
    lazy = np.flatnonzero((tasks.start != Start.EAGER) & (tasks.step != NONE) & run.users_task)
    yield from _keyword_faults(run, lazy[~_passes_keywords_on(run)[tasks.site[lazy]]])
    for row in np.flatnonzero(factories.eager * (factories.loop != NONE)).tolist():
        yield from _factory_faults(run, row, lazy)


def _keyword_faults(run: Run, lazy: Indexes) -> Iterator[Fault]:
    """A factory of the user's is its tasks' creation site, so the asking line is known by its coroutine."""
    tasks = run.model.tasks
    for file, function in run.syntax.functions("eager_start"):
        for call in filter(_asks_for_eager, walk(function.body)):
            named = _running(run, last_name(call.args[0]))
            ignored = lazy[named[lazy]]
            if (
                len(ignored)
                and not (named & (tasks.start == Start.EAGER)).any()
                and _ran(run, file, call, ignored)
            ):
                message = f"eager_start=True was passed, but {tasks.label(ignored[0])} was only queued."
                place = Site(file, call.lineno, function.name, True, False)
                yield Fault(place, message, _FIX_KEYWORD, _evidence(run, int(ignored[0])), len(ignored))


def _passes_keywords_on(run: Run) -> Flags:
    """The lines of factories that would have honoured eager_start. So their lazy tasks did not ask for it."""
    passes = np.zeros(len(run.model.sites), np.bool_)
    for site in np.flatnonzero(run.in_factory).tolist():
        nodes = run.syntax.expressions(run.model.sites[site])
        passes[site] = any(isinstance(node, ast.keyword) and node.arg is None for node in nodes)
    return passes


def _running(run: Run, name: str) -> Flags:
    return run.model.sites.flags(lambda site: bare_name(site) == name)[run.model.tasks.coroutine]


def _asks_for_eager(node: ast.AST) -> TypeGuard[ast.Call]:
    return (
        isinstance(node, ast.Call)
        and bool(node.args)
        and any(ast.unparse(keyword) == "eager_start=True" for keyword in node.keywords)
    )


def _ran(run: Run, file: str, call: ast.Call, made: Indexes) -> bool:
    """Whether this call can have made the tasks: no other line made them with create_task()."""
    sites = (run.model.sites[site] for site in unique(run.model.tasks.site[made]))
    return all(
        (site.file, site.line) == (file, call.lineno)
        or last_name(call.args[0]) not in map(last_name, run.syntax.expressions(site))
        for site in sites
    )


def _follows_factory(run: Run, site: int) -> bool:
    """A line that passes eager_start, or builds a Task itself, has made its own choice."""
    nodes = run.syntax.expressions(run.model.sites[site])
    return not any(
        last_name(node) == "Task" or (isinstance(node, ast.keyword) and node.arg in ("eager_start", None))
        for node in nodes
    )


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
        np.isin(tasks.site[lazy], [site for site in unique(tasks.site[lazy]) if _follows_factory(run, site)])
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
