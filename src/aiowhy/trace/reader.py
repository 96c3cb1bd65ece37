"""Reading a trace file: all that is whole in it, and what is not."""

import mmap
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aiowhy.errors import AiowhyError
from aiowhy.trace.files import read_header
from aiowhy.trace.record import Record
from aiowhy.trace.segments import Bytes, Segment, find_segments
from aiowhy_probe import format


@dataclass(frozen=True)
class Trace:
    records: list[Record]
    # How the program ended, as `aiowhy run` saw it: status, timed_out, signals. Empty when unknown.
    exit: dict[str, Any]
    # Whether the probe reached any process.
    announced: bool
    # Bytes that the header counts and the file lacks.
    cut_bytes: int
    # Bytes that belong to no whole segment. A full ring has such remnants by design, so none are counted there.
    damaged_bytes: int
    # Whether the file has reached the size to keep, so that its oldest segments have been written over.
    wrapped: bool


def read_trace(path: Path) -> Trace:
    try:
        with path.open("rb") as file:
            read_header(file.read(format.FILE_HEADER.size), path)
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                return parse_trace(data, path)
    except OSError as error:
        raise AiowhyError(f"cannot read {path}: {error.strerror}") from None


def parse_trace(data: Bytes, name: object) -> Trace:
    header = read_header(data[: format.FILE_HEADER.size], name)
    by_writer: dict[int, dict[int, Segment]] = defaultdict(dict)
    wrapped = header.cursor < header.end
    damaged = 0
    reached = format.FILE_HEADER.size
    for segment in find_segments(data):
        by_writer[segment.writer][segment.sequence] = segment
        damaged += segment.offset - reached
        reached = segment.offset + segment.size
    damaged += max(min(header.end, len(data)) - reached, 0)
    supervisor = by_writer.pop(format.SUPERVISOR, {})
    exits = [note for segment in supervisor.values() for note in segment.notes if note["kind"] == "exit"]
    records = [Record([segments[number] for number in sorted(segments)]) for segments in by_writer.values()]
    return Trace(
        records=records,
        exit=exits[-1] if exits else {},
        announced=header.announced,
        cut_bytes=max(header.end - len(data), 0),
        damaged_bytes=0 if wrapped else damaged,
        wrapped=wrapped,
    )
