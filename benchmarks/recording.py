"""What recording costs: the CPU of all processes over that of a plain run, start-up aside."""

import argparse
import sys
import tempfile

from benchmarks.measuring import AIOWHY, WORKLOADS, Command, print_table, side_by_side
from benchmarks.workloads import ALL

# viztracer takes gigabytes to save a larger run.
PEER_SCALE = 0.25
# Without room for every event, viztracer would drop the older ones.
VIZTRACER = [sys.executable, "-m", "viztracer", "--quiet", "--log_async", "--tracer_entries", "8000000"]


def ratio(runner: Command, workload: str, loop: str, scale: float, rounds: int) -> float:
    """Start-up is the same command at scale 0, and is taken off both sides."""
    commands = {
        f"{side} {size}": [*prefix, WORKLOADS, workload, str(amount), loop]
        for side, prefix in (("plain", [sys.executable]), ("recorded", runner))
        for size, amount in (("start", 0), ("full", scale))
    }
    with tempfile.TemporaryDirectory() as folder:
        cpu = {name: cost.cpu for name, cost in side_by_side(commands, rounds, folder).items()}
    return (cpu["recorded full"] - cpu["recorded start"]) / (cpu["plain full"] - cpu["plain start"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(ALL))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--scale", type=float, default=4)
    parser.add_argument("--no-peer", action="store_true", help="leave viztracer out")
    options = parser.parse_args()
    ours = [*AIOWHY, "run", "-q", "-o", "bench.trace"]
    columns = {
        "aiowhy": (ours, "asyncio", options.scale, options.rounds),
        "aiowhy, on uvloop": (ours, "uvloop", options.scale, options.rounds),
    }
    if not options.no_peer:
        columns["viztracer, saved"] = ([*VIZTRACER, "-o", "bench.json"], "asyncio", PEER_SCALE, 2)
    rows = (
        [name, *(f"{ratio(runner, name, *how):.2f}x" for runner, *how in columns.values())]
        for name in options.workloads
    )
    print_table(["workload", *columns], rows)
