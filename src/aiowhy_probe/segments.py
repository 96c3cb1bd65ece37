"""Packing rows and notes into a segment."""

import struct
from collections.abc import Mapping, Sequence
from functools import lru_cache
from json import JSONEncoder
from math import frexp
from zlib import MAX_WBITS, compress, crc32

from aiowhy_probe import format, framing
from aiowhy_probe.framing import CONSTANT, DEFLATED, RAW

# Each table's packed rows, and the values beside them.
Tables = Mapping[str, tuple[bytes, list[object]]]
Notes = Sequence[Mapping[str, object]]

# Times keep about a quarter of a microsecond. Finer bits are noise, which would not compress.
_TIME_RESOLUTION_BITS = 22
_MANTISSA_BITS = 53
# A byte of a time whose lowest bit is finer than this many bits above the resolution differs in nearly every
# row. Deflating it would take most of a flush's time, and save little.
_RESTLESS_BITS = 3

_encode = JSONEncoder(separators=(",", ":"), check_circular=False).encode


def pack_segment(writer: int, sequence: int, time: float, flags: int, notes: Notes, tables: Tables) -> bytes:
    noise_bits = max(_MANTISSA_BITS - frexp(time)[1] - _TIME_RESOLUTION_BITS, 0) if time > 1 else 0
    blocks: list[tuple[str, int, int]] = []
    deflated: list[bytes] = []
    raw: list[bytes] = []
    for name, (rows, _) in tables.items():
        layout = _layout(name, noise_bits)
        step = layout.width * framing.BLOCK_ROWS
        for offset in range(0, len(rows), step):
            size = min(step, len(rows) - offset)
            blocks.append((name, size // layout.width, layout.width))
            layout.pack(rows, offset, offset + size, deflated, raw)
    values = {name: values for name, (_, values) in tables.items() if values}
    text = _encode({"notes": notes, "blocks": blocks, "values": values}).encode()
    count = sum(block[1] for block in blocks)
    body = b"".join([compress(b"".join([text, *deflated]), 1, -MAX_WBITS), *raw])
    least = max(count // framing.MOST_ROWS_PER_BYTE, len(text) // framing.MOST_TEXT_PER_BYTE) + 1
    body = body.ljust(least, b"\0")
    fields = framing.SEGMENT.pack(writer, sequence, time, flags, count, len(text), len(body), _checksum(body))
    return b"".join([framing.SEGMENT_MAGIC, framing.sealed(fields), body])


def _checksum(body: bytes) -> int:
    """In pieces too small for zlib to give up the GIL."""
    checksum = 0
    for start in range(0, len(body), 5000):
        checksum = crc32(body[start : start + 5000], checksum)
    return checksum


class _Layout:
    """How to store each byte of a table's rows."""

    def __init__(self, table: str, noise_bits: int) -> None:
        time_mask = (2**64 - 2**noise_bits).to_bytes(8, "little")
        time_places = bytes(RAW if 8 * byte < noise_bits + _RESTLESS_BITS else DEFLATED for byte in range(8))
        self._mask = places = b""
        for _, code in format.columns(table):
            size = struct.calcsize(code)
            self._mask += time_mask if code == "d" else b"\xff" * size
            places += time_places if code == "d" else bytes([DEFLATED]) * size
        self.width = len(self._mask)
        self._kept = [
            (position, places[position], None if mask == 0xFF else _masking(mask))
            for position, mask in enumerate(self._mask)
            if mask
        ]

    def pack(self, rows: bytes, start: int, end: int, deflated: list[bytes], raw: list[bytes]) -> None:
        """Add one block: where each byte position is stored, the first row, and the positions that vary."""
        width = self.width
        count = (end - start) // width
        if count < framing.FEWEST_PLANE_ROWS:
            kept = int.from_bytes(rows[start:end]) & int.from_bytes(self._mask * count)
            deflated.append(kept.to_bytes(end - start))
            return
        places, first_row = bytearray([CONSTANT]) * width, bytearray(width)
        deflated += [places, first_row]  # type: ignore[list-item]
        for position, place, masking in self._kept:
            plane = rows[start + position : end : width]
            if masking:
                plane = plane.translate(masking)
            first_row[position] = plane[0]
            if plane[1:] != plane[:-1]:
                places[position] = place
                (raw if place == RAW else deflated).append(plane)


_layout = lru_cache(maxsize=256)(_Layout)


@lru_cache
def _masking(mask: int) -> bytes:
    return bytes([byte & mask for byte in range(256)])
