"""The rows of one table, kept small until a column is asked for."""

import struct
import zlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aiowhy.trace.segments import Block, PlainBlock
from aiowhy_probe import format

# A quiet service writes many small blocks. They are joined, since each block costs time for every column.
_SMALL_BLOCK_ROWS = 1024
_JOINED_BYTES = 1 << 19
# Past this many rows, memory counts for more than time, and planes are compressed again.
_MOST_OPEN_ROWS = 1 << 20
# No column crosses a multiple of this offset.
_WORD = 8
# Bare deflate, reaching back far enough to see the plane before.
_WINDOW = -13


class _HeldBlock:
    """A block that keeps none of its segment alive."""

    __slots__ = ("_open", "_squeezed", "first_row", "rows")

    def __init__(self, block: Block, squeeze: bool) -> None:
        self.rows, self.first_row = block.rows, block.first_row
        self._open: dict[int, bytes] = {}
        words: dict[int, list[int]] = defaultdict(list)
        for position, plane in block.planes.items():
            if squeeze and position not in block.noisy:
                words[position // _WORD].append(position)
            else:
                self._open[position] = bytes(plane)
        self._squeezed = {
            word: (
                bytes(positions),
                zlib.compress(b"".join(map(block.planes.__getitem__, positions)), 1, _WINDOW),
            )
            for word, positions in words.items()
        }

    def planes(self, positions: range) -> Iterator[tuple[int, NDArray[np.uint8]]]:
        for position in positions:
            if position in self._open:
                yield position, np.frombuffer(self._open[position], np.uint8)
        held, squeezed = self._squeezed.get(positions.start // _WORD, (b"", b""))
        if any(position in positions for position in held):
            planes = np.frombuffer(zlib.decompress(squeezed, _WINDOW, len(held) * self.rows), np.uint8)
            for position, plane in zip(held, planes.reshape(-1, self.rows), strict=True):
                if position in positions:
                    yield position, plane


class Rows:
    def __init__(self, table: str) -> None:
        self._table = table
        self.count = 0
        self._blocks: list[_HeldBlock] = []
        self._loose = bytearray()
        self._width = 0

    def add(self, block: Block | PlainBlock) -> None:
        if isinstance(block, Block) and block.rows >= _SMALL_BLOCK_ROWS:
            self._join_loose()
            self._hold(block)
            self.count += block.rows
            return
        width, data = _interleaved(block) if isinstance(block, Block) else block
        if width != self._width or len(self._loose) > _JOINED_BYTES:
            self._join_loose()
            self._width = width
        self._loose += data
        self.count += len(data) // width

    def _hold(self, block: Block) -> None:
        self._blocks.append(_HeldBlock(block, squeeze=self.count > _MOST_OPEN_ROWS))

    def _join_loose(self) -> None:
        if self._loose:
            rows = np.frombuffer(self._loose, np.uint8).reshape(-1, self._width)
            varying = np.flatnonzero((rows != rows[0]).any(axis=0)).tolist()
            planes = {position: memoryview(rows[:, position].tobytes()) for position in varying}
            self._hold(Block(len(rows), rows[0].tobytes(), planes))
            self._loose = bytearray()

    def column(self, name: str) -> NDArray[Any]:
        self._join_loose()
        offset, dtype = _place_of(self._table, name)
        positions = range(offset, offset + dtype.itemsize)
        column = np.zeros(self.count, dtype)
        as_bytes = column.view(np.uint8).reshape(-1, dtype.itemsize)
        row = 0
        for block in self._blocks:
            rows = slice(row, row + block.rows)
            row += block.rows
            # Rows from before a column was added are too short to hold it, and read as 0.
            if positions.stop <= len(block.first_row):
                column[rows] = np.frombuffer(block.first_row, dtype, 1, offset)
                for position, plane in block.planes(positions):
                    as_bytes[rows, position - offset] = plane
        return column


def _interleaved(block: Block) -> PlainBlock:
    width = len(block.first_row)
    rows = bytearray(block.first_row) * block.rows
    for position, plane in block.planes.items():
        rows[position::width] = plane
    return PlainBlock(width, memoryview(rows))


def _place_of(table: str, name: str) -> tuple[int, np.dtype[Any]]:
    offset = 0
    for column, code in format.columns(table):
        if column == name:
            # Signed, so that numpy does not turn it into a float beside other numbers.
            return offset, np.dtype("<" + code.replace("Q", "q"))
        offset += struct.calcsize(code)
    raise KeyError(f"{table} has no column {name}")
