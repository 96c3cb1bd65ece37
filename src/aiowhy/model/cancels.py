"""Who asked for each cancellation, and in which step it arrived."""

import numpy as np

from aiowhy.model.kinds import Canceller
from aiowhy.model.places import Site, Sites
from aiowhy.model.steps import Steps
from aiowhy.model.table import NONE, Flags, Indexes, Table, pick
from aiowhy_probe import format

# The functions of asyncio and of well-known libraries that cancel on behalf of something, by their last name.
_CANCELLERS = {
    "_cancel_all_tasks": Canceller.SHUTDOWN,
    "_cancel_tasks": Canceller.SHUTDOWN,
    "_on_sigint": Canceller.SHUTDOWN,
    "_on_timeout": Canceller.TIMEOUT,
    "_cancel_and_wait": Canceller.TIMEOUT,
    "wait_for": Canceller.TIMEOUT,
    "timeout": Canceller.TIMEOUT,
    "_timeout": Canceller.TIMEOUT,
    "_abort": Canceller.TASK_GROUP,
    "_on_task_done": Canceller.TASK_GROUP,
    "task_done": Canceller.TASK_GROUP,
}
# From Python 3.15, a program can ask a task group to cancel its tasks and its body.
GROUP_CANCEL = "TaskGroup.cancel"


def _canceller(site: Site) -> int:
    if site.is_user:
        return Canceller.NOBODY
    if site.function == GROUP_CANCEL:
        return Canceller.TASK_GROUP
    return _CANCELLERS.get(site.function.rpartition(".")[2], Canceller.NOBODY)


def describe_cancels(cancels: Table, steps: Steps, sites: Sites) -> Table:
    """Add the columns `by`, a Canceller, and `delivered`, the task's step that followed the request."""
    by_site = np.array([_canceller(sites[index]) for index in range(len(sites))], np.uint8)
    by = by_site[cancels.via]
    by = np.where(by, by, by_site[pick(steps.callback, cancels.step, 0)])
    in_task = pick(steps.task, cancels.step) != NONE
    cancels.columns["by"] = np.where(by, by, np.where(in_task, Canceller.TASK, Canceller.CALLBACK)).astype(
        np.uint8
    )
    cancels.columns["delivered"] = _next_steps(cancels, steps) if len(cancels) else np.zeros(0, np.int32)
    return cancels


def taken_back(cancels: Table, uncancels: Table, sites: Sites) -> Flags:
    """The requests that a timeout or a task group made of its own task, and withdrew at its block's end."""
    spent = np.zeros(len(cancels), np.bool_)
    by_scopes = np.flatnonzero((uncancels.site == 0) & (uncancels.task != NONE))
    if not len(by_scopes):
        return spent
    of_host = sites.flags(lambda site: site.function in ("TaskGroup._on_task_done", GROUP_CANCEL))[
        cancels.via
    ]
    rows = np.flatnonzero((cancels.by == Canceller.TIMEOUT) | of_host)
    # Complex numbers sort by their real part first: by task, and then by time.
    keys = cancels.task[rows] + 1j * cancels.time[rows]
    order = np.argsort(keys)
    rows, keys = rows[order], keys[order]
    # Each takes back its task's latest request that still stands. Nested scopes need a round for each level.
    while len(by_scopes):
        task = uncancels.task[by_scopes]
        latest = pick(rows, keys.searchsorted(task + 1j * uncancels.time[by_scopes], "right") - 1)
        has_one = pick(cancels.task, latest) == task
        taken, first = np.unique(latest[has_one], return_index=True)
        spent[taken] = True
        by_scopes = np.delete(by_scopes[has_one], first)
        rows, keys = rows[~spent[rows]], keys[~spent[rows]]
    return spent


def _next_steps(cancels: Table, steps: Steps) -> Indexes:
    resumed = steps.by_task.order[steps.source[steps.by_task.order] != format.EAGER]
    keys = steps.task[resumed].astype(np.int64) * (len(steps) + 1) + resumed
    earliest = np.maximum(steps.start.searchsorted(cancels.time), cancels.step + 1)
    found = keys.searchsorted(cancels.task.astype(np.int64) * (len(steps) + 1) + earliest)
    following = pick(resumed, np.where(found < len(resumed), found, NONE))
    following[(pick(steps.task, following) != cancels.task) | (cancels.task == NONE)] = NONE
    return following
