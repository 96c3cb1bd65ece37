"""Turning one process's own numbers into the model's indexes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from aiowhy.model.places import Site, Sites
from aiowhy.model.table import NONE, Indexes, Numbers, as_array, compact, pick, positions, unique
from aiowhy.trace.record import Record
from aiowhy_probe import format
from aiowhy_probe.sites import ASYNCIO, USER

_STEP_TABLES = ("last_steps", "open_steps", "steps")
_TASK_TABLES = ("live_tasks", "tasks")


class _Merged:
    """Tables that may repeat one another's rows, as one table in order of `key`. The latest row wins."""

    def __init__(self, record: Record, tables: tuple[str, ...], key: str) -> None:
        self._record, self._tables = record, tables
        self._rows: Indexes | None = None
        keys = self.column(key)
        if not np.all(keys[1:] > keys[:-1]):
            order = np.argsort(keys, kind="stable").astype(np.int32)
            keys = keys[order]
            is_latest = np.append(keys[1:] != keys[:-1], True)
            self._rows, keys = order[is_latest], keys[is_latest]
        self.keys = compact(keys)

    def column(self, name: str) -> NDArray[Any]:
        parts = [self._record.column(table, name) for table in self._tables if self._record.rows(table)]
        joined = np.concatenate(parts) if len(parts) > 1 else parts[0] if parts else np.zeros(0, np.int64)
        del parts
        return joined if self._rows is None else joined[self._rows]

    def from_first_table(self) -> NDArray[np.bool_]:
        rows = np.arange(len(self.keys), dtype=np.int32) if self._rows is None else self._rows
        return rows < self._record.rows(self._tables[0])

    def release(self) -> None:
        """Free the rows, once every column has been taken."""
        self._rows = None
        for table in self._tables:
            self._record.release(table)


class Numbering:
    def __init__(self, record: Record, sites: Sites, first_task: int, first_loop: int) -> None:
        self.record = record
        self.steps = _Merged(record, _STEP_TABLES, "step")
        self.tasks = _Merged(record, _TASK_TABLES, "task")
        self.first_task, self.first_loop = first_task, first_loop
        self._read_sites(sites)
        self.task_serials = self._all_task_serials()
        loops = [self.steps.column("loop"), self.tasks.column("loop"), record.column("loops", "loop")]
        # Long runs of one loop are dropped first, which spares sorting every step.
        changes = [column[np.append(True, column[1:] != column[:-1])[: len(column)]] for column in loops]
        self.loop_numbers = unique(np.concatenate(changes)).astype(np.int64)
        # Set once every process's steps have been put in one order.
        self.step_indexes: Indexes | None = None

    def _read_sites(self, sites: Sites) -> None:
        by_number = {}
        for note in self.record.notes["sites"]:
            for number, file, line, function, owner in note["sites"]:
                by_number[number] = sites.add(Site(file, line, function, owner == USER, owner == ASYNCIO))
            for file, lines in note["source"].items():
                sites.source.setdefault(file, {}).update({int(line): text for line, text in lines.items()})
        self._site_numbers = np.array(sorted(by_number), np.int64)
        self._sites = np.array([by_number[number] for number in sorted(by_number)], np.int32)

    def _all_task_serials(self) -> Numbers:
        """Tasks whose own rows have been lost still have steps."""
        actors = self.steps.column("actor")
        actors = actors[actors > 0]
        unlisted = actors[positions(self.tasks.keys, actors) == NONE]
        listed = as_array(self.tasks.keys)
        serials = np.union1d(listed, unlisted) if len(unlisted) else listed
        unwanted = [note["task"] for note in self.record.notes["unmade"]]
        if self.record.lost_before:
            unwanted += self._outlived_their_steps(actors).tolist()
        return compact(serials[~np.isin(serials, unwanted)] if unwanted else serials)

    def _outlived_their_steps(self, actors: NDArray[Any]) -> NDArray[Any]:
        """Where a record begins inside a flush, a task's row can be kept and all of its steps dropped."""
        first_kept = self.record.column("steps", "start").min(initial=np.inf)
        early = (self.tasks.column("time") < first_kept) & ~self.tasks.from_first_table()
        return np.setdiff1d(as_array(self.tasks.keys)[early], actors)

    def site(self, numbers: NDArray[Any]) -> Indexes:
        return pick(self._sites, positions(self._site_numbers, numbers), 0)

    def step(self, numbers: NDArray[Any]) -> Indexes:
        found = positions(self.steps.keys, numbers)
        return found if self.step_indexes is None else pick(self.step_indexes, found)

    def task(self, serials: NDArray[Any]) -> Indexes:
        return _shifted(positions(self.task_serials, serials), self.first_task)

    def loop(self, numbers: NDArray[Any]) -> Indexes:
        return _shifted(positions(self.loop_numbers, numbers), self.first_loop)

    def translate(self, column: str, values: NDArray[Any]) -> NDArray[Any]:
        if column in format.SITE_COLUMNS:
            return self.site(values)
        if column == "parent":
            return self.task(values)
        if column in ("step", "task", "loop"):
            translated: Indexes = getattr(self, column)(values)
            return translated
        return values


def _shifted(indexes: Indexes, first: int) -> Indexes:
    if first:
        indexes[indexes >= 0] += first
    return indexes
