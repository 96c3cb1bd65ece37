"""A task caught its cancellation and went on with its work."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from aiowhy.analysis.phrases import at, canceller
from aiowhy.model import NONE, Model
from aiowhy.model.kinds import Canceller, End
from aiowhy.model.table import Indexes, pick
from aiowhy.rules.catching import Catcher, Doubt, find_catcher
from aiowhy.rules.run import Fact, Fault, Run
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
    stacks = _stacks(model, rows)
    first: dict[tuple[int, ...], tuple[int, int, Catcher]] = {}
    counts: dict[tuple[int, ...], int] = {}
    for row, end, stack in zip(rows.tolist(), until.tolist(), stacks, strict=True):
        catcher = catcher_of(stack)
        if (
            catcher
            and _can_tell(run, row, catcher)
            and (step := _back_at_work(model, row, end, catcher)) != NONE
        ):
            first.setdefault(stack, (row, step, catcher))
            counts[stack] = counts.get(stack, 0) + 1
    for stack, (row, step, catcher) in first.items():
        yield _describe(model, row, step, catcher, counts[stack])


def _outlived(model: Model) -> tuple[Indexes, Indexes]:
    """The cancellations after which a task paused again, and the step by which each was withdrawn."""
    cancels, steps, tasks = model.table("cancels"), model.steps, model.tasks
    rows = np.flatnonzero(pick(steps.state, cancels.delivered, 0) >= format.YIELD)
    if not len(rows):
        return rows, rows
    rows = rows[np.unique(cancels.delivered[rows], return_index=True)[1]]
    task, delivered = cancels.task[rows], cancels.delivered[rows]
    # A request is passed on to an awaited task. If that one does not end cancelled, nothing is raised here.
    passed_on = (steps.waited[delivered] == format.TASK) & (
        steps.source[delivered] != format.FUTURE_CANCELLED
    )
    passed_on &= cancels.time[rows] < steps.since[delivered]
    last = tasks.last_step[task]
    only_put_off = (tasks.end[task] == End.CANCELLED) & ~np.isin(last, cancels.delivered)

    withdrawn = model.table("uncancels")
    known = np.flatnonzero((withdrawn.step != NONE) & (withdrawn.task != NONE))
    keys = withdrawn.task[known].astype(np.int64) * len(steps) + withdrawn.step[known]
    order = np.argsort(keys, kind="stable")
    found = np.append(known[order], NONE)[
        keys[order].searchsorted(task.astype(np.int64) * len(steps) + delivered)
    ]
    found[pick(withdrawn.task, found) != task] = NONE
    until = pick(withdrawn.step, found, len(steps))
    keep = ~passed_on & ~only_put_off & (until > delivered) & (pick(withdrawn.site, found, 0) == 0)
    keep &= steps.previous[delivered] != NONE
    return rows[keep], until[keep]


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


def _back_at_work(model: Model, row: int, until: int, catcher: Catcher) -> int:
    """The first step after the cancellation that paused in something other than cleanup."""
    cancels, steps = model.table("cancels"), model.steps
    step = int(cancels.delivered[row])
    cancelled_at = model.sites[steps.site[steps.previous[step]]]
    for _ in range(_MOST_PAUSES):
        if step == NONE or step >= until:
            break
        if steps.site[step] and catcher.is_work(model.sites[steps.site[step]], cancelled_at):
            return step
        step = int(steps.next[step])
    return NONE


def _describe(model: Model, row: int, step: int, catcher: Catcher, count: int) -> Fault:
    cancels, steps = model.table("cancels"), model.steps
    delivered, label = cancels.delivered[row], model.tasks.label(cancels.task[row])
    raised_at = steps.site[steps.previous[delivered]]
    return Fault(
        catcher.site,
        f"{label} was cancelled, but `{catcher.construct}` caught that, and the task carried on.",
        _FIX_SUPPRESS if "suppress" in catcher.construct else _FIX,
        [
            Fact(f"{canceller(model, row)} cancelled {label}", cancels.site[row], cancels.step[row]),
            Fact(f"CancelledError was raised in it{at(model, raised_at)}", raised_at, delivered),
            Fact(f"it went on, and paused again{at(model, steps.site[step])}", steps.site[step], step),
        ],
        count,
    )
