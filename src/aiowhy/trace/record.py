"""One process's segments, joined into columns."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

from aiowhy.trace.index import Entry
from aiowhy.trace.rows import Rows
from aiowhy.trace.segments import Segment, unpack
from aiowhy_probe import format, framing


class Record:
    """Rows stay in their compact form until a column is asked for."""

    def __init__(self, segments: Iterable[tuple[Entry, bytes]]) -> None:
        """`segments` are one writer's headers and bodies, in order."""
        self.notes: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self.values: dict[str, list[Any]] = defaultdict(list)
        self._tables = {name: Rows(name) for name in format.TABLES}
        # Counts of segments: those that are whole, and those that are missing before and among them.
        self.segments = self.lost_before = self.lost_between = 0
        # The steps that are known to be missing: those before the last keyframe that was read.
        self.lost_steps = 0
        # Bytes of segments whose checksum holds, and whose contents make no sense.
        self.malformed_bytes = 0
        self.last_time = 0.0
        self.ended = False
        self._read(segments)

    def _read(self, segments: Iterable[tuple[Entry, bytes]]) -> None:
        # A keyframe only repeats, so it is read only where something before it is missing.
        lacking, in_keyframe = True, False
        expected = 0
        for entry, body in segments:
            lacking = lacking or entry.sequence != expected
            if entry.flags & framing.OPENS_KEYFRAME:
                in_keyframe, lacking = lacking, False
            if in_keyframe or lacking or not entry.flags & framing.KEYFRAME:
                segment = unpack(entry, body)
                if segment is None:
                    self.malformed_bytes += entry.end - entry.offset
                    lacking = True
                    continue
                self._add(segment)
            if self.segments:
                self.lost_between += entry.sequence - expected
            else:
                self.lost_before = entry.sequence
            self.segments += 1
            expected = entry.sequence + 1
            self.last_time, self.ended = entry.time, bool(entry.flags & framing.ENDED)

    def _add(self, segment: Segment) -> None:
        for note in segment.notes:
            self.notes[note["kind"]].append(note)
            if note["kind"] == "process":
                self.lost_steps = max(note["earlier_steps"] - self.rows("steps"), 0)
        for name, values in segment.values.items():
            self.values[name] += values
        for name, block in segment.blocks:
            if name in self._tables:
                self._tables[name].add(block)

    def rows(self, table: str) -> int:
        return self._tables[table].count

    def release(self, table: str) -> None:
        """Free a table that will not be read again."""
        del self._tables[table]

    def column(self, table: str, name: str) -> NDArray[Any]:
        return self._tables[table].column(name)
