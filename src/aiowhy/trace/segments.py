"""Finding the whole segments in a trace's bytes, and unpacking them."""

import json
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from mmap import mmap
from typing import Any

from aiowhy_probe import format

Bytes = bytes | mmap

# The probe writes segments of a few megabytes at most. One that claims more than this is not unpacked.
LARGEST_SEGMENT = 256 << 20


@dataclass(frozen=True, slots=True)
class Block:
    """Some rows of a table, still as byte planes."""

    rows: int
    varies: bytes
    first_row: bytes
    planes: memoryview


@dataclass(frozen=True, slots=True)
class Segment:
    writer: int
    sequence: int
    # Where it lies in the file.
    offset: int
    size: int
    time: float
    notes: list[dict[str, Any]]
    blocks: list[tuple[str, Block]]
    values: dict[str, list[Any]]


def find_segments(data: Bytes, start: int = 0) -> Iterator[Segment]:
    """Every segment whose checksum holds. Whatever lies between them is passed over."""
    offset = data.find(format.SEGMENT_MAGIC, start)
    while offset >= 0:
        segment = _segment_at(data, offset)
        offset = data.find(format.SEGMENT_MAGIC, offset + (segment.size if segment else 1))
        if segment:
            yield segment


def _segment_at(data: Bytes, offset: int) -> Segment | None:
    body = offset + format.SEGMENT_SEAL.size
    payload = body + format.SEGMENT_HEADER.size
    if payload > len(data):
        return None
    _, checksum = format.SEGMENT_SEAL.unpack_from(data, offset)
    writer, sequence, stored_size, size = format.SEGMENT_HEADER.unpack_from(data, body)
    end = payload + stored_size
    if end > len(data) or not 0 < max(size, stored_size) <= LARGEST_SEGMENT:
        return None
    sealed = memoryview(data[body:end])
    if zlib.crc32(sealed) != checksum:
        return None
    try:
        unpacked = zlib.decompressobj().decompress(sealed[format.SEGMENT_HEADER.size :], max(size, 1))
        (described,) = format.NOTES_SIZE.unpack(unpacked[: format.NOTES_SIZE.size].ljust(4))
        planes = format.NOTES_SIZE.size + described
        contents = json.loads(unpacked[format.NOTES_SIZE.size : planes])
        blocks = list(_blocks(contents["blocks"], memoryview(unpacked[planes:])))
        time, notes, values = float(contents["time"]), contents["notes"], contents["values"]
    except (zlib.error, ValueError, KeyError, TypeError, RecursionError):
        return None
    return Segment(writer, sequence, offset, end - offset, time, notes, blocks, values)


def _blocks(listed: list[tuple[str, int, int]], data: memoryview) -> Iterator[tuple[str, Block]]:
    for name, rows, width in listed:
        varies, first_row = bytes(data[:width]), bytes(data[width : 2 * width])
        end = 2 * width + rows * (width - varies.count(0))
        if not 0 < rows <= format.BLOCK_ROWS or width <= 0 or end > len(data):
            raise ValueError("a block does not fit its segment")
        yield name, Block(rows, varies, first_row, data[2 * width : end])
        data = data[end:]
