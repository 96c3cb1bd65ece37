"""A task caught its cancellation and went on with its work."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np

from aiowhy.analysis.phrases import at, canceller
from aiowhy.model import NONE, Model
from aiowhy.model.kinds import Canceller, End
from aiowhy.model.places import Site
from aiowhy.model.table import Groups, Indexes, pick
from aiowhy.rules.catching import Catcher, Doubt, find_catcher
from aiowhy.rules.run import Fact, Fault, Run
from aiowhy.rules.syntax import bare_name
from aiowhy_probe import format

# How many of the pauses after a cancellation are looked at.
_MOST_PAUSES = 200
_FIX = "Let CancelledError through: catch Exception instead, or end the handler with `raise`."
_FIX_SUPPRESS = (
    "suppress() cannot tell this task's cancellation from that of a task which it awaits. "
    "Wait with asyncio.wait([task]), or raise again if asyncio.current_task().cancelling()."
)


def faults(run: Run) -> Iterator[Fault]:
    model, cancels = run.model, run.model.table("cancels")
    if not len(cancels):
        return

    @cache
    def catcher_of(stack: tuple[int, ...]) -> Catcher | None:
        return find_catcher(run.syntax, [model.sites[site] for site in stack])

    rows, until = _outlived(model)
    raised_in = _raised_in(model, rows)
    found: dict[tuple[int, ...], Fault] = {}
    for row, end, inner, stack in zip(
        rows.tolist(), until.tolist(), raised_in.tolist(), _stacks(model, raised_in), strict=True
    ):
        catcher = catcher_of(stack)
        if catcher is None or not _can_tell(run, row, catcher):
            continue
        if inner == row:
            step = _first_pause(model, row, end, partial(catcher.is_work, _is_ctrl_c(model, row)))
        elif model.tasks.end[cancels.task[inner]] == End.RETURNED and not catcher.doubt:
            # The awaited task took the cancellation and returned, so this one never learned of it.
            step = _first_pause(model, row, end, operator.eq)
        else:
            continue
        if step != NONE:
            first = found.get(stack)
            found[stack] = (
                replace(first, count=first.count + 1)
                if first
                else _describe(model, row, inner, step, catcher)
            )
    yield from found.values()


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


def _is_ctrl_c(model: Model, row: int) -> bool:
    return bare_name(model.sites[model.table("cancels").via[row]]) == "_on_sigint"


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
    if catcher.doubt < Doubt.CONVERTS:
        return True
    # A timeout of the program's or a library's own making turns its cancellation into another exception.
    by_user = cancels.by[row] == Canceller.TASK and model.sites.is_user[cancels.via[row]]
    return bool(by_user or cancels.by[row] == Canceller.SHUTDOWN or model.sites[cancels.via[row]].is_asyncio)


def _first_pause(model: Model, row: int, until: int, is_work: Callable[[Site, Site], bool]) -> int:
    """The first step after the cancellation that paused at work, given where the task had stood."""
    cancels, steps = model.table("cancels"), model.steps
    step = int(cancels.delivered[row])
    cancelled_at = model.sites[steps.site[steps.previous[step]]]
    for _ in range(_MOST_PAUSES):
        if step == NONE or step >= until:
            break
        if steps.site[step] and is_work(model.sites[steps.site[step]], cancelled_at):
            return step
        step = int(steps.next[step])
    return NONE


def _describe(model: Model, row: int, inner: int, step: int, catcher: Catcher) -> Fault:
    cancels, steps = model.table("cancels"), model.steps
    label, delivered = model.tasks.label(cancels.task[row]), cancels.delivered[inner]
    raised_at = steps.site[steps.previous[delivered]]
    where = "it" if inner == row else f"{model.actor(delivered)}, which it awaited,"
    return Fault(
        catcher.site,
        f"{label} was cancelled, but `{catcher.construct}` caught that, and the task carried on.",
        _FIX_SUPPRESS if "suppress" in catcher.construct else _FIX,
        [
            Fact(f"{canceller(model, row)} cancelled {label}", cancels.site[row], cancels.step[row]),
            Fact(f"CancelledError was raised in {where}{at(model, raised_at)}", raised_at, delivered),
            Fact(f"{label} went on, and paused again{at(model, steps.site[step])}", steps.site[step], step),
        ],
    )
