"""What a long recording costs: disk, reading, the probe's memory, and a server under load."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from aiowhy.trace.reader import read_trace
from benchmarks import service_soak
from benchmarks.measuring import AIOWHY, WORKLOADS, Command, cost_of, print_table, side_by_side

# The steps of a workload at scale 1.
_STEPS = {"switch": 200_000, "spawn": 150_000}
_MEMORY_PROGRAM = """
import asyncio, resource, sys

async def tasks(count):
    for _ in range(count // 1000):
        await asyncio.gather(*(asyncio.sleep(0) for _ in range(1000)))

async def printed_bytes(count):
    for number in range(count // 1000):
        print(f"{number:>999}")

work, count = globals()[sys.argv[1]], int(sys.argv[2])
for share in (count // 10, count - count // 10):
    asyncio.run(work(share))
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, file=sys.stderr)
"""


def _recording(trace: Path, *program: str | Path) -> Command:
    return [*AIOWHY, "run", "-q", "-o", trace, *program]


def _steps_in(trace: Path) -> int:
    return sum(record.rows("steps") for record in read_trace(trace).records)


def _disk(folder: Path) -> Iterator[list[str]]:
    trace = folder / "disk"
    for name in ("switch", "spawn", "queue", "echo", "http", "locks", "groups", "service"):
        cost_of(_recording(trace, WORKLOADS, name, "3"), folder)
        steps = _steps_in(trace)
        yield [name, f"{steps:,}", f"{trace.stat().st_size / steps:.1f}"]


def _reading(folder: Path, largest: int) -> Iterator[list[str]]:
    for name, per_scale in _STEPS.items():
        traces = {str(steps): folder / f"{steps}" for steps in (largest // 10, largest)}
        for steps, trace in traces.items():
            cost_of(_recording(trace, WORKLOADS, name, str(int(steps) / per_scale)), folder)
        costs = side_by_side(
            {steps: [*AIOWHY, "check", trace] for steps, trace in traces.items()}, 2, folder, (0, 1)
        )
        least = min(cost.cpu for cost in costs.values())
        for steps, cost in costs.items():
            figures = [f"{cost.cpu:.2f} s", f"{cost.cpu / least:.1f}x", f"{cost.peak_bytes / 1e6:.0f} MB"]
            yield [name, f"{int(steps):,}", *figures]


def _probe_memory(folder: Path, largest: int) -> Iterator[list[str]]:
    program = folder / "memory.py"
    program.write_text(_MEMORY_PROGRAM)
    unit = 1 if sys.platform == "darwin" else 1024
    for work, count in (("tasks", largest), ("printed_bytes", largest * 200)):
        command = _recording(folder / "memory", "--keep", "20MB", program, work, str(count))
        result = subprocess.run(
            command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True
        )
        peaks = [f"{int(peak) * unit / 1e6:.0f} MB" for peak in result.stderr.split()]
        yield [
            f"{count:,} {work.replace('_', ' ')}",
            *peaks,
            f"{os.path.getsize(folder / 'memory') / 1e6:.1f} MB",
        ]


def main() -> None:
    parts = ("disk", "reading", "memory", "soak")
    parser = argparse.ArgumentParser(prog="python -m benchmarks service")
    parser.add_argument("--only", choices=parts, action="append", help="run this part alone")
    parser.add_argument("--size", type=int, default=10_000_000, help="steps to read, and tasks to record")
    parser.add_argument("--soak", type=float, default=300, metavar="SECONDS", help="load on each server")
    parser.add_argument(
        "--loop", choices=("asyncio", "uvloop"), action="append", help="soak on this loop alone"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        loops = options.loop or ["asyncio", "uvloop"]
        tables = {
            "disk": (["Workload", "Steps", "Bytes a step"], _disk(folder)),
            "reading": (
                ["`check` on", "Steps", "CPU", "Growth", "Peak memory"],
                _reading(folder, options.size),
            ),
            "memory": (
                ["Recording, with `--keep 20MB`", "Peak after a tenth", "Peak at the end", "Trace"],
                _probe_memory(folder, options.size),
            ),
            "soak": (service_soak.HEADER, (service_soak.soak(folder, loop, options.soak) for loop in loops)),
        }
        for part in options.only or parts:
            print_table(*tables[part])
            print()
