"""Measuring whole commands, side by side."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

AIOWHY = [sys.executable, "-m", "aiowhy"]
WORKLOADS = Path(__file__).with_name("workloads.py")

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Cost:
    # Seconds, user and system, of the command and every process that it waited for.
    cpu: float
    wall: float
    # Of the largest of those processes.
    peak_bytes: int


def cost_of(command: Command, cwd: str | Path | None = None, statuses: Sequence[int] = (0,)) -> Cost:
    """Run a command with its output discarded. An exit status outside `statuses` is an error."""
    with tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        child = subprocess.Popen(command, cwd=cwd, stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - started
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode not in statuses:
            errors.seek(0)
            raise RuntimeError(f"{command} exited with {child.returncode}: {errors.read()[-2000:]!r}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(usage.ru_utime + usage.ru_stime, wall, peak)


def side_by_side(
    commands: Mapping[str, Command],
    rounds: int,
    cwd: str | Path | None = None,
    statuses: Sequence[int] = (0,),
) -> dict[str, Cost]:
    """Each command's cheapest run. They take turns, so that a busy spell hits them all."""
    costs: dict[str, list[Cost]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            costs[name].append(cost_of(command, cwd, statuses))
    return {name: min(runs, key=lambda cost: cost.cpu) for name, runs in costs.items()}


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Markdown, a row at a time as they are measured."""
    print(f"| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
