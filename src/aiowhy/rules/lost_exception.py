"""An exception that no code of the program ever saw."""

import ast
from collections.abc import Iterator
from itertools import takewhile

import numpy as np

from aiowhy.analysis import words
from aiowhy.analysis.phrases import at, raised
from aiowhy.model import NONE
from aiowhy.model.kinds import End
from aiowhy.model.places import NO_SITE, Site
from aiowhy.model.table import Flags, Indexes, one_of, pick
from aiowhy.rules import facts
from aiowhy.rules.run import Fact, Fault, Run, repeats
from aiowhy.rules.syntax import bare_name, covers, last_name
from aiowhy.rules.task_places import place_of
from aiowhy_probe import format

# By `errors.hidden`: what became of it, and the fix.
_ENDINGS = {
    format.NOT_HIDDEN: (
        "nothing awaited it or read its exception",
        "Await it, start it in an asyncio.TaskGroup, or read exception() in a done-callback.",
    ),
    format.BY_CANCEL: (
        "cancel(){at} came after the failure, which switches off even asyncio's warning",
        "Await it after cancel(): that raises the error if it had already failed.",
    ),
    format.BY_GATHER: (
        "gather() had already ended, and dropped this exception without a warning",
        "Use an asyncio.TaskGroup, or pass return_exceptions=True and look at every result.",
    ),
    format.BY_WAIT: (
        "wait() returned, and nothing read its result",
        "Call result() on every task that wait() gives back as done.",
    ),
    format.BY_SHIELD: (
        "the await of its shield() had been cancelled, so nobody received the exception",
        "Keep the shielded task and await it later, or handle the error inside it.",
    ),
    format.BY_THREAD_FUTURE: (
        "nothing read the future that run_coroutine_threadsafe() returned, which never warns",
        "Call result() on that future, or handle the error inside the coroutine.",
    ),
    format.BY_SHUTDOWN: (
        "shutdown had cancelled it, so nobody was left to receive the exception",
        "Cancel and await the task before the program ends.",
    ),
    format.IN_CALLBACK: (
        "a callback has no caller to raise to, so asyncio only logged it",
        "Handle the error in the callback, or do the work in a task that is awaited.",
    ),
}
_SO_FAR = "nothing has read its exception so far"


def faults(run: Run) -> Iterator[Fault]:
    return _unread(run, for_good=True)


def suspicions(run: Run) -> Iterator[Fault]:
    """In a program that still runs, a task that has failed is worth knowing of before that is certain."""
    return _unread(run, for_good=False)


def _unread(run: Run, for_good: bool) -> Iterator[Fault]:
    errors = run.model.table("errors")
    if not len(errors):
        return
    rows = _last_rows(run)
    chosen = _is_final(run, rows) if for_good else _had_time(run, rows) & ~_is_final(run, rows)
    rows = rows[chosen & ~_has_waiter(run, rows) & pick(run.judged, errors.task[rows], True)]
    # An exception from before the recording began belongs to an earlier one.
    rows = rows[(errors.time[rows] >= 0) | run.model.trace.wrapped | run.model.trace.skipped]
    tracebacks: dict[tuple[int, ...], int] = {}
    kinds = [tracebacks.setdefault(tuple(errors.values[row]["traceback"]), len(tracebacks)) for row in rows]
    made = pick(run.task_site, errors.task[rows], 0)
    callback = pick(run.model.steps.callback, errors.step[rows], 0)
    for row, count in repeats(rows, np.array(kinds, np.int32), made, errors.site[rows], callback):
        if not _was_raised_too(run, run.model.sites[errors.site[row]]):
            yield _describe(run, row, count, for_good)


def _was_raised_too(run: Run, set_at: Site) -> bool:
    """A handler may share its exception through a future, in case others wait, and raise it to its caller."""
    return any(
        covers(handler, set_at.line)
        and isinstance(last := handler.body[-1], ast.Raise)
        and last_name(last.exc) in ("", handler.name)
        and any(last_name(node) == handler.name for node in run.syntax.expressions(set_at))
        for statement in run.syntax.path(set_at)
        if isinstance(statement, ast.Try)
        for handler in statement.handlers
    )


def _last_rows(run: Run) -> Indexes:
    errors = run.model.table("errors")
    keys = errors.error * len(run.model.processes) + errors.process
    rows: Indexes = np.sort(len(errors) - 1 - np.unique(keys[::-1], return_index=True)[1])
    unread: Indexes = rows[errors.fate[rows] != format.READ]
    return unread


def _is_final(run: Run, rows: Indexes) -> Flags:
    """Whether it is too late for the exception to be read."""
    errors = run.model.table("errors")
    process = errors.process[rows]
    loop = np.maximum(
        pick(run.model.steps.loop, errors.step[rows]), pick(run.model.tasks.loop, errors.task[rows])
    )
    closed = pick(np.isfinite(run.loop_times(format.LOOP_CLOSED)), loop, False) & run.has_end[process]
    stranded = np.isin(loop, list(run.stranded))
    had_time = _had_time(run, rows)
    final: Flags = (
        (errors.fate[rows] != format.UNREAD) | closed | stranded | (run.is_over[process] & had_time)
    )
    return final


def _had_time(run: Run, rows: Indexes) -> Flags:
    errors = run.model.table("errors")
    process = errors.process[rows]
    last_time = np.array([each.last_time for each in run.model.processes])[process]
    had_time: Flags = run.has_end[process] | (last_time - errors.time[rows] >= format.UNREAD_SECONDS)
    return had_time


def _has_waiter(run: Run, rows: Indexes) -> Flags:
    """Tasks whose exception went straight to a task that awaited them, or that is still waiting for more."""
    model = run.model
    errors, awaited, steps = model.table("errors"), model.table("awaited_tasks"), model.steps
    waiter = pick(steps.task, awaited.step)
    waits_on = (pick(model.tasks.last_step, waiter) == awaited.step) & (
        pick(model.tasks.end, waiter, End.RETURNED) == End.PENDING
    )
    # The wake-up reads the exception in compiled code, which no hook sees.
    direct = one_of(pick(steps.state, awaited.step, 0), format.TASK) & (awaited.task != NONE)
    woken = pick(steps.next, awaited.step) > pick(model.tasks.last_step, awaited.task)
    received = np.isin(errors.task[rows], awaited.task[direct & woken])
    received &= (errors.fate[rows] != format.LOGGED) | (errors.hidden[rows] == format.BY_SHUTDOWN)
    expected = pick(run.awaited_in(awaited.step[waits_on]), errors.task[rows], False)
    has_waiter: Flags = received | (expected & (errors.fate[rows] == format.UNREAD))
    return has_waiter


def _describe(run: Run, row: int, count: int, for_good: bool) -> Fault:
    model, errors = run.model, run.model.table("errors")
    sites, error = model.sites, errors.values[row]
    task, step, hidden = errors.task[row], errors.step[row], int(errors.hidden[row])
    frames = [site for site in error["traceback"] if site and not sites[site].is_asyncio]
    own = [site for site in frames if sites.is_user[site]]
    failure = words.error(error["type"], error["message"])
    evidence = []
    if task != NONE and (own or run.users_task[task]):
        who = model.tasks.label(task)
        is_placed = run.users_task[task] and run.task_site[task]
        place = place_of(run, task) if is_placed else sites[(own or [0])[-1]]
        evidence = facts.creation(model, task)
    elif hidden == format.IN_CALLBACK:
        step = step if step != NONE else run.step_before(errors.time[row], errors.process[row])
        who = f"The callback {sites[own[0]].name}" if own else "A callback"
        # From a task's result(), the traceback goes on into that task's coroutine.
        called = list(takewhile(lambda site: not run.syntax.is_async(sites[site]), own)) or own
        place = sites[called[-1]] if own else _scheduled_at(run, step)
    else:
        place = sites[errors.site[row]] if errors.site[row] else _submitted_at(run, own)
        is_set_by_hand = "set_exception" in sites.code(errors.site[row])
        who = f"The future of {sites[own[0]].name}" if own and not is_set_by_hand else "A future"
    if task != NONE and error["type"].endswith("ExceptionGroup"):
        evidence += _group_failures(run, int(task))
    last = (own or [0])[-1]
    if step != NONE and (task != NONE or not own):
        evidence.append(Fact(f"it failed{at(model, last)}", step=step))
    elif step != NONE:
        evidence.append(Fact("asyncio received the exception", step=step))
    ending, fix = _ENDINGS.get(hidden, _ENDINGS[format.NOT_HIDDEN])
    ending = ending if for_good else _SO_FAR
    if errors.via[row]:
        evidence.append(Fact(f"it was cancelled{at(model, errors.via[row])}", errors.via[row]))
    message = f"{who} failed with {failure}, but {ending.format(at=at(model, errors.via[row]))}."
    return Fault(place, message, fix, evidence, count, frames[frames.index(own[0]) :] if own else frames)


def _group_failures(run: Run, task: int) -> list[Fact]:
    """An exception group's message does not say what went wrong. The last failures in its task groups do."""
    model, tasks = run.model, run.model.tasks
    failed = np.flatnonzero((tasks.end == End.RAISED) & tasks.made_through("TaskGroup.create_task"))
    members = failed[tasks.parent[failed] == task]
    leaves = members[:0]
    while len(members):
        leaves = np.append(leaves, members[~np.isin(members, tasks.parent[failed])])
        members = failed[np.isin(tasks.parent[failed], members)]
    return [
        Fact(f"in its task group, {model.actor(step)} {raised(model, model.steps.task[step])}", step=step)
        for step in np.sort(tasks.last_step[leaves])[-words.MOST_NAMED :].tolist()
    ]


def _submitted_at(run: Run, own: list[int]) -> Site:
    """For a job that reached an executor by another way than the user's own run_in_executor()."""
    if not own:
        return NO_SITE
    job, innermost = run.model.sites[own[0]], run.model.sites[own[-1]]
    return job if bare_name(job) == "<lambda>" else run.passed_by_name(bare_name(job)) or innermost


def _scheduled_at(run: Run, step: int) -> Site:
    """For a callback that failed outside the user's code, as with the wrong arguments, or in a builtin."""
    model, steps = run.model, run.model.steps
    if step == NONE or steps.task[step] != NONE:
        return NO_SITE
    callback = model.sites[steps.callback[step]]
    name = bare_name(callback)
    near = run.sites_around(steps.queued_by[step])
    return run.passed_by_name(name, near) or callback
