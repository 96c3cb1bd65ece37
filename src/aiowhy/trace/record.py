"""One process's segments, joined into columns."""

import struct
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aiowhy.trace.segments import Block, Segment
from aiowhy_probe import format

_DTYPES = {"q": "<i8", "Q": "<i8", "d": "<f8", "I": "<u4"}


class Record:
    """Rows stay in their compact form until a column is asked for."""

    def __init__(self, segments: Sequence[Segment]) -> None:
        """`segments` are one writer's, in order."""
        self.notes: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self.values: dict[str, list[Any]] = defaultdict(list)
        self._blocks: dict[str, list[Block]] = defaultdict(list)
        for segment in segments:
            for note in segment.notes:
                self.notes[note["kind"]].append(note)
            for name, values in segment.values.items():
                self.values[name] += values
            for name, block in segment.blocks:
                self._blocks[name].append(block)
        first, last = segments[0], segments[-1]
        self.last_time = last.time
        self.lost_before = first.sequence
        self.lost_between = last.sequence - first.sequence + 1 - len(segments)
        self.ended = any(note["kind"] == "end" for note in last.notes)

    def rows(self, table: str) -> int:
        return sum(block.rows for block in self._blocks.get(table, ()))

    def column(self, table: str, name: str) -> NDArray[Any]:
        offset = 0
        for column, code in format.columns(table):
            if column == name:
                break
            offset += struct.calcsize(code)
        else:
            raise KeyError(f"{table} has no column {name}")
        dtype = np.dtype(_DTYPES[code])
        size = dtype.itemsize
        column_values = np.zeros(self.rows(table), dtype)
        as_bytes = column_values.view(np.uint8).reshape(-1, size)
        row = 0
        for block in self._blocks.get(table, ()):
            rows = slice(row, row + block.rows)
            row += block.rows
            # Rows from before a column was added are too short to hold it, and read as 0.
            if offset + size > len(block.varies):
                continue
            column_values[rows] = np.frombuffer(block.first_row, dtype, 1, offset)[0]
            plane = offset - block.varies.count(0, 0, offset)
            for position in range(size):
                if block.varies[offset + position]:
                    as_bytes[rows, position] = np.frombuffer(
                        block.planes, np.uint8, block.rows, plane * block.rows
                    )
                    plane += 1
        return column_values
