"""Moving the journal into a destination, as segments."""

import sys
from collections.abc import Callable, Iterator
from os import getpid, getppid, urandom
from types import CodeType
from typing import Any

from aiowhy_probe import clock, framing, journal, lanes, literals, sites
from aiowhy_probe.segments import Notes, Tables, pack_segment
from aiowhy_probe.trace_file import TraceFile

# Small segments keep the reader's buffers small, and limit what one damaged byte can take with it.
_SEGMENT_ROWS = 16 * framing.BLOCK_ROWS
# A reader of the recent past starts at a keyframe, so a busy process writes one this often.
_KEYFRAME_BYTES = 1 << 20
# Between keyframes lies at least this many times their own size, however many tasks are alive.
_KEYFRAME_SPACING = 4
# No segment, and no stretch between keyframes, should take more than one such part of the ring.
_RING_PARTS = 8
# About what a live task takes in a keyframe, and a step in a segment.
_BYTES_PER_TASK = 32
_BYTES_PER_ROW = 12


class Writer:
    """One process's stream of segments, to a trace file or to a function that collects them."""

    def __init__(self, destination: TraceFile | Callable[[bytes], None]) -> None:
        self._destination = destination
        self.file = destination if isinstance(destination, TraceFile) else None
        self.begin_process()

    def begin_process(self) -> None:
        self._id = int.from_bytes(urandom(7)) + 1
        self._sequence = 0
        self._sites_written = 0
        self._steps_written = 0
        self._keyframe_size = 0
        self._keyframe_progress = 0
        self._since_keyframe = 0
        # Whether the latest segment says that the record is whole.
        self.ended = False

    @property
    def has_written(self) -> bool:
        return self._sequence > 0

    def wants_keyframe(self, coming: int = 0) -> bool:
        """A keyframe repeats all that later segments lean on, so that the ones before it can be lost.

        `coming` is how many bytes are about to be written.
        """
        if not self.has_written or self.file is None:
            return not self.has_written
        least = self._keyframe_size * _KEYFRAME_SPACING
        if self._since_keyframe + coming > max(least, _KEYFRAME_BYTES):
            return True
        # Other processes push an idle one's record out of the ring too.
        part = self.file.keep // _RING_PARTS
        return self.file.progress + coming - self._keyframe_progress > min(max(least, part), 3 * part)

    def write_keyframe(self, time: float, tables: Tables) -> None:
        process = {
            "kind": "process",
            "pid": getpid(),
            "parent_pid": getppid(),
            "python": sys.version.split()[0],
            "epoch": clock.real.time() - time,
            "keeps_text": journal.keep_text,
            "earlier_steps": self._steps_written,
        }
        loops = [{"kind": "loop", **lane.description} for lane in list(lanes.everything) if lane.description]
        defined = len(sites.defined)
        if not self.has_written:
            self._sites_written = defined
        if self.file:
            # A keyframe must fit in the ring. The oldest tasks come first, and need it most.
            most = self.file.keep // 4 // _BYTES_PER_TASK
            tables = {name: _rows_of(tables, name, 0, most) for name in tables}
        notes = [process, *loops, *self._new_sites(0, defined)]
        self._keyframe_size = self._write(time, notes, tables, framing.KEYFRAME)
        self._keyframe_progress = self.file.progress if self.file else 0
        self._since_keyframe = 0

    def write(self, time: float, notes: Notes, tables: Tables, ended: bool) -> int:
        """Returns how many bytes it took."""
        first, self._sites_written = self._sites_written, len(sites.defined)
        self.ended = ended
        self._steps_written += _count(tables, "steps") if "steps" in tables else 0
        size = self._write(time, [*self._new_sites(first, self._sites_written), *notes], tables, 0)
        self._since_keyframe += size
        return size

    def _new_sites(self, first: int, last: int) -> Notes:
        return site_notes(sites.defined[first:last])

    def note_loss(self) -> None:
        """Rows were taken from the journal and not written. A gap in the sequence tells the reader."""
        self._sequence += 1
        self._sites_written = 0

    def _write(self, time: float, notes: Notes, tables: Tables, kind: int) -> int:
        segments: list[bytes] = []
        rows = (
            min(_SEGMENT_ROWS, self.file.keep // _RING_PARTS // _BYTES_PER_ROW + 1)
            if self.file
            else _SEGMENT_ROWS
        )
        # The next part is last in the list.
        parts = list(_split(notes, tables, rows))[::-1]
        while parts:
            part = parts.pop()
            flags = kind | (framing.OPENS_KEYFRAME if kind and not segments else 0)
            if self.ended and (kind or not parts):
                flags |= framing.ENDED
            segment = pack_segment(self._id, self._sequence, time, flags, *part)
            if self.file and len(segment) > self.file.keep // _RING_PARTS and (halves := _halves(*part)):
                parts += halves[::-1]
                continue
            self._sequence += 1
            segments.append(segment)
        if isinstance(self._destination, TraceFile):
            self._destination.append(segments, is_keyframe=bool(kind))
        else:
            self._destination(b"".join(segments))
        return sum(map(len, segments))


def site_notes(fresh: list[tuple[list[Any], CodeType | None]]) -> Notes:
    if not fresh:
        return []
    source = sites.cited_lines(fresh)
    definitions = [definition for definition, _ in fresh]
    return [
        {
            "kind": "sites",
            "sites": definitions,
            "source": source if journal.keep_text else literals.masked(source),
        }
    ]


def _count(tables: Tables, name: str) -> int:
    return len(tables[name][0]) // journal.tables[name].width


def _longest(tables: Tables) -> int:
    return max((_count(tables, name) for name in tables), default=0)


def _rows_of(tables: Tables, name: str, first: int, last: int) -> tuple[bytes, list[object]]:
    rows, values = tables[name]
    width = journal.tables[name].width
    return rows[first * width : last * width], values[first:last]


def _split(notes: Notes, tables: Tables, rows: int) -> Iterator[tuple[Notes, Tables]]:
    """Each part takes an equal share of every table, so that steps lie near the rows that they lean on."""
    parts = max(-(-_longest(tables) // rows), 1)
    counts = {name: _count(tables, name) for name in tables}
    for part in range(parts):
        share = {
            name: _rows_of(tables, name, count * part // parts, count * (part + 1) // parts)
            for name, count in counts.items()
        }
        yield [] if part else notes, share


def _halves(notes: Notes, tables: Tables) -> list[tuple[Notes, Tables]]:
    """Two smaller parts, or none if there is no way to divide this one."""
    longest = _longest(tables)
    if notes and longest:
        return [(notes, {}), ([], tables)]
    if longest > 1:
        return list(_split([], tables, (longest + 1) // 2))
    if len(tables) > 1 and len(filled := [name for name in tables if tables[name][0]]) > 1:
        return [([], {name: tables[name]}) for name in filled]
    middle = len(notes) // 2
    return [(notes[:middle], {}), (notes[middle:], {})] if middle else []
