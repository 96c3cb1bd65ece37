"""Adding segments to a trace file that several processes share.

The file is a ring: when it has reached the size to keep, writing goes on over its oldest segments.
Each system call gives up the GIL, which a busy program is slow to give back, so there are few of them.
"""

import os
import sys
from contextlib import suppress
from errno import EIO
from os import close

from aiowhy_probe import FAILURE_OFFSET, UNSUPPORTED, framing
from aiowhy_probe.ticker import looking_first

fstat = looking_first(os.fstat)

if sys.platform == "win32":
    import msvcrt
    from os import lseek, read, write

    # Windows locks keep readers out too, so the lock is on a byte past any data.
    _LOCK_BYTE = 2**62

    def _lock(descriptor: int, held: bool) -> None:
        lseek(descriptor, _LOCK_BYTE, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_LOCK if held else msvcrt.LK_UNLCK, 1)

    def _claim(descriptor: int, alone: bool) -> None:
        """Windows itself refuses to delete a file that is open."""

    def _open(path: str) -> int:
        return os.open(path, os.O_RDWR | os.O_BINARY)

    def pread(descriptor: int, size: int, offset: int) -> bytes:
        lseek(descriptor, offset, os.SEEK_SET)
        return read(descriptor, size)

    def pwrite(descriptor: int, data: bytes, offset: int) -> int:
        lseek(descriptor, offset, os.SEEK_SET)
        return write(descriptor, data)

else:
    import fcntl

    pread, pwrite = looking_first(os.pread), looking_first(os.pwrite)

    # Far from the numbers that the program's own files get, and under the lowest usual limit.
    _FIRST_DESCRIPTOR = 200

    @looking_first
    def _lock(descriptor: int, held: bool) -> None:
        fcntl.lockf(descriptor, fcntl.LOCK_EX if held else fcntl.LOCK_UN, 1)

    def _claim(descriptor: int, alone: bool) -> None:
        """Each process that has the file open shares a lock on its second byte."""
        fcntl.lockf(descriptor, (fcntl.LOCK_EX if alone else fcntl.LOCK_SH) | fcntl.LOCK_NB, 1, 1)

    def _open(path: str) -> int:
        low = os.open(path, os.O_RDWR)
        try:
            high = fcntl.fcntl(low, fcntl.F_DUPFD_CLOEXEC, _FIRST_DESCRIPTOR)
        except OSError:
            # The process may have fewer descriptors than that.
            return low
        close(low)
        return high


def remove_unless_in_use(path: str | os.PathLike[str]) -> None:
    with suppress(OSError):
        with open(path, "r+b") as file:
            _claim(file.fileno(), alone=True)
        os.unlink(path)


class TraceFile:
    def __init__(self, path: str) -> None:
        self._path = path
        self._descriptor = _open(path)
        self._identity = fstat(self._descriptor)
        with suppress(OSError):
            _claim(self._descriptor, alone=False)
        self.keep = 0
        # The bytes that all writers together have added outside keyframes, as far as this one has seen.
        self.progress = 0
        self.refresh()

    def refresh(self) -> None:
        """See how far the other writers have got. It takes no lock, so a torn header is passed over."""
        self._reopen_if_closed()
        with suppress(OSError):
            if ring := self._read_ring():
                self.keep, _, _, self.progress, _ = ring

    def append(self, segments: list[bytes], is_keyframe: bool = False) -> None:
        self._reopen_if_closed()
        try:
            _lock(self._descriptor, True)
            self._append_locked(segments, is_keyframe)
        except OSError as error:
            if not self._still_ours():
                # Another thread has closed it meanwhile, and the number may be a file of the program's now.
                self.append(segments, is_keyframe)
                return
            # A byte that is there already can be written even on a full disk.
            with suppress(OSError):
                self._write(FAILURE_OFFSET, bytes([min(error.errno or EIO, UNSUPPORTED - 1)]))
            raise
        finally:
            with suppress(OSError):
                _lock(self._descriptor, False)

    def _append_locked(self, segments: list[bytes], is_keyframe: bool) -> None:
        ring = self._read_ring()
        if ring is None:
            raise FileNotFoundError(f"{self._path} is no longer a trace")
        self.keep, cursor, end, self.progress, laps = ring
        start, run = cursor, list[bytes]()
        for segment in segments:
            if framing.FILE_HEADER_SIZE + len(segment) > self.keep:
                # It can never fit. The gap in its writer's sequence tells the reader.
                continue
            if cursor + len(segment) > self.keep:
                self._write(start, b"".join(run))
                run.clear()
                end, laps = cursor, laps + 1
                start = cursor = framing.FILE_HEADER_SIZE
            run.append(segment)
            cursor += len(segment)
            self.progress += 0 if is_keyframe else len(segment)
        self._write(start, b"".join(run))
        fields = framing.RING.pack(self.keep, cursor, max(end, cursor), self.progress, laps)
        self._write(framing.FILE_START.size, framing.sealed(fields))

    def _read_ring(self) -> tuple[int, ...] | None:
        header = pread(self._descriptor, framing.FILE_HEADER_SIZE, 0)
        return framing.unsealed(header[framing.FILE_START.size :], framing.RING)

    def _write(self, offset: int, data: bytes) -> None:
        done = 0
        while done < len(data):
            done += pwrite(self._descriptor, data[done:], offset + done)

    def _reopen_if_closed(self) -> None:
        """A daemon closes every descriptor, and its next file may get our number."""
        if self._still_ours():
            return
        self._descriptor = _open(self._path)
        if not self._still_ours():
            close(self._descriptor)
            raise FileNotFoundError(f"{self._path} has been replaced")

    def _still_ours(self) -> bool:
        try:
            return os.path.samestat(fstat(self._descriptor), self._identity)
        except OSError:
            return False

    def close(self) -> None:
        if self._still_ours():
            close(self._descriptor)
        self._descriptor = -1
