"""The garbage collector destroyed a task that was still waiting."""

from collections.abc import Iterator

import numpy as np

from aiowhy.analysis import words
from aiowhy.analysis.phrases import at
from aiowhy.model import NONE
from aiowhy.model.kinds import End
from aiowhy.model.table import Flags, pick
from aiowhy.rules import facts
from aiowhy.rules.run import Fact, Fault, Run, repeats
from aiowhy.rules.task_places import place_of
from aiowhy_probe import format

_FIX = "The loop holds tasks only weakly. Keep the task until it is done, or use an asyncio.TaskGroup."


def collected_at_work(run: Run) -> Flags:
    """Tasks that were collected before their loop stopped for good. The others were merely abandoned."""
    tasks, collected = run.model.tasks, run.model.table("collected")
    stopped = run.loop_times(format.LOOP_STOPPED, format.LOOP_INTERRUPTED, format.LOOP_EXITED)
    started = run.loop_times(format.LOOP_STARTED)
    stopped[np.isfinite(started) & (started > stopped)] = np.inf
    loop = pick(tasks.loop, collected.task)
    at_work = (collected.time < pick(stopped, loop, -np.inf)) & (
        pick(tasks.first_step, collected.task) != NONE
    )
    flags = np.zeros(len(tasks), np.bool_)
    flags[collected.task[at_work]] = True
    flags &= tasks.end == End.COLLECTED
    return flags


def faults(run: Run) -> Iterator[Fault]:
    model, tasks, collected = run.model, run.model.tasks, run.model.table("collected")
    if not len(collected):
        return
    lost = collected_at_work(run) & run.users_task
    # A child that its parent waited for went with that parent, and needs no finding of its own.
    covered = run.awaited_in(tasks.last_step[lost]) | tasks.made_through("TaskGroup.create_task")
    covered &= pick(lost, tasks.parent, False)
    chosen = np.flatnonzero(lost & ~covered & run.judged)
    for task, count in repeats(chosen, run.task_site[chosen], tasks.function[chosen]):
        row, last = collected.where("task", task)[0], tasks.last_step[task]
        step = collected.step[row]
        moment = (
            f"while {model.actor(step)} ran" if step != NONE else f"at {words.duration(collected.time[row])}"
        )
        yield Fault(
            place_of(run, task),
            f"Nothing held {tasks.label(task)}, so the garbage collector destroyed it "
            f"while it waited{at(model, model.steps.site[last])}.",
            _FIX,
            [
                *facts.creation(model, task),
                facts.pause(model, last),
                Fact(f"it was collected {moment}", step=step),
            ],
            count,
        )
