"""Joining the records of all processes into one set of tables."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aiowhy.model.numbering import Numbering
from aiowhy.model.places import Site, Sites
from aiowhy.model.table import NONE, Groups, Indexes, Table, as_array, pick, positions
from aiowhy.trace.record import Record
from aiowhy_probe import format

PROTOCOL_CALLBACK = Site("", 0, "protocol callback", False, False)
# Steps to work on at once, so that temporary columns stay small.
_CHUNK = 1 << 18


class Assembly:
    def __init__(self, records: list[Record]) -> None:
        self.sites = Sites()
        self.numberings: list[Numbering] = []
        tasks = loops = 0
        for record in records:
            numbering = Numbering(record, self.sites, tasks, loops)
            self.numberings.append(numbering)
            tasks += len(numbering.task_serials)
            loops += len(numbering.loop_numbers)
        self.origin = self._earliest_time()
        self._starts = self._joined(lambda each: each.steps.column("start"), np.float64)
        self._unseen = self._unseen_steps()
        self._order = self._order_steps()

    def _joined(self, part: Callable[[Numbering], NDArray[Any]], dtype: Any) -> NDArray[Any]:
        parts = [part(numbering).astype(dtype, copy=False) for numbering in self.numberings]
        return parts[0] if len(parts) == 1 else np.concatenate([*parts, np.zeros(0, dtype)])

    def _earliest_time(self) -> float:
        columns = (("steps", "start"), ("open_steps", "start"))
        starts = [each.record.column(*column) for each in self.numberings for column in columns]
        fallback = min((each.record.last_time for each in self.numberings), default=0.0)
        return float(min((times.min() for times in starts if len(times)), default=fallback))

    def _unseen_steps(self) -> Table:
        """A step for each run of output from a compiled loop's protocol callbacks, which have no hook."""
        marks = self._joined(lambda each: each.record.column("output", "step"), np.int64)
        rows = np.flatnonzero(marks < 0)
        if not len(rows):
            return Table({"row": rows})
        times = self._joined(lambda each: each.record.column("output", "time"), np.float64)[rows]
        loops = self._joined(lambda each: each.loop(-each.record.column("output", "step")), np.int32)[rows]
        gap = np.sort(self._starts).searchsorted(times)
        opens = np.append(True, (np.diff(gap) != 0) | (np.diff(loops) != 0) | (np.diff(times) > 0.001))
        return Table(
            {"row": rows, "step": np.cumsum(opens) - 1, "opens": opens, "time": times, "loop": loops}
        )

    def _order_steps(self) -> Indexes | None:
        """The order by start, or None when one process's own order is that already."""
        if len(self._unseen):
            self._starts = np.append(self._starts, self._unseen.time[self._unseen.opens])
        if len(self.numberings) <= 1 and np.all(self._starts[1:] >= self._starts[:-1]):
            self._indexes = None
            return None
        order = Groups(self._starts).order
        self._indexes = np.empty(len(order), np.int32)
        self._indexes[order] = np.arange(len(order), dtype=np.int32)
        first = 0
        for numbering in self.numberings:
            numbering.step_indexes = self._indexes[first : first + len(numbering.steps.keys)]
            first += len(numbering.steps.keys)
        return order

    def _step_column(
        self, part: Callable[[Numbering], NDArray[Any]], dtype: Any, unseen: Any
    ) -> NDArray[Any]:
        column = self._joined(part, dtype)
        if len(self._unseen):
            opens = self._unseen.opens
            column = np.append(column, np.broadcast_to(unseen, len(opens))[opens].astype(dtype))
        return column if self._order is None else column[self._order]

    def _step_times(self, name: str) -> NDArray[np.float64]:
        unseen = self._unseen.time if len(self._unseen) else 0
        times = self._step_column(lambda each: each.steps.column(name), np.float64, unseen)
        times -= self.origin
        return times

    def steps(self) -> Table:
        """The recorded columns of every step, in order of start. The records give their own rows up."""
        del self._starts
        loops = self._unseen.loop if len(self._unseen) else 0
        protocol = self.sites.add(PROTOCOL_CALLBACK)
        column = self._step_column
        steps = Table(
            {
                "link": column(self._links, np.int32, NONE),
                "task": column(lambda each: each.task(each.steps.column("actor")), np.int32, NONE),
                "callback": column(lambda each: each.site(-each.steps.column("actor")), np.int32, protocol),
                "site": column(lambda each: each.site(each.steps.column("site")), np.int32, 0),
                "loop": column(lambda each: each.loop(each.steps.column("loop")), np.int32, loops),
                "source": column(_sources, np.uint8, format.IO),
                "state": column(lambda each: each.steps.column("state"), np.uint8, format.NO_TASK),
                "carried": column(lambda each: each.steps.from_first_table(), np.bool_, False),
                "after_gap": column(_after_gaps, np.bool_, False),
                **{name: self._step_times(name) for name in ("since", "start", "end")},
            }
        )
        for numbering in self.numberings:
            numbering.steps.release()
        self._order = None
        self._fill_since(steps)
        return steps

    def _fill_since(self, steps: Table) -> None:
        """The probe leaves `since` at 0 for a task that was just created, or that has just yielded."""
        created = self.tasks.time
        for first in range(0, len(steps), _CHUNK):
            rows = first + np.flatnonzero(steps.since[first : first + _CHUNK] == -self.origin)
            task, cause = steps.task[rows], steps.link[rows]
            yielded = pick(steps.task, cause) == task
            since = np.where(yielded, steps.end[cause], pick(created, task, 0))
            steps.since[rows] = np.where(cause == NONE, steps.start[rows], since)

    def _links(self, numbering: Numbering) -> Indexes:
        """What the `cause` column names: a step, or a row of `timers` or `calls`, as the source has it."""
        cause, source = numbering.steps.column("cause"), numbering.steps.column("source")
        links = numbering.step(cause)
        earlier = self.numberings[: self.numberings.index(numbering)]
        for table, chosen in (("timers", source == format.TIMER), ("calls", source >= format.SIGNAL)):
            by_number = Groups(numbering.record.column(table, table[:-1]))
            rows = by_number.order + sum(each.record.rows(table) for each in earlier)
            links[chosen] = pick(rows, positions(by_number.keys, cause[chosen]))
        return links

    @cached_property
    def tasks(self) -> Table:
        def column(name: str, default: float, dtype: Any = np.int32) -> NDArray[Any]:
            def part(each: Numbering) -> NDArray[Any]:
                values = each.tasks.from_first_table() if name == "older" else each.tasks.column(name)
                rows = positions(each.tasks.keys, as_array(each.task_serials))
                return pick(each.translate(name, values), rows, default)

            return self._joined(part, dtype)

        time = column("time", 0, np.float64)
        return Table(
            {
                **{name: column(name, 0) for name in ("coroutine", "site", "via")},
                **{name: column(name, NONE) for name in ("step", "parent", "loop")},
                "older": column("older", True, np.bool_) | (time == 0),
                "time": np.where(time == 0, 0.0, time - self.origin),
            }
        )

    def table(self, name: str) -> Table:
        """Any other table, with a `process` column added."""
        columns: dict[str, NDArray[Any]] = {}
        for column, code in format.columns(name):
            parts = [each.translate(column, each.record.column(name, column)) for each in self.numberings]
            joined = np.concatenate(parts) if parts else np.zeros(0, np.int32)
            columns[column] = joined - self.origin if code == "d" else joined
        counts = [each.record.rows(name) for each in self.numberings]
        columns["process"] = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        if name == "output" and len(self._unseen):
            steps = self._unseen.step + sum(len(each.steps.keys) for each in self.numberings)
            columns["step"][self._unseen.row] = steps if self._indexes is None else self._indexes[steps]
        values = [value for each in self.numberings for value in self._values(each, name)]
        return Table(columns, values)

    @staticmethod
    def _values(numbering: Numbering, table: str) -> list[Any]:
        values = numbering.record.values[table]
        if values and isinstance(values[0], dict):
            frames = [frame for value in values for frame in value.get("traceback", ())]
            sites = iter(numbering.site(np.array(frames, np.int64)).tolist())
            return [
                {**value, "traceback": [next(sites) for _ in value.get("traceback", ())]} for value in values
            ]
        return values


def _sources(numbering: Numbering) -> NDArray[Any]:
    source = numbering.steps.column("source").astype(np.uint8)
    # Between steps, only the loop's own I/O handling queues anything.
    source[(source <= format.FUTURE_DONE) & (numbering.steps.column("cause") == 0)] = format.IO
    return source


def _after_gaps(numbering: Numbering) -> NDArray[np.bool_]:
    numbers = numbering.steps.keys
    if isinstance(numbers, range):
        return np.zeros(len(numbers), np.bool_)
    return np.append(False, np.diff(numbers) > 1)
