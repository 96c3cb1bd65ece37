"""Stops a program that is run many times before it talks to anything but this machine."""

import os
import sys
from collections.abc import Callable
from typing import Any

from aiowhy_probe import after_import

# The exit status of a process that the guard stopped.
STOPPED_STATUS = 125

_SENDS = frozenset({"socket.connect", "socket.sendto", "socket.sendmsg"})
_LOOKUPS = frozenset({"socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"})
_EVENTS = _SENDS | _LOOKUPS | {"socket.getnameinfo", "subprocess.Popen", "os.system"}
# Other programs are out of the guard's sight. For these, the command line tells where they would go.
_CLIENTS = frozenset({"curl", "wget", "git", "ssh", "scp", "sftp", "rsync", "http", "https", "ping"})

# Told of each outside host while the guard is on. It must not return.
_on_outside: Callable[[str], None] | None = None
_listening = False


def guard(on_outside: Callable[[str], None] | None) -> None:
    """Switch the guard on, or off with None."""
    global _on_outside, _listening
    _on_outside = on_outside
    if not _listening and on_outside is not None:
        _listening = True
        sys.addaudithook(_audit)
        after_import.call("uvloop", cover_uvloop)


def guard_process(report_to: str) -> None:
    """End this process at the first attempt, and leave the host's name in a file."""

    leave = os._exit

    def stop(host: str) -> None:
        try:
            with open(report_to, "w", encoding="utf-8", errors="replace") as file:
                file.write(host)
        finally:
            leave(STOPPED_STATUS)

    guard(stop)


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if event not in _EVENTS or _on_outside is None:
        return
    if event in _SENDS:
        _check_address(args[1])
    elif event in _LOOKUPS:
        # Looking up a literal address asks nobody.
        if event == "socket.gethostbyaddr" or _literal(_text(args[0])) is None:
            _check(args[0])
    elif event == "socket.getnameinfo":
        _check_address(args[0])
    else:
        for host in _hosts_in_command(args[0] if event == "os.system" else args[1]):
            _check(host)


def cover_uvloop(uvloop: Any) -> None:
    """uvloop connects and looks names up in C, where no audit event is raised."""

    def cover(name: str, position: int, keyword: str, check: Callable[[Any], None]) -> None:
        stock = getattr(uvloop.Loop, name)

        def covered(*args: Any, **kwargs: Any) -> Any:
            check(args[position] if len(args) > position else kwargs.get(keyword))
            return stock(*args, **kwargs)

        setattr(uvloop.Loop, name, covered)

    cover("create_connection", 2, "host", _check)
    cover("sock_connect", 2, "address", _check_address)
    cover("getaddrinfo", 1, "host", _check)
    cover("getnameinfo", 1, "sockaddr", _check_address)
    cover("create_datagram_endpoint", 3, "remote_addr", _check_address)


def _check_address(address: object) -> None:
    # A path is a Unix socket, and a pair of numbers is the kernel.
    if isinstance(address, tuple) and address and isinstance(address[0], str | bytes):
        _check(address[0])


def _check(host: object) -> None:
    name = _text(host)
    if _on_outside is not None and not is_this_machine(name):
        _on_outside(name)


def _text(host: object) -> str:
    return os.fsdecode(host) if isinstance(host, str | bytes | os.PathLike) else ""


def _literal(host: str) -> Any:
    import ipaddress

    try:
        address = ipaddress.ip_address(host.partition("%")[0])
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def is_this_machine(host: str) -> bool:
    import socket

    address = _literal(host)
    if address is None:
        name = host.lower().rstrip(".")
        return name in ("", "localhost", "ip6-localhost", socket.gethostname().lower()) or name.endswith(
            ".localhost"
        )
    if address.is_loopback or address.is_unspecified:
        return True
    if address.is_multicast or str(address).endswith(".255"):
        return False
    # Only an address of this machine can be bound. Binding sends nothing.
    try:
        with socket.socket(
            socket.AF_INET if address.version == 4 else socket.AF_INET6, socket.SOCK_DGRAM
        ) as sock:
            sock.bind((str(address), 0))
    except OSError:
        return False
    return True


def _hosts_in_command(command: Any) -> list[str]:
    import re

    parts = [command] if isinstance(command, str | bytes | os.PathLike) else command
    words = " ".join(map(_text, parts)).split()
    if not any(os.path.basename(word).removesuffix(".exe") in _CLIENTS for word in words):
        return []
    urls = re.findall(
        r"\b(?:https?|ftp|ssh|git|rsync)://(?:[^/@\s]*@)?(\[[^]]+]|[^/:\s'\"?]+)", " ".join(words)
    )
    logins = [found[1] for word in words if (found := re.fullmatch(r"[\w.-]+@([\w.-]+):\S*", word))]
    return [host.strip("[]") for host in urls + logins]
