"""Packing rows and notes into a segment."""

import struct
from array import array
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from json import JSONEncoder
from math import frexp, gcd
from operator import and_
from zlib import MAX_WBITS, compress, crc32

from aiowhy_probe import format, framing
from aiowhy_probe.framing import CONSTANT, DEFLATED, RAW
from aiowhy_probe.ticker import looking_first

# Each table's packed rows, and the values beside them.
Tables = Mapping[str, tuple[bytes, list[object]]]
Notes = Sequence[Mapping[str, object]]
_Pieces = list[bytes | bytearray]

# Times keep about a quarter of a microsecond. Finer bits are noise, which would not compress.
_TIME_RESOLUTION_BITS = 22
_MANTISSA_BITS = 53
# A byte of a time whose lowest bit is finer than this many bits above the resolution differs in nearly every
# row. Deflating it would take most of a flush's time, and save little.
_RESTLESS_BITS = 8

_WORD_CODES = {1: "B", 2: "H", 4: "I", 8: "Q"}

_compress = looking_first(compress)
_encode = JSONEncoder(separators=(",", ":"), check_circular=False).encode


def pack_segment(writer: int, sequence: int, time: float, flags: int, notes: Notes, tables: Tables) -> bytes:
    noise_bits = max(_MANTISSA_BITS - frexp(time)[1] - _TIME_RESOLUTION_BITS, 0) if time > 1 else 0
    blocks: list[tuple[str, int, int]] = []
    deflated: _Pieces = []
    raw: _Pieces = []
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
    body = b"".join([_compress(b"".join([text, *deflated]), 1, -MAX_WBITS), *raw])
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
        self._places = places

    def pack(self, rows: bytes, start: int, end: int, deflated: _Pieces, raw: _Pieces) -> None:
        """Add one block: where each byte position is stored, the first row, and the positions that vary."""
        width = self.width
        count = (end - start) // width
        if count < framing.FEWEST_PLANE_ROWS:
            kept = int.from_bytes(rows[start:end]) & int.from_bytes(self._mask * count)
            deflated.append(kept.to_bytes(end - start))
            return
        places = bytearray([CONSTANT]) * width
        first_row = bytes(map(and_, rows[start : start + width], self._mask))
        planes: _Pieces = []
        for position, plane in self._planes(memoryview(rows)[start:end], count):
            if self._mask[position] != 0xFF:
                plane = plane.translate(_masking(self._mask[position]))
            if plane != first_row[position : position + 1] * count:
                place = places[position] = self._places[position]
                (raw if place == RAW else planes).append(plane)
        deflated += [places, first_row, *planes]

    def _planes(self, block: memoryview, count: int) -> Iterator[tuple[int, bytearray]]:
        """The byte positions that may vary, each with its byte of every row.

        Picking out bytes is most of what packing costs. So whole words are picked out first. A word's bytes
        are then taken, lowest first, only until what is left of it is the same in every row.
        """
        size = gcd(self.width, 8)
        words = array(_WORD_CODES[size])
        words.frombytes(block)
        for offset in range(0, self.width, size):
            column = bytearray(words[offset // size :: self.width // size])
            constant = column[:size] * count
            for byte in range(size):
                if column == constant:
                    break
                if self._mask[offset + byte]:
                    yield offset + byte, column[byte::size]
                column[byte::size] = column[byte : byte + 1] * count


_layout = lru_cache(maxsize=256)(_Layout)


@lru_cache
def _masking(mask: int) -> bytes:
    return bytes([byte & mask for byte in range(256)])
