"""A task caught its cancellation and went on with its work."""

import operator
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from aiowhy.analysis.phrases import at, canceller
from aiowhy.model import NONE, Model
from aiowhy.model.kinds import Canceller, End
from aiowhy.model.places import Site
from aiowhy.model.table import Flags, Groups, Indexes, pick
from aiowhy.rules.catching import Catcher, Doubt, find_catcher
from aiowhy.rules.run import Fact, Fault, Index, Run, groups
from aiowhy_probe import format

# Whether a pause is work and not cleanup, given the line at which the task was cancelled.
IsWork = Callable[[Site, Site], bool]

# How many of the pauses after a cancellation are looked at.
_MOST_PAUSES = 200
_FIX = "Let CancelledError through: catch Exception instead, or end the handler with `raise`."
_FIX_AWAITED = (
    "That line cannot tell this task's cancellation from that of a task which it awaits. "
    "Wait with asyncio.wait([task]), or raise again if asyncio.current_task().cancelling()."
)


def faults(run: Run) -> Iterator[Fault]:
    model, cancels = run.model, run.model.table("cancels")
    rows, until = _outlived(model) if len(cancels) else (np.zeros(0, np.int32),) * 2
    if not len(rows):
        return
    inner = _raised_in(model, rows)
    stacks = _stacks(model, inner)
    numbers = {stack: number for number, stack in enumerate(dict.fromkeys(stacks))}
    ends = (model.tasks.end[cancels.task[each]] for each in (rows, inner))
    stopping = _while_stopping(run, rows)
    circumstances = [cancels.via[rows], cancels.by[rows], cancels.process[rows], inner == rows, *ends]
    paused_at = model.steps.site[cancels.delivered[rows]]
    for alike in groups(np.array([numbers[stack] for stack in stacks]), paused_at, stopping, *circumstances):
        first = alike[0]
        catcher = find_catcher(run.syntax, [model.sites[site] for site in stacks[first]])
        if catcher is None:
            continue
        is_work = _test_for_work(run, int(rows[first]), int(inner[first]), catcher, stopping[first])
        if is_work is None:
            continue
        pauses = _first_pauses(model, rows[alike], until[alike], is_work, catcher.may_leave)
        if len(found := np.flatnonzero(pauses != NONE)):
            shown = alike[found[0]]
            yield _describe(model, rows[shown], inner[shown], pauses[found[0]], catcher, len(found))


def _test_for_work(run: Run, row: int, inner: int, catcher: Catcher, stopping: bool) -> IsWork | None:
    model = run.model
    if not _can_tell(run, row, catcher):
        return None
    if inner == row:
        return partial(catcher.is_work, stopping)
    # The awaited task took the cancellation and returned, so this one never learned of it.
    returned = model.tasks.end[model.table("cancels").task[inner]] == End.RETURNED
    return operator.eq if returned and not catcher.doubt else None


def _outlived(model: Model) -> tuple[Indexes, Indexes]:
    """The cancellations after which a task paused again, and the step by which each was withdrawn."""
    cancels, steps, tasks = model.table("cancels"), model.steps, model.tasks
    rows = np.flatnonzero(pick(steps.state, cancels.delivered, 0) >= format.YIELD)
    if not len(rows):
        return rows, rows
    rows = rows[np.unique(cancels.delivered[rows], return_index=True)[1]]
    task, delivered = cancels.task[rows], cancels.delivered[rows]
    only_put_off = (tasks.end[task] == End.CANCELLED) & ~np.isin(tasks.last_step[task], cancels.delivered)
    withdrawn, withdrawal = model.table("uncancels"), _next_uncancel(model, task, delivered)
    until = pick(withdrawn.step, withdrawal, len(steps))
    by_user = pick(withdrawn.site, withdrawal, 0) != 0
    keep = ~only_put_off & ~by_user & (until > delivered) & (steps.previous[delivered] != NONE)
    return rows[keep], until[keep]


def _next_uncancel(model: Model, task: Indexes, step: Indexes) -> Indexes:
    """Each task's first row of `uncancels` in its step or later."""
    withdrawn, size = model.table("uncancels"), len(model.steps)
    known = np.flatnonzero((withdrawn.step != NONE) & (withdrawn.task != NONE))
    keys = Groups(withdrawn.task[known].astype(np.int64) * size + withdrawn.step[known])
    positions = keys.keys.searchsorted(task.astype(np.int64) * size + step)
    found: Indexes = np.append(known[keys.order], NONE)[positions]
    found[pick(withdrawn.task, found) != task] = NONE
    return found


def _raised_in(model: Model, rows: Indexes) -> Indexes:
    """A request passes to an awaited task, in the next row, and stays there unless that ends cancelled."""
    cancels, steps = model.table("cancels"), model.steps
    rows = rows.copy()
    moving = np.arange(len(rows))
    while len(moving):
        row, delivered = rows[moving], cancels.delivered[rows[moving]]
        following = np.minimum(row + 1, len(cancels) - 1)
        stays_there = (delivered != NONE) & (steps.waited[delivered] == format.TASK)
        stays_there &= steps.source[delivered] != format.FUTURE_CANCELLED
        stays_there &= (following > row) & (cancels.via[following] == cancels.via[row])
        moving = moving[stays_there & (cancels.time[row] < steps.since[delivered])]
        rows[moving] += 1
    return rows


def _while_stopping(run: Run, rows: Indexes) -> Flags:
    """Whether each cancellation came after Ctrl-C, or another signal that asked its process to stop."""
    cancels = run.model.table("cancels")
    asked = np.full(len(run.model.processes), np.inf)
    for process, when in run.interruptions:
        asked[process] = min(asked[process], when)
    stopping: Flags = asked[cancels.process[rows]] <= cancels.time[rows]
    return stopping


def _stacks(model: Model, rows: Indexes) -> list[tuple[int, ...]]:
    """The user's lines at which each cancellation was raised, outermost first."""
    cancels, stacks, steps = model.table("cancels"), model.table("cancel_stacks"), model.steps
    chosen = np.isin(stacks.task, cancels.task[rows])
    recorded: dict[tuple[int, float], list[int]] = {}
    for task, time, site in zip(
        *(stacks.columns[name][chosen].tolist() for name in ("task", "time", "site")), strict=True
    ):
        recorded.setdefault((task, time), []).append(site)
    innermost = pick(steps.site, pick(steps.previous, cancels.delivered[rows]), 0).tolist()
    requests = zip(cancels.task[rows].tolist(), cancels.time[rows].tolist(), strict=True)
    return [
        (*recorded.get(request, [site])[:-1], site) for request, site in zip(requests, innermost, strict=True)
    ]


def _can_tell(run: Run, row: int, catcher: Catcher) -> bool:
    model, cancels = run.model, run.model.table("cancels")
    task = cancels.task[row]
    process = cancels.process[row]
    if model.trace.records[process].lost_between:
        return False
    if model.tasks.end[task] == End.PENDING and not run.is_over[process] and catcher.may_cancel_later():
        return False
    if catcher.defers and model.tasks.end[task] != End.PENDING:
        return False
    if catcher.doubt < Doubt.CONVERTS:
        return True
    # A timeout of the program's or a library's own making turns its cancellation into another exception.
    by_user = cancels.by[row] == Canceller.TASK and model.sites.is_user[cancels.via[row]]
    return bool(by_user or cancels.by[row] == Canceller.SHUTDOWN or model.sites[cancels.via[row]].is_asyncio)


def _first_pauses(model: Model, rows: Indexes, until: Indexes, is_work: IsWork, may_leave: bool) -> Indexes:
    """After each of these cancellations, which are alike, the first step that paused at work."""
    steps = model.steps
    step = model.table("cancels").delivered[rows]
    cancelled = steps.previous[step]
    cancelled_at = model.sites[steps.site[cancelled[0]]]
    unwinding = np.full(len(rows), may_leave)
    found, searching = np.full(len(rows), NONE, np.int32), np.arange(len(rows))
    for _ in range(_MOST_PAUSES):
        sites = np.unique(steps.site[step])
        working = [site for site in sites if site and is_work(model.sites[site], cancelled_at)]
        unwinding[searching] &= _may_still_unwind(model, cancelled[searching], step)
        at_work = np.isin(steps.site[step], working) & ~unwinding[searching]
        found[searching[at_work]] = step[at_work]
        step = steps.next[step]
        goes_on = ~at_work & (step != NONE) & (step < until[searching])
        step, searching = step[goes_on], searching[goes_on]
        if not len(step):
            break
    return found


def _may_still_unwind(model: Model, cancelled: Indexes, step: Indexes) -> Flags:
    """The cancelled await can pause on its way out, as a task group does, and a condition for its lock.

    That looks like another round of the loop, except that a new round waits as the cancelled one did.
    """
    steps = model.steps
    unwinds: Flags = steps.state[step] != steps.state[cancelled]
    if (in_group := steps.state[step] == format.TASK_GROUP).any():
        unwinds |= in_group & ~np.isin(step, model.tasks.step)
    unwinds &= steps.site[step] == steps.site[cancelled]
    return unwinds


def _fix(construct: str, awaited_a_task: bool) -> str:
    if awaited_a_task and construct.endswith(("CancelledError", "CancelledError)")):
        return _FIX_AWAITED
    if construct.startswith("except"):
        return _FIX
    if construct.endswith("finally"):
        return "A jump out of `finally` drops the exception. Move it after the `try` statement."
    if construct.startswith("with "):
        return "Make the context manager let CancelledError through: it should suppress Exception at most."
    return "Let CancelledError through: suppress Exception at most."


def _describe(model: Model, row: Index, inner: Index, step: Index, catcher: Catcher, count: int) -> Fault:
    cancels, steps = model.table("cancels"), model.steps
    label, delivered = model.tasks.label(cancels.task[row]), cancels.delivered[inner]
    raised_at = steps.site[steps.previous[delivered]]
    where = "it" if inner == row else f"{model.actor(delivered)}, which it awaited,"
    return Fault(
        catcher.site,
        f"{label} was cancelled, but `{catcher.construct}` caught that, and the task carried on.",
        _fix(catcher.construct, inner == row and steps.waited[delivered] in (format.TASK, format.GATHER)),
        [
            Fact(f"{canceller(model, int(row))} cancelled {label}", cancels.site[row], cancels.step[row]),
            Fact(f"CancelledError was raised in {where}{at(model, raised_at)}", raised_at, delivered),
            Fact(f"{label} went on, and paused again{at(model, steps.site[step])}", steps.site[step], step),
        ],
        count,
    )
