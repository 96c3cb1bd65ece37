"""One run of a program as a process of its own, with nothing of it left afterwards."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

import aiowhy_probe
from aiowhy.errors import AiowhyError
from aiowhy.launch.environment import probed_environment
from aiowhy.search.runner import NetworkError
from aiowhy.trace.files import DEFAULT_KEEP, write_trace
from aiowhy_probe.framing import file_header
from aiowhy_probe.timing import plan as endings
from aiowhy_probe.timing.plan import Outcome, Plan, timing_setting

if TYPE_CHECKING:
    from aiowhy.model import Model

# A run ends itself at its limit. This much later it is killed.
GRACE = 5.0
_TAIL = 4096
# A shell adds this to the number of the signal that killed its child.
_SHELL_SIGNALS = 128
_CHILD_SUBREAPER = 36


class Desk:
    """The files through which one run at a time reports."""

    def __init__(self, folder: Path, command: Sequence[str], allow_network: bool) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.command = command
        self.outcome, self.output, self.errors = folder / "outcome", folder / "output", folder / "errors"
        self._stopped = folder / "stopped"
        self._guard = {} if allow_network else {aiowhy_probe.GUARD: str(self._stopped)}

    def settings(self, plan: Plan | None, hash_seed: int = 0) -> dict[str, str]:
        """The variables for one run, or with no plan for a fork server. A hash seed of the user's is kept."""
        timing = timing_setting(plan, self.outcome) if plan else json.dumps({"serve": os.getpid()})
        seed = os.environ.get("PYTHONHASHSEED", "")
        return {
            aiowhy_probe.TIMING: timing,
            "PYTHONHASHSEED": seed if seed.isdecimal() else str(hash_seed),
            **self._guard,
        }

    def run(self, plan: Plan, settings: Mapping[str, str] = {}, hash_seed: int = 0) -> Outcome:
        """Start the program afresh. What it prints is left in `output` and `errors`."""
        with self.output.open("wb") as output, self.errors.open("wb") as errors:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": errors}
            process = start(self.command, {**settings, **self.settings(plan, hash_seed)}, **streams)
        try:
            status: int | None = process.wait(plan.real_limit and plan.real_limit + GRACE)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            end(process)
        return self.collect(plan, status, self.errors, self.output)

    def record(
        self, plan: Plan, trace: Path, settings: Mapping[str, str] = {}, hash_seed: int = 0
    ) -> tuple[Outcome, Model]:
        from aiowhy.model import load_model

        write_trace(trace, file_header(DEFAULT_KEEP))
        outcome = self.run(plan, {**settings, aiowhy_probe.TRACE: str(trace)}, hash_seed)
        return outcome, load_model(trace)

    def collect(self, plan: Plan, status: int | None, *printed: Path) -> Outcome:
        """The outcome of the run that has just ended. A status of None means that it was killed."""
        if self._stopped.exists():
            raise NetworkError(self._stopped.read_text("utf-8"), "--allow-network lifts that")
        outcome = take_outcome(self.outcome)
        if status is None:
            outcome.ending = endings.ENDLESS
        elif status == 0 and outcome.ending == endings.RAISED:
            outcome.ending = endings.PASSED
        elif status and outcome.ending == endings.PASSED:
            outcome.ending, outcome.error = endings.EXITED, str(status)
            outcome.message = next(filter(None, map(_last_line, printed)), "")
        if (status is None or status < 0 or status > _SHELL_SIGNALS) and not outcome.polls:
            # It may have come to any of its delays.
            outcome.cut_short, outcome.applied = True, list(plan.delays)
        return outcome


def take_outcome(file: Path) -> Outcome:
    """Where several processes reported, the first one that failed speaks for the run."""
    try:
        lines = file.read_bytes().split(b"\n")[:-1]
        file.unlink()
    except FileNotFoundError:
        lines = []
    outcomes = [Outcome.from_json(json.loads(line)) for line in lines] or [Outcome()]
    return next((outcome for outcome in outcomes if outcome.ending != endings.PASSED), outcomes[0])


def _last_line(file: Path) -> str:
    with file.open("rb") as printed:
        printed.seek(max(0, file.stat().st_size - _TAIL))
        return printed.read().decode(errors="replace").strip().rpartition("\n")[2].strip()[:300]


def start(command: Sequence[str], settings: Mapping[str, str], **streams: object) -> subprocess.Popen[bytes]:
    environment = probed_environment(settings)
    try:
        return subprocess.Popen(command, env=environment, start_new_session=True, **streams)  # type: ignore[call-overload,no-any-return]
    except OSError as error:
        raise AiowhyError(f"cannot start {command[0]}: {error.strerror}") from error


def end(process: subprocess.Popen[bytes]) -> None:
    """End a process that `start` made, and all that it started."""
    if process.poll() is None:
        with contextlib.suppress(psutil.Error):
            _kill(psutil.Process(process.pid).children(recursive=True))
        process.kill()
    if sys.platform != "win32":
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _kill(processes: list[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()


@contextlib.contextmanager
def leaving_no_process() -> Iterator[None]:
    """For a command that owns its process. It holds on a signal too, and for children in new sessions."""
    _adopt_orphans()
    older = set(psutil.Process().children(recursive=True))
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    ending = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in ending:
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        left = [child for child in psutil.Process().children(recursive=True) if child not in older]
        _kill(left)
        psutil.wait_procs(left, timeout=GRACE)
        for number in ending:
            signal.signal(number, signal.SIG_DFL)


def _adopt_orphans() -> None:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_CHILD_SUBREAPER, 1, 0, 0, 0)
