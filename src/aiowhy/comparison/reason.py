"""Why the runs differ: which task's eager start mattered, and what had not happened yet."""

import ast
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

import numpy as np

from aiowhy.analysis import phrases, words
from aiowhy.analysis.divergence import Divergence
from aiowhy.comparison.verdict import Verdict
from aiowhy.model import NONE, Model
from aiowhy.model.kinds import End, Start
from aiowhy.model.places import Site


def eager_tasks(model: Model) -> list[int]:
    tasks: list[int] = np.flatnonzero((model.tasks.start == Start.EAGER) & ~model.tasks.internal).tolist()
    return tasks


class Reason:
    def __init__(self, lazy: Model, eager: Model, verdict: Verdict) -> None:
        self._lazy, self._eager, self._verdict = lazy, eager, verdict
        divergence = Divergence(lazy, eager)
        lazy_tasks = {key: task for task, key in enumerate(divergence.usual.task_keys)}
        self._twins = {task: lazy_tasks.get(key, NONE) for task, key in enumerate(divergence.other.task_keys)}
        started = [task for task in eager_tasks(eager) if self._twins.get(task, NONE) != NONE]
        self._started = [task for task in started if eager.tasks.site[task]] or started
        # In the eager run.
        self.task = next(self._suspects(), NONE)

    def coroutines(self) -> list[str]:
        """The names of the coroutines that started eagerly, the likeliest cause first."""
        return list(dict.fromkeys(map(self._coroutine_of, self._suspects())))

    def settle_on(self, coroutine: str) -> None:
        """Further runs have shown that this one's eager start matters."""
        self.task = next(task for task in self._suspects() if self._coroutine_of(task) == coroutine)

    def _coroutine_of(self, task: int) -> str:
        return self._eager.sites[self._eager.tasks.coroutine[task]].function

    @property
    def steps(self) -> tuple[int, int]:
        """The step in each run that created the task."""
        if self.task == NONE:
            return NONE, NONE
        return int(self._lazy.tasks.step[self._twins[self.task]]), int(self._eager.tasks.step[self.task])

    def _suspects(self) -> Iterator[int]:
        """Most likely first."""
        tasks, started = self._eager.tasks, self._started
        printed_in = self._step_of_difference()
        horizon = len(self._eager.steps) if printed_in == NONE else printed_in
        earlier = [task for task in started if tasks.first_step[task] <= horizon] or started
        if self._verdict.eager_problem or self._verdict.lazy_problem:
            earlier = started
            yield from (task for task in started if self._raised_in_one_run(task))
        else:
            yield from (task for task in started if tasks.first_step[task] == printed_in)
        yield from (task for task in earlier if self._began_differently(task))
        yield from (task for task in earlier if tasks.first_step[task] == tasks.last_step[task])
        yield from earlier
        yield from started

    def _step_of_difference(self) -> int:
        difference = self._verdict.difference
        text = ((difference and difference.eager) or "").rstrip("\n")
        lines = self._eager.output.lines if text else []
        return next((line.step for line in lines if line.text == text), NONE)

    def _raised_in_one_run(self, task: int) -> bool:
        """In its own right, and not because a task of its own did."""
        eager, twin = self._eager.tasks, self._twins[task]
        if (eager.end[task] == End.RAISED) == (self._lazy.tasks.end[twin] == End.RAISED):
            return False
        return not (eager.end[eager.parent == task] == End.RAISED).any()

    def _began_differently(self, task: int) -> bool:
        """A task that awaits tasks of its own is left out: it differs because they are done sooner."""
        lazy, eager = self._lazy, self._eager
        first, twin = eager.tasks.first_step[task], lazy.tasks.first_step[self._twins[task]]
        if twin == NONE:
            return True
        here, there = eager.sites[eager.steps.site[first]], lazy.sites[lazy.steps.site[twin]]
        differs = (here, eager.steps.state[first]) != (there, lazy.steps.state[twin])
        return differs and not (eager.tasks.step == first).any()

    def __str__(self) -> str:
        if self.task == NONE:
            return ""
        model, task = self._eager, self.task
        tasks = model.tasks
        call = phrases.made_through(model, task)
        call = f"`{call.removesuffix('()')}`" if call.endswith("()") else "`create_task`"
        verb = (
            "ran to its end"
            if tasks.end[task] == End.RETURNED and tasks.first_step[task] == tasks.last_step[task]
            else "ran"
        )
        at = phrases.at(model, tasks.site[task])
        sentence = f"under eager start, `{tasks.label(task)}` {verb} inside {call}{at}"
        twin = self._twins[task]
        if self._lazy.tasks.start[twin] == Start.NEVER:
            row = int(self._lazy.tasks.cancel[twin])
            who = phrases.canceller(self._lazy, row) if row != NONE else "the end of the run"
            return f"{sentence}, before {who} could keep it from starting"
        site = model.sites[tasks.site[task]]
        return sentence + _what_came_later(site, model.sites[tasks.coroutine[task]])


def _nodes_of(site: Site) -> list[ast.AST]:
    """Those of its whole file, if that is the user's and can still be read."""
    try:
        return list(ast.walk(ast.parse(Path(site.file).read_bytes()))) if site.is_user else []
    except OSError, SyntaxError, ValueError:
        return []


def _names_in(code: ast.AST) -> set[str]:
    nodes = (node for node in ast.walk(code) if isinstance(node, ast.Name | ast.Attribute))
    return {node.id if isinstance(node, ast.Name) else node.attr for node in nodes} - {"self", "asyncio"}


def _names_used_by(coroutine: Site) -> set[str]:
    functions = (node for node in _nodes_of(coroutine) if isinstance(node, ast.AsyncFunctionDef))
    # A function's code begins at its first decorator.
    own = (f for f in functions if coroutine.line == min([f.lineno, *(d.lineno for d in f.decorator_list)]))
    return next(map(_names_in, own), set())


def _what_came_later(creation_site: Site, coroutine: Site) -> str:
    """A clause on the statement which, under lazy start, runs before the task does."""
    line, nodes = creation_site.line, _nodes_of(creation_site)
    blocks = (value for node in nodes for _, value in ast.iter_fields(node) if isinstance(value, list))
    around = [
        (statement, block[index + 1 :])
        for block in blocks
        for index, statement in enumerate(block)
        if isinstance(statement, ast.stmt) and statement.lineno <= line <= (statement.end_lineno or 0)
    ]
    if not around:
        return ""
    creation, rest = around[-1]
    targets = creation.targets if isinstance(creation, ast.Assign) else []
    if any(isinstance(target, ast.Subscript) for target in targets):
        return f", before line {line} stored it"
    if _awaits(creation) or not rest:
        return ", before its creator went on"
    # The statement at which the creator pauses counts only if nothing comes before it.
    unpaused = list(takewhile(lambda statement: not _awaits(statement), rest)) or rest[:1]
    used = _names_used_by(coroutine)
    following = next((statement for statement in unpaused if used & _names_in(statement)), unpaused[0])
    names = {target.id for target in targets if isinstance(target, ast.Name)}
    uses_task = any(isinstance(node, ast.Name) and node.id in names for node in ast.walk(following))
    code = ast.unparse(following).partition("\n")[0]
    if uses_task and (isinstance(following, ast.Assign) or ".add(" in code or ".append(" in code):
        return f", before line {following.lineno} stored it"
    return f", before line {following.lineno} ran: {words.clipped(code, 80)}"


def _awaits(statement: ast.stmt) -> bool:
    return isinstance(getattr(statement, "value", None), ast.Await)
