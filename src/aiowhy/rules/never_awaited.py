"""A coroutine was made, and dropped before its first line."""

import ast
from collections.abc import Iterator

import numpy as np

from aiowhy.model import NONE
from aiowhy.model.kinds import End, Start
from aiowhy.model.places import NO_SITE, Site
from aiowhy.model.table import Indexes, one_of, pick
from aiowhy.rules.run import Fact, Fault, Run, repeats
from aiowhy.rules.syntax import bare_name, mentions

_FIX_CALL = "Await the call, or pass it to create_task()."
_FIX_PASSED = "What received the function expects a plain one. Call and await it yourself, or start a task."


def faults(run: Run) -> Iterator[Fault]:
    model, dropped = run.model, run.model.table("dropped_coroutines")
    if not len(dropped):
        return
    rows = _not_of_tasks(run)
    function = pick(model.tasks.function, pick(model.steps.task, dropped.step[rows]), 0)
    for row, count in repeats(rows, dropped.coroutine[rows], dropped.site[rows], function):
        coroutine, step = model.sites[dropped.coroutine[row]], dropped.step[row]
        place, called = _made_at(run, row)
        if step != NONE:
            evidence = [Fact(f"{model.actor(step)} dropped it", dropped.site[row], step)]
        else:
            step = run.step_before(dropped.time[row], dropped.process[row])
            evidence = [Fact("it was dropped after this step", step=step)] if step != NONE else []
        yield Fault(
            place,
            f"{coroutine.name}() made a coroutine that nothing awaited, so none of its code ran.",
            _FIX_CALL if called else _FIX_PASSED,
            evidence,
            count,
        )


def _not_of_tasks(run: Run) -> Indexes:
    """A task that its loop never started drops its coroutine too. That is an abandoned task."""
    tasks, dropped = run.model.tasks, run.model.table("dropped_coroutines")
    unstarted = (tasks.start == Start.NEVER) & one_of(tasks.end, End.PENDING, End.COLLECTED)
    return np.flatnonzero(~np.isin(dropped.coroutine, tasks.coroutine[unstarted]))


def _made_at(run: Run, row: int) -> tuple[Site, bool]:
    """The line that made it, and whether by a call of its own. Python notes only where it was dropped."""
    sites, dropped = run.model.sites, run.model.table("dropped_coroutines")
    coroutine, site = sites[dropped.coroutine[row]], dropped.site[row]
    name = bare_name(coroutine)
    statement = run.syntax.expressions(sites[site])
    dropped_by_user = bool(site) and site == dropped.innermost[row]
    innermost = sites[dropped.innermost[row]]
    # What a function of the user's held is dropped in its caller, and uvloop.run() is the caller of `main`.
    in_library = innermost.file and not (innermost.is_user or innermost.is_asyncio)
    if not coroutine.is_user and in_library and innermost.function != "run.<locals>.wrapper":
        # A library's own coroutine, which the library dropped, unless the user's line handed it over.
        return (sites[site] if mentions(statement, name, called=True) else NO_SITE), True
    for called in (True, False):
        if lines := mentions(statement, name, called=called):
            return Site(sites[site].file, lines[0], "", True, False), called
    discards = dropped_by_user and _discards_a_call(run.syntax.path(sites[site])) and not _awaits(statement)
    if discards and not (coroutine.is_user and run.passed_by_name(name, called=True)):
        return sites[site], True
    near = [site, *run.sites_around(dropped.step[row])]
    # A library's names, such as `get`, are too common to be looked for far away.
    if not coroutine.is_user:
        return run.mention_near(name, near, called=True) or NO_SITE, True
    for called in (True, False):
        if place := run.passed_by_name(name, near, called=called):
            return place, called
    # With no line of the user's in a callback, the loop called it itself, as it does a protocol's methods.
    in_callback = dropped.step[row] != NONE and run.model.steps.task[dropped.step[row]] == NONE
    by_loop = in_callback and bare_name(sites[run.model.steps.callback[dropped.step[row]]]) == name
    return (sites[site], True) if site else (coroutine, not by_loop)


def _discards_a_call(path: list[ast.stmt]) -> bool:
    return bool(path) and isinstance(path[-1], ast.Expr | ast.If | ast.While | ast.Assert)


def _awaits(statement: list[ast.AST]) -> bool:
    return any(isinstance(node, ast.Await) for node in statement)
