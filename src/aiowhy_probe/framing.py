"""How a trace file and its segments are laid out. See docs/trace-format.md."""

import struct
from zlib import crc32

from aiowhy_probe import FILE_MAGIC
from aiowhy_probe.format import VERSION

# magic, version, whether the probe reached a process, why it failed in one
FILE_START = struct.Struct("<8sH?B")
# bytes to keep, where the next segment goes, where the data ends, bytes ever written outside keyframes, laps
RING = struct.Struct("<QQQQI")
CHECKSUM = struct.Struct("<I")
FILE_HEADER_SIZE = FILE_START.size + CHECKSUM.size + RING.size

SEGMENT_MAGIC = b"\xa7why\xe5seg"
# writer, its count of earlier segments, time, flags, rows, size of the JSON, body size, body checksum
SEGMENT = struct.Struct("<QQdBIIII")
SEGMENT_HEADER_SIZE = len(SEGMENT_MAGIC) + CHECKSUM.size + SEGMENT.size
# A segment's flags.
KEYFRAME, OPENS_KEYFRAME, ENDED = 1, 2, 4
# The writer id of `aiowhy run` itself. Recorded processes draw random ones.
SUPERVISOR = 0

# Rows are turned into byte planes a block at a time, so that a block stays in the processor's cache.
BLOCK_ROWS = 4096
# A block with fewer rows is stored row by row.
FEWEST_PLANE_ROWS = 32
# Where a plane is stored.
CONSTANT, DEFLATED, RAW = range(3)

# No byte of a body may stand for more than this, so that a small file cannot claim much memory.
MOST_ROWS_PER_BYTE = 4
MOST_TEXT_PER_BYTE = 32
WIDEST_ROW = 128


def sealed(fields: bytes) -> bytes:
    return CHECKSUM.pack(crc32(fields)) + fields


def unsealed(data: bytes, layout: struct.Struct) -> tuple[int, ...] | None:
    """The fields behind a checksum, or None if they are cut or damaged."""
    fields = data[CHECKSUM.size :]
    return layout.unpack(fields) if len(fields) == layout.size and sealed(fields) == data else None


def file_header(keep: int, end: int = FILE_HEADER_SIZE, announced: bool = False) -> bytes:
    return FILE_START.pack(FILE_MAGIC, VERSION, announced, 0) + sealed(RING.pack(keep, end, end, 0, 0))


def whole_file(segments: list[bytes]) -> bytes:
    """A trace of segments that were collected in memory."""
    size = FILE_HEADER_SIZE + sum(map(len, segments))
    return b"".join([file_header(size, size, announced=True), *segments])
