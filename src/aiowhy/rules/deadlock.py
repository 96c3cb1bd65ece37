"""Tasks wait for one another in a cycle, or for something that nothing is left to do."""

from collections.abc import Iterator

import numpy as np

from aiowhy.analysis import words
from aiowhy.analysis.holders import Hold, Holders
from aiowhy.analysis.phrases import at, raised, waiting_for
from aiowhy.model import NONE, Model
from aiowhy.model.kinds import End
from aiowhy.model.table import Indexes, one_of, pick, unique
from aiowhy.rules.run import Fact, Fault, Run, repeats
from aiowhy.rules.waits import FOR_LOCK, FOR_TASKS, Node, Waits
from aiowhy_probe import format

# Of the cancelled waits at one line, this many of the longest are searched for a cycle.
_MOST_MOMENTS = 100
_MOST_LISTED = 8
# A released permit is on its way to a waiter for a moment, in which the record can end.
_HANDOVER_SECONDS = 0.05

_FIX_RELEASE = "Release it on every path: `async with` does."
_FIX_HOLDER_WAITS = (
    "Its holder is waiting too. Release it before that wait, or end that wait without taking it."
)
# By the number of locks in the cycle.
_CYCLE_FIXES = (
    "Remove one of these awaits.",
    "Release it before waiting for the task.",
    "Take the locks in the same order everywhere.",
)
# By what the task waits for, the likeliest culprit first.
_FIXES = {
    format.LOCK: _FIX_RELEASE,
    format.SEMAPHORE: _FIX_RELEASE,
    format.QUEUE_JOIN: "Call task_done() for every item, in a `finally`, and keep a consumer alive.",
    format.QUEUE_PUT: "Keep a consumer running for as long as items are put.",
    format.BARRIER: "Make every party reach the barrier, or abort() it.",
    format.CONDITION: "Notify the condition on every path, and wait with wait_for(predicate).",
    format.EVENT: "Set the event on every path, failures included, or wait with a timeout.",
    format.FUTURE: "Give the future a result or an exception on every path, or wait with a timeout.",
    format.QUEUE_GET: "Tell each consumer when the work is over, with a sentinel or by cancelling it.",
}


def faults(run: Run) -> Iterator[Fault]:
    model = run.model
    paused = model.tasks.last_step[(model.tasks.end == End.PENDING) & (model.tasks.last_step != NONE)]
    moments = _cancelled_lock_waits(model)
    if not (moments or run.stranded or one_of(model.steps.state[paused], *FOR_LOCK, *FOR_TASKS).any()):
        return
    holders = Holders(model)
    seen: set[frozenset[int]] = set()
    explained = np.zeros(0, np.int32)
    searches = [(time, [Node(int(model.steps.task[step]))]) for time, step in moments]
    for time, starts in [(np.inf, _starts(model, holders, paused)), *searches]:
        waits = Waits(run, holders, time)
        for cycle in waits.cycles(starts):
            steps = [waits.pause(node.number) for node in cycle if not node.is_lock]
            if frozenset(steps) not in seen and _holds_up(run, holders, cycle, steps, time):
                seen.add(frozenset(steps))
                explained = np.append(explained, steps)
                yield _describe_cycle(run, holders, waits, steps, time)
    at_the_end = Waits(run, holders, np.inf)
    for lock in unique(holders.awaited[paused]).tolist():
        if lock != NONE and at_the_end.is_leaked(lock):
            behind = paused[holders.awaited[paused] == lock]
            if _holds_up(run, holders, [Node(lock, is_lock=True)], behind.tolist(), np.inf):
                explained = np.append(explained, behind)
                yield _describe_leak(run, holders, behind)
    for loop, time in run.stranded.items():
        waiting = _waiting_at(model, loop, time)
        if not np.isin(waiting, explained).any():
            yield from _describe_stranded(run, holders, waiting, time)


def _cancelled_lock_waits(model: Model) -> list[tuple[float, int]]:
    """Only a cancellation ends a cycle. So these are the moments, and steps, at which one may have stood."""
    cancels, steps = model.table("cancels"), model.steps
    if not len(cancels) or not len(model.table("awaited_locks")):
        return []
    paused = pick(steps.previous, cancels.delivered)
    rows = np.flatnonzero(one_of(pick(steps.state, paused, 0), *FOR_LOCK))
    site = steps.site[paused[rows]]
    rows = rows[np.lexsort((steps.end[paused[rows]] - cancels.time[rows], site))]
    site = np.sort(site)
    rows = np.sort(rows[np.arange(len(rows)) - site.searchsorted(site) < _MOST_MOMENTS])
    return list(zip(cancels.time[rows].tolist(), paused[rows].tolist(), strict=True))


def _starts(model: Model, holders: Holders, paused: Indexes) -> list[Node]:
    """Each cycle has a lock in it, or else a task that waits for an older one."""
    locks = unique(holders.awaited[paused])
    awaited = model.table("awaited_tasks")
    waiter = pick(model.steps.task, awaited.step)
    looks_back = unique(waiter[np.isin(awaited.step, paused) & (awaited.task <= waiter)])
    return [Node(lock, True) for lock in locks.tolist() if lock != NONE] + list(
        map(Node, looks_back.tolist())
    )


def _holds_up(run: Run, holders: Holders, cycle: list[Node], steps: list[int], time: float) -> bool:
    model, holds = run.model, holders.holds
    process = run.loop_process[model.steps.loop[steps[0]]]
    # A release may be in the part that is missing.
    if model.trace.records[process].lost_between:
        return False
    if time == np.inf:
        if run.is_over[process] or run.stranded or format.SEMAPHORE not in model.steps.state[steps]:
            return True
        ends = holds.end[np.isin(holds.lock, [node.number for node in cycle if node.is_lock])]
        return bool(
            ends[np.isfinite(ends)].max(initial=-np.inf) + _HANDOVER_SECONDS
            < model.processes[process].last_time
        )
    return not any(_backed_off(run, holders, step, time) for step in steps)


def _backed_off(run: Run, holders: Holders, step: int, time: float) -> bool:
    """Whether the task gave up on its lock and got it on a later try, which is a way to share locks."""
    model, holds, lock = run.model, holders.holds, holders.awaited[step]
    task, woken = model.steps.task[step], model.steps.next[step]
    if lock == NONE or woken == NONE or model.steps.source[woken] != format.FUTURE_CANCELLED:
        return False
    # Before Python 3.12, wait_for() leaves the waiting to a task of its own.
    task = task if model.sites.is_user[model.tasks.function[task]] else model.tasks.parent[task]
    return bool(np.any((holds.lock == lock) & (holds.task == task) & (holds.start > time)))


def _waiting_at(model: Model, loop: int, time: float) -> Indexes:
    """The steps after which the loop's tasks were waiting, at that time."""
    steps = model.steps
    before = np.flatnonzero((steps.loop == loop) & (steps.task != NONE) & (steps.end <= time))
    last = np.full(len(model.tasks), NONE, np.int32)
    last[steps.task[before]] = before
    last = last[(last != NONE) & (model.tasks.end != End.COLLECTED)]
    waiting: Indexes = last[steps.state[last] > format.YIELD]
    return waiting


def _site(run: Run, step: int) -> int:
    return int(run.model.steps.site[step] or run.task_site[run.model.steps.task[step]])


def _describe_cycle(run: Run, holders: Holders, waits: Waits, steps: list[int], time: float) -> Fault:
    model = run.model
    # The wait that closed the cycle comes first.
    first = steps.index(max(steps, key=lambda step: (model.steps.state[step] in FOR_LOCK, step)))
    steps = steps[first:] + steps[:first]
    names = [model.actor(step) for step in steps]
    locks = np.count_nonzero(one_of(model.steps.state[steps], *FOR_LOCK))
    if len(steps) == 1 and not locks:
        message = f"{names[0]} waits for itself to end."
        fix = "Leave asyncio.current_task() out of the tasks that it waits for."
    elif len(steps) == 1:
        message = f"{names[0]} waits for {waiting_for(model, steps[0])} that it holds itself."
        fix = "Release it before taking it again, also after an error or a timeout: `async with` does."
    else:
        message = f"{words.listed(names, most=4)} wait for each other in a cycle."
        fix = _CYCLE_FIXES[min(int(locks), 2)]
    if time != np.inf:
        lasted = words.duration(time - model.steps.end[steps].max())
        message += f" It lasted {lasted}, until a cancellation broke it."
    evidence = [fact for step in steps[:_MOST_LISTED] for fact in _wait_facts(run, holders, step, time)]
    place = next((site for step in steps if (site := _site(run, step))), 0)
    return Fault(model.sites[place], message, fix, evidence)


def _describe_leak(run: Run, holders: Holders, waiting: Indexes) -> Fault:
    model, step = run.model, int(waiting.min())
    return Fault(
        model.sites[_site(run, step)],
        f"{model.actor(step)} waits for {waiting_for(model, step)} for ever: "
        "whoever took it has ended without releasing it.",
        _FIX_RELEASE,
        _wait_facts(run, holders, step, np.inf, others=len(waiting) - 1),
    )


def _describe_stranded(run: Run, holders: Holders, waiting: Indexes, time: float) -> Iterator[Fault]:
    model, steps = run.model, run.model.steps
    rank = np.full(256, len(_FIXES))
    rank[list(_FIXES)] = range(len(_FIXES))
    waiting = waiting[run.users_task[steps.task[waiting]] | (steps.site[waiting] != 0)]
    # Among equals, a task that the program's main task depends on matters more than a bystander.
    needed = run.awaited_in(waiting) | (model.tasks.parent == NONE)
    waiting = waiting[np.lexsort((rank[steps.state[waiting]], ~needed[steps.task[waiting]]))]
    waiting = waiting[np.argsort(one_of(steps.state[waiting], *FOR_TASKS), kind="stable")]
    if not len(waiting):
        return
    evidence: list[Fact] = []
    for position, count in repeats(np.arange(len(waiting)), steps.site[waiting])[:_MOST_LISTED]:
        evidence += _wait_facts(run, holders, int(waiting[position]), time, others=count - 1)
    step = int(waiting[0])
    fix = _FIXES.get(int(steps.state[step]), _FIXES[format.FUTURE])
    if Waits(run, holders, time).is_held_across_a_wait(int(holders.awaited[step])):
        fix = _FIX_HOLDER_WAITS
    yield Fault(
        model.sites[_site(run, step)],
        f"{model.actor(step)} waits for {waiting_for(model, step)} for ever: every task is waiting, "
        "and no timer, socket, thread, child process or signal handler is left to wake one.",
        fix,
        evidence + _last_failure(run, int(steps.loop[step]), time),
    )


def _wait_facts(run: Run, holders: Holders, step: int, time: float, others: int = 0) -> list[Fact]:
    model, site = run.model, _site(run, step)
    more = f", like {words.count(others, 'other task')}" if others else ""
    lock = holders.awaited[step]
    made = f" (made{at(model, holders.made_at[lock])})" if lock != NONE and holders.made_at[lock] else ""
    wait = Fact(
        f"{model.actor(step)} waits{at(model, site)} for {waiting_for(model, step)}{made}{more}", site, step
    )
    holds = holders.at(int(lock), time) if lock != NONE else []
    return [wait, *(_hold_fact(model, hold, time) for hold in holds[: _MOST_LISTED // 2])]


def _hold_fact(model: Model, hold: Hold, time: float) -> Fact:
    who = model.tasks.label(hold.task) if hold.task != NONE else "a callback"
    last = model.tasks.last_step[hold.task] if hold.task != NONE else NONE
    gone = last != NONE and model.steps.state[last] < format.RUNNING and model.steps.end[last] <= time
    how = raised(model, hold.task) if gone and model.steps.state[last] == format.RAISED else "ended"
    ending = f"{how} without releasing it" if gone else "still holds it"
    return Fact(f"{who} took that one{at(model, hold.site)}, and {ending}", hold.site, hold.step)


def _last_failure(run: Run, loop: int, time: float) -> list[Fact]:
    """The task that should have ended the wait has often crashed."""
    model, tasks = run.model, run.model.tasks
    last = tasks.last_step[(tasks.end == End.RAISED) & (tasks.loop == loop) & run.users_task]
    return [
        Fact(f"earlier, {model.actor(step)} {raised(model, model.steps.task[step])}", step=step)
        for step in np.sort(last[model.steps.end[last] <= time])[-1:].tolist()
    ]
