"""Unpacking the body of a segment."""

import json
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from aiowhy.trace.index import Bytes, Entry
from aiowhy.trace.shapes import is_well_formed
from aiowhy_probe import format, framing


class Block(NamedTuple):
    """Some rows of a table, as byte planes."""

    rows: int
    first_row: bytes
    # For each byte position in which the rows differ, that byte of every row.
    planes: dict[int, memoryview]
    # The positions whose planes do not compress.
    noisy: frozenset[int] = frozenset()


class PlainBlock(NamedTuple):
    """A few rows, one after another."""

    width: int
    data: memoryview


@dataclass(frozen=True, slots=True)
class Segment:
    notes: list[dict[str, Any]]
    blocks: list[tuple[str, Block | PlainBlock]]
    values: dict[str, list[Any]]


def body_of(data: Bytes, entry: Entry) -> bytes | None:
    """A copy, since a running program may write over it. None if it is damaged."""
    body = data[entry.end - entry.body_size : entry.end]
    return body if zlib.crc32(body) == entry.checksum else None


def unpack(entry: Entry, body: bytes) -> Segment | None:
    """None if the body is not what its header says."""
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    try:
        # A limit of 0 would mean none.
        contents = json.loads(inflater.decompress(body, max(entry.text_size, 1)))
        if not is_well_formed(contents) or not _adds_up(contents, entry):
            return None
        most = sum(rows * width for _, rows, width in contents["blocks"]) * 2 + 1
        deflated = _Cursor(inflater.decompress(inflater.unconsumed_tail, most))
        blocks = list(_blocks(contents["blocks"], deflated, _Cursor(inflater.unused_data)))
    except zlib.error, ValueError, RecursionError:
        return None
    return Segment(contents["notes"], blocks, contents["values"])


def _adds_up(contents: dict[str, Any], entry: Entry) -> bool:
    counts: Counter[str] = Counter()
    for name, rows, width in contents["blocks"]:
        if not (0 < rows <= framing.BLOCK_ROWS and 0 < width <= framing.WIDEST_ROW):
            return False
        counts[name] += rows
    values = contents["values"]
    valued = format.TABLES_WITH_VALUES | values.keys()
    return counts.total() == entry.rows and all(len(values.get(name, ())) == counts[name] for name in valued)


class _Cursor:
    def __init__(self, data: bytes) -> None:
        self._data = memoryview(data)
        self._offset = 0

    def take(self, size: int) -> memoryview:
        start, self._offset = self._offset, self._offset + size
        if self._offset > len(self._data):
            raise ValueError("a block does not fit its segment")
        return self._data[start : self._offset]


def _blocks(
    listed: list[tuple[str, int, int]], deflated: _Cursor, raw: _Cursor
) -> Iterator[tuple[str, Block | PlainBlock]]:
    for name, rows, width in listed:
        if rows < framing.FEWEST_PLANE_ROWS:
            yield name, PlainBlock(width, deflated.take(rows * width))
            continue
        places, first_row = deflated.take(width), bytes(deflated.take(width))
        planes = {
            position: (raw if place == framing.RAW else deflated).take(rows)
            for position, place in enumerate(places)
            if place != framing.CONSTANT
        }
        noisy = frozenset(position for position in planes if places[position] == framing.RAW)
        yield name, Block(rows, first_row, planes, noisy)
