"""A task was still unfinished when its loop shut down, and nobody had cancelled it."""

from collections.abc import Iterator

import numpy as np

from aiowhy.analysis.phrases import at, runner_of
from aiowhy.model import NONE
from aiowhy.model.kinds import Canceller, End, Start
from aiowhy.model.table import Flags, Indexes, Times, one_of, pick
from aiowhy.rules import facts
from aiowhy.rules.collected_task import collected_at_work
from aiowhy.rules.run import Fact, Fault, Run, repeats
from aiowhy.rules.task_places import place_of
from aiowhy_probe import format

_FIX = (
    "Await the task, or start it in an asyncio.TaskGroup. If it is meant to be cut short, cancel it yourself."
)


def faults(run: Run) -> Iterator[Fault]:
    model, tasks = run.model, run.model.tasks
    cancel = _shutdown_cancels(run)
    left = (cancel != NONE) | _left_pending(run)
    if not left.any():
        return
    time = pick(model.table("cancels").time, cancel, np.inf)
    stopped = _last_pauses(run, time)
    excused = _already_cancelled(run) | _interrupted(run, time) | _ended_by_exit(run, left) | _revived(run)
    # A library's task that runs the user's code is the user's to end only if the user's line asked for it,
    # and while it stands in that code. A server's request is not, nor is the closing of a dropped generator.
    asked_for = (run.task_site == tasks.site) & (tasks.site != 0) & (pick(model.steps.site, stopped, 0) != 0)
    is_users = run.users_task & ((tasks.handler == 0) | asked_for)
    # One that another task waits for shares that task's fate, and needs no finding of its own.
    owners = left & (is_users | excused)
    in_group = tasks.made_through("TaskGroup.create_task")
    covered = run.awaited_in(stopped[owners & (stopped != NONE)]) | (
        in_group & pick(owners, tasks.parent, False)
    )
    covered |= _wrapped(run, stopped[owners & ~excused & (stopped != NONE)])
    chosen = np.flatnonzero(left & is_users & ~excused & ~covered & run.judged)
    for task, count in repeats(chosen, run.task_site[chosen], tasks.function[chosen]):
        yield _describe(run, task, int(cancel[task]), int(stopped[task]), count)


def _shutdown_cancels(run: Run) -> Indexes:
    """For each task, the first row of `cancels` in which a shutdown cancelled it."""
    cancels = run.model.table("cancels")
    rows = np.flatnonzero((cancels.by == Canceller.SHUTDOWN) & (cancels.task != NONE))[::-1]
    first = np.full(len(run.model.tasks), NONE, np.int32)
    first[cancels.task[rows]] = rows
    return first


def _left_pending(run: Run) -> Flags:
    tasks = run.model.tasks
    unfinished = one_of(tasks.end, End.PENDING, End.COLLECTED)
    if not unfinished.any():
        return unfinished
    closed = np.isfinite(run.loop_times(format.LOOP_CLOSED))
    whole = np.array([not record.lost_between for record in run.model.trace.records], np.bool_)
    hung = np.array([bool(record.notes["hung"]) for record in run.model.trace.records], np.bool_)
    exited = run.is_over & run.has_end & ~hung & (not run.model.trace.exit.get("timed_out"))
    finished_loop = (closed & whole[run.loop_process]) | exited[run.loop_process]
    # The task that ends the process is not left behind by it.
    running = pick(run.model.steps.state, tasks.last_step, 0) == format.RUNNING
    left: Flags = unfinished & pick(finished_loop, tasks.loop, False) & ~running & ~collected_at_work(run)
    return left


def _last_pauses(run: Run, time: Times) -> Indexes:
    """Each task's last step before its time."""
    steps = run.model.steps
    rows = np.flatnonzero((steps.task != NONE) & (steps.start < time[steps.task]))
    last = np.full(len(time), NONE, np.int32)
    last[steps.task[rows]] = rows
    return last


def _already_cancelled(run: Run) -> Flags:
    """A timeout withdraws its request once it has been handled."""
    size = len(run.model.tasks) + 1
    cancels, withdrawn = run.model.table("cancels"), run.model.table("uncancels")
    requests = np.bincount(cancels.task[cancels.by != Canceller.SHUTDOWN] + 1, minlength=size)
    return (requests > np.bincount(withdrawn.task + 1, minlength=size))[1:]


def _interrupted(run: Run, time: Times) -> Flags:
    model, events = run.model, run.model.table("loops")
    born = np.full(len(model.loops), np.inf)
    np.minimum.at(born, model.steps.loop, model.steps.start)
    np.minimum.at(born, events.loop[events.loop != NONE], events.time[events.loop != NONE])
    first_signal = np.full(len(model.loops), np.inf)
    for process, when in run.interruptions:
        first_signal[(run.loop_process == process) & (born <= when) & (when < first_signal)] = when
    signalled = pick(first_signal, model.tasks.loop, np.inf)
    # Outside a loop, Ctrl-C leaves no mark in the process itself.
    from_outside = np.isinf(time) & run.was_stopped
    interrupted: Flags = (np.isfinite(signalled) & (signalled <= time)) | from_outside
    return interrupted


def _ended_by_exit(run: Run, left: Flags) -> Flags:
    """The main task, when another ended the program with sys.exit()."""
    tasks = run.model.tasks
    exited = pick(np.isfinite(run.loop_times(format.LOOP_EXITED)), tasks.loop, False)
    ended: Flags = left & exited & (tasks.parent == NONE)
    ended[ended] = [bool(runner_of(run.model, task)) for task in np.flatnonzero(ended).tolist()]
    return ended


def _revived(run: Run) -> Flags:
    """A collected task whose cleanup awaits lives on, and is then met as a task that nothing made."""
    tasks = run.model.tasks
    unmade = (tasks.step == NONE) & (tasks.site == 0)
    revived: Flags = unmade & np.isin(tasks.coroutine, tasks.coroutine[tasks.end == End.COLLECTED])
    return revived


def _wrapped(run: Run, pauses: Indexes) -> Flags:
    """The tasks that these steps waited for through shield() or as_completed(), which pass no cancel() on."""
    model, tasks = run.model, run.model.tasks
    wrapped = np.zeros(len(tasks), np.bool_)
    makers = tasks.parent[tasks.made_through("shield") | tasks.made_through("as_completed")]
    for step in pauses[np.isin(model.steps.task[pauses], makers)].tolist():
        wrapped[model.shielded_tasks(step) or model.tasks_of_as_completed(step)] = True
    return wrapped


def _describe(run: Run, task: int, cancel: int, stopped: int, count: int) -> Fault:
    model, tasks = run.model, run.model.tasks
    label = tasks.label(task)
    where = at(model, model.steps.site[stopped]) if stopped != NONE else ""
    if tasks.start[task] == Start.NEVER:
        ending = "shutdown cancelled it" if cancel != NONE else "its loop ended"
        message = f"{label} never started: {ending} before its first line."
    elif cancel != NONE:
        message = f"{label} never finished: shutdown cancelled it while it waited{where}."
    else:
        message = f"{label} never finished: its loop ended while it waited{where}."
    evidence = facts.creation(model, task) + ([facts.pause(model, stopped)] if stopped != NONE else [])
    if cancel != NONE and (delivered := model.table("cancels").delivered[cancel]) != NONE:
        evidence.append(Fact("shutdown's cancellation reached it", step=delivered))
    return Fault(place_of(run, task), message, _FIX, evidence, count)
