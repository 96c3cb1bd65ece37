"""Packing rows and notes into a segment."""

import json
import math
import struct
import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from aiowhy_probe import format

# Times keep about a quarter of a microsecond. Finer bits are noise, which would not compress.
_TIME_RESOLUTION_BITS = 22
_MANTISSA_BITS = 53


def pack_segment(
    writer: int,
    sequence: int,
    time: float,
    notes: Sequence[Mapping[str, Any]],
    tables: Mapping[str, tuple[bytes, list[object]]],
) -> bytes:
    """`tables` gives each table's packed rows and the values beside them."""
    noise_bits = _MANTISSA_BITS - math.frexp(time)[1] - _TIME_RESOLUTION_BITS if time > 1 else 0
    blocks: list[tuple[str, int, int]] = []
    planes: list[bytes] = []
    for name, (rows, _) in tables.items():
        masks = _plane_masks(name, noise_bits)
        width = len(masks)
        for offset in range(0, len(rows), width * format.BLOCK_ROWS):
            block = rows[offset : offset + width * format.BLOCK_ROWS]
            blocks.append((name, len(block) // width, width))
            planes += _planes(block, masks)
    values = {name: values for name, (_, values) in tables.items() if values}
    contents = {"time": time, "notes": notes, "blocks": blocks, "values": values}
    described = json.dumps(contents, separators=(",", ":")).encode()
    unpacked = b"".join([format.NOTES_SIZE.pack(len(described)), described, *planes])
    stored = zlib.compress(unpacked, 1)
    body = format.SEGMENT_HEADER.pack(writer, sequence, len(stored), len(unpacked)) + stored
    return format.SEGMENT_SEAL.pack(format.SEGMENT_MAGIC, zlib.crc32(body)) + body


def _planes(block: bytes, masks: Sequence[int]) -> Iterator[bytes]:
    """Which byte positions vary, then the first row, then each varying position's bytes from every row."""
    width = len(masks)
    count = len(block) // width
    planes = [block[position::width] for position in range(width)]
    for position, mask in enumerate(masks):
        if mask != 0xFF:
            planes[position] = planes[position].translate(_masking(mask))
    varies = [plane != plane[:1] * count for plane in planes]
    yield bytes(varies)
    yield bytes([plane[0] for plane in planes])
    yield from (plane for plane, varying in zip(planes, varies, strict=True) if varying)


@cache
def _masking(mask: int) -> bytes:
    return bytes([byte & mask for byte in range(256)])


@cache
def _plane_masks(table: str, noise_bits: int) -> bytes:
    """For each byte of a row, the bits to keep."""
    time_mask = (2**64 - 2 ** max(noise_bits, 0)).to_bytes(8, "little")
    return b"".join(
        time_mask if code == "d" else b"\xff" * struct.calcsize(code) for _, code in format.columns(table)
    )
