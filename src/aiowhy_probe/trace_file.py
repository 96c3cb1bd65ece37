"""Adding segments to a trace file that several processes share.

The file is a ring: when it has reached the size to keep, writing goes on over its oldest segments.
"""

import os
import sys
from os import close, fstat, lseek, read, write

from aiowhy_probe import format

if sys.platform == "win32":
    import msvcrt

    # Windows locks keep readers out too, so the lock is on a byte past any data.
    _LOCK_BYTE = 2**62

    def _lock(descriptor: int, held: bool) -> None:
        lseek(descriptor, _LOCK_BYTE, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_LOCK if held else msvcrt.LK_UNLCK, 1)

    def _open(path: str) -> int:
        return os.open(path, os.O_RDWR | os.O_BINARY)

else:
    import fcntl

    # Far from the numbers that the program's own files get, and under the lowest usual limit.
    _FIRST_DESCRIPTOR = 200

    def _lock(descriptor: int, held: bool) -> None:
        fcntl.lockf(descriptor, fcntl.LOCK_EX if held else fcntl.LOCK_UN)

    def _open(path: str) -> int:
        low = os.open(path, os.O_RDWR)
        try:
            return fcntl.fcntl(low, fcntl.F_DUPFD_CLOEXEC, _FIRST_DESCRIPTOR)
        finally:
            close(low)


def file_header(keep: int, cursor: int = format.FILE_HEADER.size, announced: bool = False) -> bytes:
    return format.FILE_HEADER.pack(format.FILE_MAGIC, format.VERSION, announced, keep, cursor, cursor)


class TraceFile:
    def __init__(self, path: str) -> None:
        self._path = path
        self._descriptor = _open(path)
        self._identity = fstat(self._descriptor)
        self.keep = 0
        # How far all writers together have moved the cursor, as far as this one has seen.
        self.travelled = 0
        self._cursor = format.FILE_HEADER.size

    def append(self, segment: bytes) -> None:
        if not self._still_ours():
            self._descriptor = _open(self._path)
            if not self._still_ours():
                self.close()
                raise FileNotFoundError(f"{self._path} has been replaced")
        _lock(self._descriptor, True)
        try:
            self._append_locked(segment)
        finally:
            _lock(self._descriptor, False)

    def _append_locked(self, segment: bytes) -> None:
        lseek(self._descriptor, 0, os.SEEK_SET)
        header = read(self._descriptor, format.FILE_HEADER.size)
        magic, version, announced, self.keep, cursor, end = format.FILE_HEADER.unpack(header)
        if cursor + len(segment) > self.keep:
            cursor = format.FILE_HEADER.size
        self._write(cursor, segment)
        cursor += len(segment)
        self._write(
            0, format.FILE_HEADER.pack(magic, version, announced, self.keep, cursor, max(end, cursor))
        )
        self.travelled += (cursor - self._cursor) % self.keep
        self._cursor = cursor

    def _write(self, offset: int, data: bytes) -> None:
        lseek(self._descriptor, offset, os.SEEK_SET)
        while data:
            data = data[write(self._descriptor, data) :]

    def _still_ours(self) -> bool:
        """A daemon closes every descriptor, and its next file may get our number."""
        try:
            return os.path.samestat(fstat(self._descriptor), self._identity)
        except OSError:
            return False

    def close(self) -> None:
        if self._still_ours():
            close(self._descriptor)
