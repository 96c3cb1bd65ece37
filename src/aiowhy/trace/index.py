"""Finding the segments of a trace by their headers alone."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import NamedTuple

from aiowhy.errors import AiowhyError
from aiowhy_probe import FILE_MAGIC, format, framing
from aiowhy_probe.framing import FILE_HEADER_SIZE, SEGMENT_HEADER_SIZE, SEGMENT_MAGIC

Bytes = bytes | mmap


class Header(NamedTuple):
    # Whether the probe reached any process.
    announced: bool = False
    # The errno of a write that failed, or 0.
    failure: int = 0
    # When it is not, the fields below are unknown.
    intact: bool = False
    keep: int = 0
    cursor: int = 0
    end: int = 0
    progress: int = 0
    # How many times writing has gone back to the start, over the oldest segments.
    laps: int = 0


class Entry(NamedTuple):
    """A segment's place and header. Its body has not been checked."""

    offset: int
    writer: int
    sequence: int
    time: float
    flags: int
    rows: int
    text_size: int
    body_size: int
    checksum: int

    @property
    def end(self) -> int:
        return self.offset + SEGMENT_HEADER_SIZE + self.body_size


@contextmanager
def mapped(path: Path) -> Iterator[tuple[Bytes, Header]]:
    """The header is read first, so that the data holds all that it counts even while the file grows."""
    try:
        # Opening a pipe would wait for a writer.
        if path.exists() and not path.is_file():
            raise AiowhyError(f"cannot read {path}: it is not a regular file")
        with path.open("rb", buffering=0) as file:
            header = read_header(file.read(FILE_HEADER_SIZE), path)
            if not header.intact:
                # It may have been caught in the middle of a write.
                file.seek(0)
                header = read_header(file.read(FILE_HEADER_SIZE), path)
            with mmap(file.fileno(), 0, access=ACCESS_READ) as data:
                yield data, header
    except OSError as error:
        raise AiowhyError(f"cannot read {path}: {error.strerror}") from None


def read_header(data: Bytes, name: object) -> Header:
    """A file cut inside its header is still a trace, with nothing in it."""
    start = data[:FILE_HEADER_SIZE]
    if not start or not FILE_MAGIC.startswith(start[: len(FILE_MAGIC)]):
        raise AiowhyError(f"{name} is not an aiowhy trace" + ("" if start else ": it is empty"))
    if len(start) < framing.FILE_START.size:
        return Header()
    _, version, announced, failure = framing.FILE_START.unpack_from(start)
    if version > format.VERSION:
        raise AiowhyError(
            f"{name} has trace format {version}, and this aiowhy reads up to {format.VERSION}: upgrade aiowhy"
        )
    ring = framing.unsealed(start[framing.FILE_START.size :], framing.RING)
    return Header(announced, failure, ring is not None, *ring or ())


def find_entries(data: Bytes, start: int, end: int) -> list[Entry]:
    """The segments that lie between two offsets. Whatever is no segment is passed over."""
    entries: list[Entry] = []
    # Where bytes have gone, a segment's stated end can be that of a later one.
    may_skip_bodies = end <= len(data)
    end = min(end, len(data))
    offset = data.find(SEGMENT_MAGIC, min(start, end), end)
    while offset >= 0:
        entry = _entry_at(data, offset)
        following = offset + 1
        if entry is not None and entry.end <= end:
            # Bytes have gone from a segment that another begins inside.
            if entries and entries[-1].end > offset:
                entries.pop()
            entries.append(entry)
            is_followed = data[entry.end : entry.end + len(SEGMENT_MAGIC)] == SEGMENT_MAGIC
            if may_skip_bodies and (entry.end == end or is_followed):
                following = entry.end
        offset = data.find(SEGMENT_MAGIC, following, end)
    return entries


def _entry_at(data: Bytes, offset: int) -> Entry | None:
    fields = framing.unsealed(
        data[offset + len(SEGMENT_MAGIC) : offset + SEGMENT_HEADER_SIZE], framing.SEGMENT
    )
    if fields is None:
        return None
    entry = Entry(offset, *fields)
    plausible = (
        entry.rows <= entry.body_size * framing.MOST_ROWS_PER_BYTE
        and entry.text_size <= entry.body_size * framing.MOST_TEXT_PER_BYTE
        and math.isfinite(entry.time)
    )
    return entry if plausible else None


def by_writer(entries: Iterable[Entry]) -> dict[int, list[Entry]]:
    """Each writer's segments in order, and the writers in order of their first."""
    numbered: dict[int, dict[int, Entry]] = defaultdict(dict)
    for entry in entries:
        numbered[entry.writer][entry.sequence] = entry
    streams = [[stream[number] for number in sorted(stream)] for stream in numbered.values()]
    return {stream[0].writer: stream for stream in sorted(streams, key=lambda stream: stream[0].time)}


def keyframes(stream: list[Entry]) -> list[int]:
    """The positions in one writer's segments at which reading can start."""
    return [position for position, entry in enumerate(stream) if entry.flags & framing.OPENS_KEYFRAME]
