"""Running the program to its end, as if aiowhy were not in between."""

import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, NoReturn

import aiowhy_probe
from aiowhy.errors import AiowhyError
from aiowhy.launch.environment import probed_environment
from aiowhy.launch.relay import Relay
from aiowhy_probe import framing
from aiowhy_probe.segments import pack_segment
from aiowhy_probe.trace_file import TraceFile

TIMED_OUT = 124

_WATCH_PERIOD = 0.25
# After a timeout, how long the program gets to end on SIGTERM.
_GRACE = 2.0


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
    """Run `command` with the probe writing to `trace`, which exists. `watch` is called now and then."""
    environment = probed_environment({**(settings or {}), aiowhy_probe.TRACE: str(trace)})
    # Held open, the trace is safe from pruning, and the exit goes to it even if the program moves it.
    with closing(TraceFile(str(trace))) as file, Relay() as relay:
        try:
            # Descriptors that the shell opened for the program stay open.
            child = subprocess.Popen(command, env=environment, close_fds=False, **(streams or {}))  # type: ignore[call-overload]
        except OSError as error:
            raise AiowhyError(f"cannot start {command[0]}: {error.strerror}") from None
        relay.connect(child)
        timed_out = not _wait(child, timeout, watch)
        if timed_out:
            _end(child)
        outcome = Outcome(child.wait(), timed_out, relay.received)
        notes = [{"kind": "exit", "pid": child.pid, "time": time.time(), **vars(outcome)}]
        # A full disk has stopped the probe already, and the reader says so.
        with suppress(OSError):
            file.append([pack_segment(framing.SUPERVISOR, 0, time.perf_counter(), 0, notes, {})])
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
        # A container's first process outlives its own signals. This is the status that a shell would show.
        sys.exit(128 - outcome.status)
    sys.exit(outcome.status)
