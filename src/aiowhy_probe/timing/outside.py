"""Whether anything beyond this process can still make the program go on."""

import os
import signal
import socket
import stat
import struct
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from aiowhy_probe.timing.threads import thread_ids

_UNSENT_BYTES = 0x894B  # SIOCOUTQNSD


def children() -> set[int] | None:
    """The ids of child processes, or None if there are some that cannot be listed."""
    if not hasattr(os, "waitid"):
        # asyncio waits for a child through a pipe, a handle or a thread, and each of those is noticed.
        return set()
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return set()
    found: set[int] = set()
    for thread in thread_ids():
        with suppress(OSError), open(f"/proc/self/task/{thread}/children", "rb") as listing:
            found.update(map(int, listing.read().split()))
    return found or None


class Outside:
    """Children and alarms that are older than this object are not the program's."""

    def __init__(self) -> None:
        self._older_children = children() or set()
        self._older_alarm = signal.getsignal(signal.SIGALRM) if sys.platform != "win32" else None
        # The inodes of sockets and pipes whose other end was seen in this process.
        self._inside: set[int] = set()
        self.listening = False

    def is_pending(self, descriptors: Iterable[int]) -> bool:
        """Whether a child runs, an alarm is set, or another process can send data on these."""
        self.listening = False
        if self.has_children() or self._has_alarm():
            return True
        try:
            return not all(map(self._is_inside, descriptors))
        except OSError:
            return True

    def has_children(self) -> bool:
        found = children()
        return found is None or any(map(_is_alive, found - self._older_children))

    def _has_alarm(self) -> bool:
        if sys.platform == "win32" or not signal.getitimer(signal.ITIMER_REAL)[0]:
            return False
        return signal.getsignal(signal.SIGALRM) is not self._older_alarm

    def _is_inside(self, descriptor: int) -> bool:
        if sys.platform == "win32":
            return False
        status = os.fstat(descriptor)
        if stat.S_ISSOCK(status.st_mode):
            with _borrowed(descriptor) as sock:
                return self._is_socket_inside(sock, status.st_ino)
        if not stat.S_ISFIFO(status.st_mode):
            return False
        return any(other != descriptor and found.st_ino == status.st_ino for other, found in _open_files())

    def _is_socket_inside(self, sock: socket.socket, inode: int) -> bool:
        if sys.platform != "linux":
            # Only Linux has delivered to a local peer by the time that `send` returns.
            return False
        if sock.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
            self.listening = True
            return True
        if inode not in self._inside:
            if not _has_peer_here(sock):
                return False
            self._inside.add(inode)
        return sock.family == socket.AF_UNIX or sock.type != socket.SOCK_STREAM or not _is_sending(sock)


def _is_alive(process: int) -> bool:
    try:
        return os.waitid(os.P_PID, process, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None
    except ChildProcessError:
        return False


def _has_peer_here(sock: socket.socket) -> bool:
    if sock.family == socket.AF_UNIX:
        credentials = sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3i"))
        return bool(struct.unpack("3i", credentials)[0] == os.getpid())
    if sock.family not in (socket.AF_INET, socket.AF_INET6):
        return False
    others = [(port, peer) for descriptor, port, peer in _ports(sock.type) if descriptor != sock.fileno()]
    own, peer = sock.getsockname()[1], _peer_port(sock)
    if peer is None:
        # A stream is still connecting. Datagrams can come from anywhere, but likeliest from a sibling.
        return sock.type == socket.SOCK_DGRAM and bool(others)
    return (peer, own) in others or (peer, None) in others


def _ports(kind: int) -> Iterator[tuple[int, int, int | None]]:
    """Each internet socket of this kind, with its own port and its peer's."""
    for descriptor, status in _open_files():
        if stat.S_ISSOCK(status.st_mode):
            with suppress(OSError), _borrowed(descriptor) as sock:
                if sock.family in (socket.AF_INET, socket.AF_INET6) and sock.type == kind:
                    yield descriptor, sock.getsockname()[1], _peer_port(sock)


def _peer_port(sock: socket.socket) -> int | None:
    try:
        return int(sock.getpeername()[1])
    except OSError:
        return None


def _is_sending(sock: socket.socket) -> bool:
    """The kernel holds small writes back for a while, and sends them on its own clock."""
    import fcntl

    return bool(struct.unpack("i", fcntl.ioctl(sock, _UNSENT_BYTES, bytes(4)))[0])


def _open_files() -> Iterator[tuple[int, os.stat_result]]:
    for name in os.listdir("/dev/fd"):
        try:
            status = os.fstat(int(name))
        except OSError:
            continue
        yield int(name), status


@contextmanager
def _borrowed(descriptor: int) -> Iterator[socket.socket]:
    blocking = os.get_blocking(descriptor)
    sock = socket.socket(fileno=descriptor)
    try:
        yield sock
    finally:
        sock.detach()
        # With a default timeout set, a new socket object changes the descriptor's mode.
        if socket.getdefaulttimeout() is not None:
            os.set_blocking(descriptor, blocking)
