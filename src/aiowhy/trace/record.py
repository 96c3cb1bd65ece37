"""One process's segments, joined into columns."""

import struct
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aiowhy.trace.index import Entry
from aiowhy.trace.segments import Block, PlainBlock, Segment, unpack
from aiowhy_probe import format, framing

# A quiet service writes many small blocks. They are joined, since each block costs time for every column.
_SMALL_BLOCK_ROWS = 1024
_JOINED_BYTES = 1 << 19


class _Rows:
    """The blocks of one table."""

    def __init__(self) -> None:
        self.count = 0
        self._blocks: list[Block] = []
        self._loose = bytearray()
        self._width = 0

    def add(self, block: Block | PlainBlock) -> None:
        if isinstance(block, Block) and block.rows >= _SMALL_BLOCK_ROWS:
            self.blocks().append(block)
            self.count += block.rows
            return
        width, data = _interleaved(block) if isinstance(block, Block) else block
        if width != self._width or len(self._loose) > _JOINED_BYTES:
            self.blocks()
            self._width = width
        self._loose += data
        self.count += len(data) // width

    def blocks(self) -> list[Block]:
        if self._loose:
            rows = np.frombuffer(self._loose, np.uint8).reshape(-1, self._width)
            varying = np.flatnonzero((rows != rows[0]).any(axis=0)).tolist()
            planes = {position: memoryview(rows[:, position].tobytes()) for position in varying}
            self._blocks.append(Block(len(rows), rows[0].tobytes(), planes))
            self._loose = bytearray()
        return self._blocks


def _interleaved(block: Block) -> PlainBlock:
    width = len(block.first_row)
    rows = bytearray(block.first_row) * block.rows
    for position, plane in block.planes.items():
        rows[position::width] = plane
    return PlainBlock(width, memoryview(rows))


class Record:
    """Rows stay in their compact form until a column is asked for."""

    def __init__(self, segments: Iterable[tuple[Entry, bytes]]) -> None:
        """`segments` are one writer's headers and bodies, in order."""
        self.notes: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self.values: dict[str, list[Any]] = defaultdict(list)
        self._tables: dict[str, _Rows] = defaultdict(_Rows)
        # Counts of segments: those that are whole, and those that are missing before and among them.
        self.segments = self.lost_before = self.lost_between = 0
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
        for name, values in segment.values.items():
            self.values[name] += values
        for name, block in segment.blocks:
            if name in format.TABLES:
                self._tables[name].add(block)

    def rows(self, table: str) -> int:
        return self._tables[table].count

    def column(self, table: str, name: str) -> NDArray[Any]:
        offset, dtype = _place_of(table, name)
        size = dtype.itemsize
        column = np.zeros(self.rows(table), dtype)
        as_bytes = column.view(np.uint8).reshape(-1, size)
        row = 0
        for block in self._tables[table].blocks():
            rows = slice(row, row + block.rows)
            row += block.rows
            # Rows from before a column was added are too short to hold it, and read as 0.
            if offset + size > len(block.first_row):
                continue
            column[rows] = np.frombuffer(block.first_row, dtype, 1, offset)
            for position in range(size):
                if (plane := block.planes.get(offset + position)) is not None:
                    as_bytes[rows, position] = np.frombuffer(plane, np.uint8)
        return column


def _place_of(table: str, name: str) -> tuple[int, np.dtype[Any]]:
    offset = 0
    for column, code in format.columns(table):
        if column == name:
            # Signed, so that numpy does not turn it into a float beside other numbers.
            return offset, np.dtype("<" + code.replace("Q", "q"))
        offset += struct.calcsize(code)
    raise KeyError(f"{table} has no column {name}")
