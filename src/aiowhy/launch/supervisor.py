"""Running the program to its end, as if aiowhy were not in between."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import IO, Any, NoReturn

import aiowhy_probe
from aiowhy.errors import AiowhyError
from aiowhy.launch.environment import probed_environment
from aiowhy_probe import framing
from aiowhy_probe.segments import pack_segment
from aiowhy_probe.trace_file import TraceFile

TIMED_OUT = 124

_WATCH_PERIOD = 0.25
# After a timeout, how long the program gets to end on SIGTERM.
_GRACE = 2.0
_PASSED_ON = ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
_FROM_KEYBOARD = ("SIGINT", "SIGQUIT")


@dataclass
class Outcome:
    # As `subprocess` gives it: negative for a signal.
    status: int = 0
    timed_out: bool = False
    # The signals that aiowhy received for the program.
    signals: list[int] = field(default_factory=list)


def record_program(
    command: Sequence[str],
    trace: Path,
    settings: Mapping[str, str] | None = None,
    *,
    timeout: float | None = None,
    watch: Callable[[], None] | None = None,
    streams: Mapping[str, IO[Any] | int] | None = None,
) -> Outcome:
    """Run `command` with the probe writing to `trace`, which exists. `watch` is called now and then meanwhile."""
    outcome = Outcome()
    environment = probed_environment({**(settings or {}), aiowhy_probe.TRACE: str(trace)})
    children: list[subprocess.Popen[bytes]] = []
    with _passing_signals(children, outcome):
        try:
            # Descriptors that the shell opened for the program stay open.
            children.append(subprocess.Popen(command, env=environment, close_fds=False, **(streams or {})))  # type: ignore[call-overload]
        except OSError as error:
            raise AiowhyError(f"cannot start {command[0]}: {error.strerror}") from None
        outcome.timed_out = not _wait(children[0], timeout, watch)
        if outcome.timed_out:
            _end(children[0])
        outcome.status = children[0].wait()
    # A full disk has stopped the probe already, and the reader says so.
    with suppress(OSError):
        file = TraceFile(str(trace))
        notes = [{"kind": "exit", **vars(outcome)}]
        file.append([pack_segment(framing.SUPERVISOR, 0, time.perf_counter(), 0, notes, {})])
        file.close()
    return outcome


def _wait(child: subprocess.Popen[bytes], timeout: float | None, watch: Callable[[], None] | None) -> bool:
    deadline = time.monotonic() + timeout if timeout is not None else None
    while True:
        left = deadline - time.monotonic() if deadline is not None else None
        if left is not None and left <= 0:
            return False
        try:
            child.wait(min(left or _WATCH_PERIOD, _WATCH_PERIOD) if watch else left)
        except subprocess.TimeoutExpired:
            if watch:
                watch()
        else:
            return True


def _end(child: subprocess.Popen[bytes]) -> None:
    """End the program, and then whatever it started and left behind."""
    import psutil

    family = []
    with suppress(psutil.Error):
        family = psutil.Process(child.pid).children(recursive=True)
    child.terminate()
    with suppress(subprocess.TimeoutExpired):
        child.wait(_GRACE)
    child.kill()
    for member in family:
        with suppress(psutil.Error):
            member.kill()


@contextmanager
def _passing_signals(children: list[subprocess.Popen[bytes]], outcome: Outcome) -> Iterator[None]:
    def pass_on(number: int, frame: FrameType | None) -> None:
        outcome.signals.append(number)
        if not (signal.Signals(number).name in _FROM_KEYBOARD and _has_the_terminal()):
            for child in children:
                child.send_signal(number)

    numbers = [getattr(signal, name) for name in _PASSED_ON if hasattr(signal, name)]
    # A signal that is ignored here, as under nohup, must stay ignored in the program.
    previous = {
        number: signal.getsignal(number) for number in numbers if signal.getsignal(number) != signal.SIG_IGN
    }
    for number in previous:
        signal.signal(number, pass_on)
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _has_the_terminal() -> bool:
    """If so, Ctrl-C has reached the program too, and passing it on would press it twice."""
    if sys.platform == "win32":
        return True
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def exit_as(outcome: Outcome) -> NoReturn:
    """End this process as the program ended, by the same signal if it was one."""
    if outcome.timed_out:
        sys.exit(TIMED_OUT)
    if outcome.status < 0 and sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -outcome.status != signal.SIGKILL:
            signal.signal(-outcome.status, signal.SIG_DFL)
        signal.raise_signal(-outcome.status)
    sys.exit(outcome.status)
