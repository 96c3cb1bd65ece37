"""What `slow` reports: times by function, the lines that delayed others, and the chains of the slow tasks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from aiowhy.analysis.blame import Blame
from aiowhy.analysis.chain import Chains, Link
from aiowhy.analysis.delays import Delays
from aiowhy.analysis.selection import select
from aiowhy.analysis.time_split import TimeSplit, Wait
from aiowhy.model import Model
from aiowhy.model.kinds import End
from aiowhy.model.table import Flags, Groups, Indexes, Times
from aiowhy_probe import format

MEASURES = ("life", "running", "delayed", "waiting")
EXPLAINED = 5
_IDLE_SHARE = 0.95


@dataclass(frozen=True)
class Spread:
    p50: float
    p99: float
    max: float
    total: float


@dataclass(frozen=True)
class Group:
    """The tasks of one function."""

    name: str
    is_users: bool
    tasks: Indexes
    spreads: dict[str, Spread]
    # Seconds, largest first.
    waiting_on: dict[Wait, float]


class Slowness:
    """With `names`, of those tasks only."""

    def __init__(self, model: Model, names: tuple[str, ...] = ()) -> None:
        self.model = model
        self.split = TimeSplit(model)
        self._blame = Blame(model)
        self._named = bool(names)
        self.tasks: Indexes = select(model, names)[1] if names else np.flatnonzero(~model.tasks.internal)

    @cached_property
    def delays(self) -> Delays:
        return Delays(self.model, self.split, self._blame)

    @cached_property
    def _held_up(self) -> Times:
        """The time that the program's own code cost each task, as against timers and the outside world."""
        queueing = self.split.waiting_on[:, Wait.LOCK] + self.split.waiting_on[:, Wait.POOL]
        held_up: Times = self.split.running + self.split.delayed + queueing
        return held_up

    @cached_property
    def groups(self) -> list[Group]:
        """The user's functions first, and of those the one with the most held-up task."""
        names, group = self.model.tasks.groups
        members = Groups(group[self.tasks])
        found = [
            self._group(name, self.tasks[rows])
            for index, name in enumerate(names)
            if len(rows := members.of(index))
        ]
        return sorted(found, key=lambda each: (not each.is_users, -self._held_up[each.tasks].max()))

    def _group(self, name: str, tasks: Indexes) -> Group:
        waiting_on = self.split.waiting_on[tasks].sum(axis=0)
        return Group(
            name=name,
            is_users=self.model.sites[self.model.tasks.function[tasks[0]]].is_user,
            tasks=tasks,
            spreads={measure: spread_of(getattr(self.split, measure)[tasks]) for measure in MEASURES},
            waiting_on={
                Wait(wait): float(waiting_on[wait])
                for wait in np.argsort(-waiting_on)
                if waiting_on[wait] > 0
            },
        )

    def chains(self, most: int = EXPLAINED) -> dict[int, Link]:
        """By task, for the tasks that are most worth explaining."""
        chains = Chains(self.model, self.split, self._blame)
        return {task: chains.of(task) for task in list(dict.fromkeys(self._slow_tasks(most)))[:most]}

    def _slow_tasks(self, most: int) -> list[int]:
        life = self.split.life
        if self._named:
            chosen: list[int] = self.tasks[np.argsort(-life[self.tasks], kind="stable")[:most]].tolist()
            return chosen
        groups = [group for group in self.groups if group.is_users] or self.groups
        held_up = [int(group.tasks[self._held_up[group.tasks].argmax()]) for group in groups]
        # A task that took long may have been held up only through the tasks that it awaited.
        longest = [self._far_longer(group, task) for group, task in zip(groups, held_up, strict=True)]
        longest = sorted(filter(self._ended.__getitem__, longest), key=lambda task: -life[task])
        return sorted([*held_up[: max(most - 1, 1)], *longest, *held_up], key=self._is_idle)

    def _is_idle(self, task: int) -> bool:
        """A consumer that has mostly had nothing to do is not slow, however long it lives."""
        steps = self.model.steps
        starved = steps.state[self.model.tasks.steps_of(task)] == format.QUEUE_GET
        return bool(
            starved.any() and self.split.waiting_on[task, Wait.QUEUE] > _IDLE_SHARE * self.split.life[task]
        )

    def _far_longer(self, group: Group, task: int) -> int:
        """The group's longest task that ended, if that tells another story than `task` does. Else `task`."""
        life = np.where(self._ended[group.tasks], self.split.life[group.tasks], 0)
        return int(group.tasks[life.argmax()]) if life.max() > 1.5 * self.split.life[task] else task

    @cached_property
    def _ended(self) -> Flags:
        ended: Flags = self.model.tasks.end != End.PENDING
        return ended


def spread_of(seconds: Times) -> Spread:
    """Percentiles by nearest rank, so that each is one of these times."""
    ranks = [(len(seconds) * percent + 99) // 100 - 1 for percent in (50, 99, 100)]
    p50, p99, most = np.sort(seconds)[ranks].tolist()
    return Spread(p50, p99, most, float(seconds.sum()))
