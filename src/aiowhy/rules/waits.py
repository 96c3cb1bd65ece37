"""Who waits for whom at one moment, and the cycles in that."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from aiowhy.analysis.holders import Hold, Holders
from aiowhy.model import NONE
from aiowhy.model.kinds import End
from aiowhy.rules.releasing import taker_releases
from aiowhy.rules.run import Run
from aiowhy.rules.syntax import covers, last_name
from aiowhy_probe import format

FOR_LOCK = (format.LOCK, format.SEMAPHORE)
FOR_TASKS = (format.TASK, format.GATHER, format.TASK_GROUP, format.WAIT)


class Node(NamedTuple):
    """A task, or a lock. A task needs all that it waits for; a semaphore needs any one of its holders."""

    number: int
    is_lock: bool = False


class Waits:
    def __init__(self, run: Run, holders: Holders, time: float) -> None:
        """An infinite `time` stands for the end of the record."""
        self._run, self._model, self._holders, self._time = run, run.model, holders, time
        self._releasing: dict[int, bool] = {}

    def pause(self, task: int) -> int:
        """The step after which the task is waiting, or NONE if it is runnable or done."""
        steps, tasks = self._model.steps, self._model.tasks
        if self._time == np.inf:
            return int(tasks.last_step[task]) if tasks.end[task] == End.PENDING else NONE
        own = tasks.steps_of(task)
        position = int(own.searchsorted(np.int32(steps.start.searchsorted(self._time))))
        if not position or steps.end[own[position - 1]] > self._time:
            return NONE
        if position < len(own) and steps.since[own[position]] < self._time:
            return NONE
        return int(own[position - 1])

    def holds(self, lock: int) -> list[Hold]:
        return self._holders.at(lock, self._time)

    def is_leaked(self, lock: int) -> bool:
        """Whether each holder was going to release it, and an exception or a cancellation came first."""
        holds, ends = self.holds(lock), self._model.tasks.end
        return bool(holds) and all(
            hold.task != NONE
            and ends[hold.task] in (End.RAISED, End.CANCELLED)
            and self._releases_it_itself(hold)
            for hold in holds
        )

    def is_held_across_a_wait(self, lock: int) -> bool:
        """Whether each holder is waiting inside the `async with` that took it: no release is missing."""
        model = self._model

        def waits_inside(hold: Hold) -> bool:
            statement = self._run.syntax.path(model.sites[hold.site])[-1:]
            is_paused = hold.task != NONE and self.pause(hold.task) != NONE
            return is_paused and any(isinstance(each, ast.AsyncWith) for each in statement)

        holds = self.holds(lock) if lock != NONE else []
        return bool(holds) and all(map(waits_inside, holds))

    def _needs(self, node: Node) -> list[Node]:
        if node.is_lock:
            holders = {hold.task for hold in self.holds(node.number)}
            return [] if NONE in holders else [Node(task) for task in sorted(holders)]
        step = self.pause(node.number)
        state = self._model.steps.state[step] if step != NONE else format.NO_TASK
        if state in FOR_LOCK and (lock := int(self._holders.awaited[step])) != NONE:
            return [Node(lock, is_lock=True)]
        if state == format.FUTURE:
            return [Node(task) for task in self._model.shielded_tasks(step)]
        if state in FOR_TASKS and (state != format.WAIT or self._waits_for_all(step)):
            return [Node(task) for task in self._model.awaited_tasks(step)]
        return [Node(task) for task in self._looped_over(step)]

    def _needs_one(self, node: Node) -> bool:
        """Whether any one of its needs is enough."""
        return node.is_lock or bool(self._looped_over(self.pause(node.number)))

    def _looped_over(self, step: int) -> list[int]:
        """The unfinished tasks, if the step paused in a loop over an as_completed() with no timeout."""
        model, syntax = self._model, self._run.syntax
        tasks = model.tasks_of_as_completed(step) if step != NONE else []
        if not tasks:
            return []
        made, paused = model.sites[model.tasks.site[tasks[0]]], model.sites[model.steps.site[step]]
        inside = made.file == paused.file and any(
            covers(each, paused.line) for each in syntax.path(made)[-1:]
        )
        calls = [node for node in syntax.expressions(made) if isinstance(node, ast.Call)]
        has_timeout = any(last_name(call) == "as_completed" and call.keywords for call in calls)
        return tasks if inside and not has_timeout else []

    def _waits_for_all(self, step: int) -> bool:
        nodes = self._run.syntax.expressions(self._model.sites[self._model.steps.site[step]])
        return any(
            last_name(node) == "wait"
            and all(last_name(each.value) == "ALL_COMPLETED" for each in node.keywords)
            for node in nodes
            if isinstance(node, ast.Call)
        )

    def cycles(self, starts: Iterable[Node]) -> Iterator[list[Node]]:
        """Each node of a cycle waits for the next."""
        needs: dict[Node, list[Node]] = {}
        pending = list(starts)
        while pending:
            if (node := pending.pop()) not in needs:
                needs[node] = self._needs(node)
                pending += needs[node]
        stuck = _stuck(needs, set(filter(self._needs_one, needs)))
        walked: set[Node] = set()
        for node in sorted(stuck):
            path = []
            while node not in walked:
                walked.add(node)
                path.append(node)
                node = next(other for other in needs[node] if other in stuck)
            if node in path and self._is_certain(cycle := path[path.index(node) :]):
                yield cycle

    def _is_certain(self, cycle: list[Node]) -> bool:
        """A lock can serve as a signal, which one task takes and another releases. It then has no holder."""
        locks = [node.number for node in cycle if node.is_lock]
        states = {self._model.steps.state[self.pause(node.number)] for node in cycle if not node.is_lock}
        if len(locks) > 1 and format.SEMAPHORE not in states:
            return True
        return all(self._releases_it_itself(hold) for lock in locks for hold in self.holds(lock))

    def _releases_it_itself(self, hold: Hold) -> bool:
        if hold.site not in self._releasing:
            self._releasing[hold.site] = taker_releases(self._run.syntax, self._model.sites[hold.site])
        return self._releasing[hold.site]


def _stuck(needs: dict[Node, list[Node]], need_one: set[Node]) -> set[Node]:
    """What is left once all that can move has moved."""
    needed_by = defaultdict(list)
    for node, others in needs.items():
        for other in others:
            needed_by[other].append(node)
    lacking = {
        node: min(len(others), 1) if node in need_one else len(others) for node, others in needs.items()
    }
    free = [node for node, count in lacking.items() if not count]
    for node in free:
        for waiter in needed_by[node]:
            lacking[waiter] -= 1
            if lacking[waiter] == 0:
                free.append(waiter)
    return needs.keys() - free
