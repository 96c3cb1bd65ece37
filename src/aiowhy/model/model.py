"""The model as a whole. Its parts are worked out when first asked for."""

from functools import cached_property
from pathlib import Path

import numpy as np

from aiowhy.model.assembly import PROTOCOL_CALLBACK, Assembly
from aiowhy.model.cancels import describe_cancels
from aiowhy.model.causes import Causes
from aiowhy.model.kinds import End
from aiowhy.model.output import Output
from aiowhy.model.places import callback_name
from aiowhy.model.processes import describe_loops, describe_process, what_is_missing
from aiowhy.model.steps import Steps
from aiowhy.model.table import NONE, Groups, Table
from aiowhy.model.tasks import Tasks
from aiowhy.trace.reader import Trace, read_trace
from aiowhy_probe import format


class Model:
    def __init__(self, trace: Trace) -> None:
        """A trace serves one model, which frees its rows of steps."""
        self.trace = trace
        self._assembly = assembly = Assembly(trace.records)
        self._tables: dict[str, Table] = {}
        self.sites = assembly.sites
        self.steps = Steps(assembly.steps(), self.table("timers"), self.table("calls"))
        self.tasks = Tasks(assembly.tasks, self.steps, self.sites, self.table)
        self.processes = [describe_process(each, assembly.origin, trace) for each in assembly.numberings]
        self.loops = [
            loop for index, each in enumerate(assembly.numberings) for loop in describe_loops(each, index)
        ]
        # Sentences on what the trace lacks.
        self.missing = what_is_missing(trace, self.processes)

    @property
    def complete(self) -> bool:
        return not self.missing

    def table(self, name: str) -> Table:
        """A table of `aiowhy_probe.format`, with the model's indexes and times in its columns."""
        if name not in self._tables:
            table = self._assembly.table(name)
            self._tables[name] = (
                describe_cancels(table, self.steps, self.sites) if name == "cancels" else table
            )
        return self._tables[name]

    @cached_property
    def causes(self) -> Causes:
        return Causes(self.steps, self.tasks, self.sites, self.table)

    @cached_property
    def output(self) -> Output:
        return Output(self.table("output"))

    @cached_property
    def duration(self) -> float:
        """From the start of the first step to the end of the last."""
        return float(self.steps.end.max(initial=0))

    def actor(self, step: int | np.integer) -> str:
        """Whose step this is: a task's label, or a callback's name."""
        task = self.steps.task.item(step)
        if task != NONE:
            return self.tasks.label(task)
        callback = self.sites[self.steps.callback[step]]
        if callback == PROTOCOL_CALLBACK or (self.causes.relay[step] and self.causes.shown[step]):
            callback = self.sites[self._users_site_in(int(step)) or self.steps.callback[step]]
        return callback_name(callback)

    def _users_site_in(self, step: int) -> int:
        """Where the user's code showed itself inside a library's callback, as a protocol's methods do."""
        for table in map(self.table, ("output", "tasks", "cancels")):
            for row in table.where("step", step):
                if site := table.site.item(row):
                    return int(site)
        return 0

    def loop_name(self, index: int | np.integer) -> str:
        """Where a loop ran, in as few words as tell it from the others: `pid 41`, `Thread-1`."""
        loop = self.loops[index]
        process = f"pid {self.processes[loop.process].pid}" if len(self.processes) > 1 else ""
        return " ".join(
            filter(None, [process, "" if process and loop.thread == "MainThread" else loop.thread])
        )

    def tasks_made_in(self, step: int) -> list[int]:
        made: list[int] = self._made_in.of(step).tolist()
        return made

    def awaited_tasks(self, step: int) -> list[int]:
        """The unfinished tasks that a step paused for: by await, gather, wait or a task group."""
        awaited = self.table("awaited_tasks")
        runs = [(int(awaited.task[row]), int(awaited.count[row])) for row in awaited.where("step", step)]
        return [
            task
            for first, count in runs
            if first != NONE
            for task in range(first, min(first + count, len(self.tasks)))
        ]

    def shielded_tasks(self, step: int) -> list[int]:
        """The task of `await shield(work())`. The future that is awaited there does not lead to it."""
        made = self._shielded.of(step).tolist() if self.steps.state.item(step) == format.FUTURE else []
        return [task for task in made if self.tasks.site[task] == self.steps.site[step]]

    def tasks_of_as_completed(self, step: int) -> list[int]:
        """For a wait whose tasks are not on record, the unfinished ones of the latest as_completed()."""
        steps, tasks = self.steps, self.tasks
        if steps.state.item(step) != format.WAIT or self.awaited_tasks(step):
            return []
        made = self._as_completed.of(steps.task.item(step))
        made = made[tasks.step[made] <= step]
        made = made[tasks.step[made] == tasks.step[made].max(initial=NONE)]
        unfinished: list[int] = made[
            (tasks.end[made] == End.PENDING) | (tasks.last_step[made] > step)
        ].tolist()
        return unfinished

    @cached_property
    def _made_in(self) -> Groups:
        return Groups(self.tasks.step)

    @cached_property
    def _shielded(self) -> Groups:
        """By the step that made them."""
        return Groups(np.where(self.tasks.made_through("shield"), self.tasks.step, NONE))

    @cached_property
    def _as_completed(self) -> Groups:
        """By parent."""
        return Groups(np.where(self.tasks.made_through("as_completed"), self.tasks.parent, NONE))


def load_model(path: Path) -> Model:
    return Model(read_trace(path))
