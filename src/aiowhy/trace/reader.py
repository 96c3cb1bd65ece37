"""Reading a trace file: all that is whole in it, and what is not."""

import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aiowhy.trace.index import Bytes, Entry, Header, by_writer, find_entries, keyframes, mapped, read_header
from aiowhy.trace.record import Record
from aiowhy.trace.segments import body_of
from aiowhy.trace.sizes import parse_size
from aiowhy_probe import framing

# The environment variable that says how much memory a trace may take when read.
MEMORY = "AIOWHY_MEMORY"
_DEFAULT_MEMORY = "4GB"
# About what the model and an analysis need for a row, and for a byte of text.
_MEMORY_PER_ROW = 100
_MEMORY_PER_CHARACTER = 4


@dataclass(frozen=True)
class Trace:
    records: list[Record]
    # How the program ended, as `aiowhy run` saw it: status, timed_out, signals. Empty when unknown.
    exit: dict[str, Any]
    header: Header
    # Bytes that the header counts and the file lacks.
    cut_bytes: int
    # Bytes that belong to no whole segment. A full ring has such remnants by design, and counts none.
    damaged_bytes: int
    # Whether older segments, which the file holds, were left unread.
    skipped: bool

    @property
    def announced(self) -> bool:
        """Whether the probe reached any process."""
        return self.header.announced

    @property
    def wrapped(self) -> bool:
        """Whether the file has reached the size to keep, and its oldest segments have been written over."""
        return self.header.laps > 0


def read_trace(path: Path) -> Trace:
    with mapped(path) as (data, header):
        return _read(data, header)


def parse_trace(data: bytes, name: object) -> Trace:
    return _read(data, read_header(data, name))


def _read(data: Bytes, header: Header) -> Trace:
    end = header.end if header.intact else len(data)
    entries = find_entries(data, 0, end if header.intact else sys.maxsize)
    stray = (
        min(end, len(data)) - framing.FILE_HEADER_SIZE - sum(entry.end - entry.offset for entry in entries)
    )
    fitting = _newest_that_fit(entries)
    cut = max(end - len(data), 0)
    return gather(data, header, fitting, skipped=len(fitting) < len(entries), stray=max(stray, 0), cut=cut)


def gather(
    data: Bytes, header: Header, entries: Iterable[Entry], *, skipped: bool, stray: int = 0, cut: int = 0
) -> Trace:
    """The trace that these segments make."""
    entries = list(entries)
    # All at once, before a running program gets far in writing over the oldest.
    bodies = {entry: body for entry in entries if (body := body_of(data, entry)) is not None}
    damaged = stray + sum(entry.end - entry.offset for entry in entries if entry not in bodies)
    streams = by_writer(bodies)
    supervisor = Record((entry, bodies[entry]) for entry in streams.pop(framing.SUPERVISOR, []))
    kept = _from_keyframes(list(streams.values())) if header.laps or skipped else streams.values()
    records = [Record((entry, bodies.pop(entry)) for entry in stream) for stream in kept]
    damaged += sum(record.malformed_bytes for record in [supervisor, *records])
    return Trace(
        records=[record for record in records if record.segments],
        exit=next(iter(supervisor.notes["exit"]), {}),
        header=header,
        cut_bytes=cut,
        damaged_bytes=0 if header.laps else damaged,
        skipped=skipped,
    )


def _newest_that_fit(entries: list[Entry]) -> list[Entry]:
    room = parse_size(os.environ.get(MEMORY) or _DEFAULT_MEMORY)
    fitting = []
    # The supervisor's clock need not be the program's.
    order = sorted(
        entries, key=lambda entry: (entry.writer == framing.SUPERVISOR, entry.time, entry.sequence)
    )
    for entry in reversed(order):
        room -= entry.body_size + entry.rows * _MEMORY_PER_ROW + entry.text_size * _MEMORY_PER_CHARACTER
        if room < 0:
            break
        fitting.append(entry)
    return fitting[::-1]


def _from_keyframes(streams: list[list[Entry]]) -> list[list[Entry]]:
    """Leave out what precedes each first keyframe, since its tasks and places have lost their names.

    Where that is most of what is left, as in a very small ring, nameless steps are better than none.
    """
    trimmed = [stream[next(iter(keyframes(stream)), len(stream)) :] for stream in streams]
    kept, whole = (sum(entry.rows for stream in each for entry in stream) for each in (trimmed, streams))
    return trimmed if kept * 4 >= whole else streams
