"""Moving the journal into a destination, as segments."""

import os
import sys
from collections.abc import Callable, Iterator
from time import time as wall_time
from typing import Any

from aiowhy_probe import format, journal, lanes, sites
from aiowhy_probe.segments import pack_segment
from aiowhy_probe.trace_file import TraceFile

Tables = dict[str, tuple[bytes, list[object]]]

# Small segments keep the reader's buffers small, and limit what one damaged byte can take with it.
_SEGMENT_ROWS = 16 * format.BLOCK_ROWS
_KEYFRAME_BYTES = 1 << 20
_KEYFRAMES_PER_RING = 8
# Keyframes take at most this share of the file, however many tasks are alive.
_KEYFRAME_SHARE = 0.25


class Writer:
    """One process's stream of segments to one destination."""

    def __init__(self, append: Callable[[bytes], None], file: TraceFile | None = None) -> None:
        self.file = file
        self._append = append
        self.begin_process()

    def begin_process(self) -> None:
        self._id = int.from_bytes(os.urandom(7)) + 1
        self._sequence = 0
        self._sites_written = 0
        self._keyframe_at = 0
        self._keyframe_size = 0

    @property
    def has_written(self) -> bool:
        return self._sequence > 0

    def wants_keyframe(self) -> bool:
        """A keyframe repeats all that later segments lean on, so that the ones before it can be lost."""
        if not self.has_written:
            return True
        if self.file is None:
            return False
        spacing = min(_KEYFRAME_BYTES, self.file.keep // _KEYFRAMES_PER_RING)
        return self.file.travelled - self._keyframe_at > max(spacing, self._keyframe_size / _KEYFRAME_SHARE)

    def write_keyframe(self, time: float, tables: Tables) -> None:
        self._sites_written = 0
        process = {
            "kind": "process",
            "pid": os.getpid(),
            "parent_pid": os.getppid(),
            "python": sys.version.split()[0],
            "epoch": wall_time() - time,
            "keeps_text": journal.keep_text,
        }
        loops = [{"kind": "loop", **lane.description} for lane in list(lanes.everything) if lane.description]
        self._keyframe_size = self.write(time, [process, *loops], tables)
        self._keyframe_at = self.file.travelled if self.file else 0

    def write(self, time: float, notes: list[dict[str, Any]], tables: Tables) -> int:
        fresh = sites.defined[self._sites_written :]
        self._sites_written += len(fresh)
        opening = []
        if fresh:
            definitions = [definition for definition, _ in fresh]
            opening = [{"kind": "sites", "sites": definitions, "source": sites.cited_lines(fresh)}]
        parts = list(_split(tables)) or [{}]
        size = 0
        for part in parts:
            part_notes = (opening if part is parts[0] else []) + (notes if part is parts[-1] else [])
            segment = pack_segment(self._id, self._sequence, time, part_notes, part)
            self._sequence += 1
            self._append(segment)
            size += len(segment)
        return size


def _split(tables: Tables) -> Iterator[Tables]:
    widths = {name: journal.tables[name].width for name in tables}
    longest = max((len(rows) // widths[name] for name, (rows, _) in tables.items()), default=0)
    for first in range(0, longest, _SEGMENT_ROWS):
        last = first + _SEGMENT_ROWS
        yield {
            name: (rows[first * widths[name] : last * widths[name]], values[first:last])
            for name, (rows, values) in tables.items()
        }
