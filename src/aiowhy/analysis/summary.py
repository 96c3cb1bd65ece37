"""A long run in a few lines: its tasks and callbacks, by function."""

from dataclasses import dataclass

import numpy as np

from aiowhy.analysis import words
from aiowhy.model import NONE, Model
from aiowhy.model.kinds import End
from aiowhy.model.places import callback_name
from aiowhy.model.table import pick


@dataclass(frozen=True)
class Group:
    name: str
    is_users: bool
    tasks: int
    steps: int
    running: float
    longest_step: float
    longest_delay: float
    endings: dict[End, int]


def headline(model: Model) -> str:
    counts = [
        words.count(int(np.count_nonzero(~model.tasks.internal)), "task"),
        words.count(int(np.count_nonzero(model.causes.shown)), "step"),
    ]
    where = ""
    if len(model.processes) > 1:
        where = f", in {words.count(len(model.processes), 'process')}"
    elif len(model.loops) > 1:
        where = f", on {words.count(len(model.loops), 'loop')}"
    return f"{words.listed(counts)} in {words.duration(model.duration)}{where}"


def groups(model: Model) -> list[Group]:
    """Tasks by function, and callbacks by name: the user's first, and the busiest first."""
    tasks, steps = model.tasks, model.steps
    names, group = tasks.groups
    counted = np.flatnonzero(model.causes.shown)
    callbacks, of_callback = np.unique(
        steps.callback[counted[steps.task[counted] == NONE]], return_inverse=True
    )
    of_step = pick(group, steps.task[counted])
    of_step[of_step == NONE] = len(names) + of_callback
    names = [*names, *(callback_name(model.sites[site]) for site in callbacks)]

    seconds = steps.seconds[counted]
    longest, delay = np.zeros(len(names)), np.zeros(len(names))
    np.maximum.at(longest, of_step, seconds)
    np.maximum.at(delay, of_step, steps.start[counted] - model.causes.since[counted])
    step_counts = np.bincount(of_step, minlength=len(names))
    running = np.bincount(of_step, seconds, len(names))
    users = np.bincount(group, model.sites.is_user[tasks.function], len(names))
    users[len(names) - len(callbacks) :] = model.sites.is_user[callbacks]
    shown = ~tasks.internal
    endings = np.bincount(group[shown] * len(End) + tasks.end[shown], minlength=len(names) * len(End))
    summaries = [
        Group(
            name=names[index],
            is_users=bool(users[index]),
            tasks=sum(counts),
            steps=int(step_counts[index]),
            running=float(running[index]),
            longest_step=float(longest[index]),
            longest_delay=float(delay[index]),
            endings={end: counts[end] for end in End if counts[end]},
        )
        for index, counts in enumerate(endings.reshape(-1, len(End)).tolist())
        if sum(counts) or step_counts[index]
    ]
    return sorted(summaries, key=lambda summary: (not summary.is_users, -summary.running))
