"""Recording part of a test session into memory."""

from typing import TYPE_CHECKING

from aiowhy_probe import format, recorder, sites
from aiowhy_probe.framing import whole_file
from aiowhy_probe.segments import Notes, Tables
from aiowhy_probe.writer import Writer, site_notes

if TYPE_CHECKING:
    from aiowhy.model import Model
    from aiowhy.trace.record import Record

# What a test leaves that runs no loop and drops no coroutine.
_SYNCHRONOUS = frozenset({"output", "signals", "locks"})


class Tape(Writer):
    """Records from when it is made until `stop`.

    A session comes to know the sites of all its tests. So that a test's cost does not grow with them, none is
    written, and those that the rows cite are looked up afterwards.
    """

    def __init__(self) -> None:
        self._segments: list[bytes] = []
        self.saw_asyncio = False
        super().__init__(self._segments.append)
        recorder.attach(self)

    def _new_sites(self, first: int, last: int) -> Notes:
        return []

    def write(self, time: float, notes: Notes, tables: Tables, ended: bool) -> int:
        self.saw_asyncio = self.saw_asyncio or not _SYNCHRONOUS.issuperset(tables)
        return super().write(time, notes, tables, ended)

    def stop(self) -> None:
        recorder.detach(self)

    def read(self) -> Model:
        from aiowhy.model import Model
        from aiowhy.trace.reader import parse_trace

        trace = parse_trace(whole_file(self._segments[:]), "the test's recording")
        for record in trace.records:
            cited = [sites.defined[site - 1] for site in _cited_sites(record)]
            record.notes["sites"] = [dict(note) for note in site_notes(cited)]
        return Model(trace)


def _cited_sites(record: Record) -> list[int]:
    import numpy as np

    cited = [
        -record.column(table, name) if name == "actor" else record.column(table, name)
        for table in format.TABLES
        if record.rows(table)
        for name, _ in format.columns(table)
        if name == "actor" or name in format.SITE_COLUMNS
    ]
    errors = (value for values in record.values.values() for value in values if isinstance(value, dict))
    frames = np.array([site for error in errors for site in error.get("traceback", ())], np.int64)
    numbers = np.concatenate([frames, *cited])
    found: list[int] = np.flatnonzero(np.bincount(numbers[numbers > 0])).tolist()
    return found


def clock_origin(model: Model) -> float:
    """The probe's clock at the model's time 0."""
    return model.trace.records[0].last_time - model.processes[0].last_time
