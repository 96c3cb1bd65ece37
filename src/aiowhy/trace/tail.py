"""Reading only the recent past of a trace, again and again while it grows."""

from pathlib import Path
from typing import TYPE_CHECKING

from aiowhy.trace.index import Bytes, Entry, Header, by_writer, find_entries, keyframes, mapped
from aiowhy_probe import framing

if TYPE_CHECKING:
    from aiowhy.trace.reader import Trace


class Tail:
    """After the first, a read costs the same however long the trace has become."""

    def __init__(self, path: Path, seconds: float = 5.0) -> None:
        self._path = path
        self._seconds = seconds
        self._header = Header()
        self._entries: list[Entry] = []
        self._skipped = False

    def grew(self) -> bool:
        """Whether anything has been written since the last read."""
        with mapped(self._path) as (_, header):
            return header != self._header

    def read(self) -> Trace:
        """At least the last `seconds` of each process, from a keyframe on, and so every live task."""
        from aiowhy.trace.reader import gather

        with mapped(self._path) as (data, header):
            self._catch_up(data, header)
            self._forget_the_old()
            return gather(data, self._header, self._entries, skipped=self._skipped)

    def _catch_up(self, data: Bytes, new: Header) -> None:
        old, self._header = self._header, new
        first = framing.FILE_HEADER_SIZE
        follows = old.intact and new.intact and new.progress >= old.progress and self._is_same_trace(data)
        if follows and new.laps == old.laps:
            spans = [(old.cursor, new.cursor)]
        elif follows and new.laps == old.laps + 1 and new.cursor <= old.cursor:
            spans = [(old.cursor, new.end), (first, new.cursor)]
        else:
            spans = [(first, new.end if new.intact else len(data))]
            self._entries, self._skipped = [], False
        for start, end in spans:
            self._entries = [entry for entry in self._entries if not start <= entry.offset < end]
            self._entries += find_entries(data, start, end)

    def _is_same_trace(self, data: Bytes) -> bool:
        """A new run can have put its trace at the same path."""
        last = max(self._entries, key=lambda entry: entry.time, default=None)
        return last is not None and find_entries(data, last.offset, last.end) == [last]

    def _forget_the_old(self) -> None:
        streams = by_writer(self._entries)
        kept = streams.pop(framing.SUPERVISOR, [])
        since = max((stream[-1].time for stream in streams.values()), default=0.0) - self._seconds
        for stream in streams.values():
            if stream[-1].time >= since or not stream[-1].flags & framing.ENDED:
                starts = [position for position in keyframes(stream) if stream[position].time <= since]
                kept += stream[max(starts, default=0) :]
        self._skipped = self._skipped or len(kept) < len(self._entries)
        self._entries = kept
