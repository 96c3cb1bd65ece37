"""The processes and loops of a run, and what is missing from its record."""

import math
import os
import signal
from dataclasses import dataclass

from aiowhy.model.numbering import Numbering
from aiowhy.trace.reader import MEMORY, Trace
from aiowhy_probe import UNSUPPORTED


@dataclass(frozen=True)
class Process:
    pid: int
    parent_pid: int
    python: str
    keeps_text: bool
    # Whether its record has an end. Without one it was killed, is still running, or the file was cut.
    ended: bool
    # Whether nothing at all is missing from its record.
    whole: bool
    last_time: float
    # Later than that if it was killed while idle, when it had nothing to write.
    lived_until: float


@dataclass(frozen=True)
class Loop:
    process: int
    type: str
    thread: str


def describe_process(numbering: Numbering, origin: float, trace: Trace) -> Process:
    record = numbering.record
    note = next(iter(record.notes["process"]), {})
    is_to_the_end = not (
        trace.cut_bytes or trace.damaged_bytes or trace.header.failure or record.notes["fault"]
    )
    was_killed = note and not record.ended and is_to_the_end and trace.exit.get("pid") == note["pid"]
    killed_at = trace.exit["time"] - record.notes["process"][-1]["epoch"] if was_killed else -math.inf
    return Process(
        pid=note.get("pid", 0),
        parent_pid=note.get("parent_pid", 0),
        python=note.get("python", ""),
        keeps_text=note.get("keeps_text", True),
        ended=record.ended,
        whole=record.ended and not record.lost_before and not record.lost_between,
        last_time=record.last_time - origin,
        lived_until=max(record.last_time, killed_at) - origin,
    )


def describe_loops(numbering: Numbering, process: int) -> list[Loop]:
    notes = {note["loop"]: note for note in numbering.record.notes["loop"]}
    described = (notes.get(number, {}) for number in numbering.loop_numbers.tolist())
    return [Loop(process, note.get("type", ""), note.get("thread", "")) for note in described]


def what_is_missing(trace: Trace, processes: list[Process]) -> list[str]:
    missing = []
    if not trace.header.intact:
        missing.append("The file's header is cut or damaged, so its end may be missing.")
    if trace.header.failure == UNSUPPORTED:
        missing.append("A process was not recorded: aiowhy could not hook into its Python.")
    elif trace.header.failure:
        missing.append(f"Recording stopped when a write failed: {os.strerror(trace.header.failure)}.")
    if trace.cut_bytes:
        missing.append(f"The file has been cut: its last {trace.cut_bytes:,} bytes are gone.")
    if trace.damaged_bytes:
        missing.append(
            f"{trace.damaged_bytes:,} bytes of the file are damaged, and what they held is missing."
        )
    if trace.wrapped:
        missing.append("The oldest part of the run was dropped, to keep the file within its size.")
    if trace.skipped:
        missing.append(
            f"Only the newest part of the trace was read. To read more, raise {MEMORY}, as in 16GB."
        )
    if lost_steps := sum(record.lost_steps for record in trace.records):
        missing[-1:] = [" ".join([*missing[-1:], f"At least {lost_steps:,} steps are missing."])]
    for record, process in zip(trace.records, processes, strict=True):
        who = f"process {process.pid}" if len(processes) > 1 else "the program"
        if lost := record.lost_between + (0 if trace.wrapped or trace.skipped else record.lost_before):
            missing.append(f"The record of {who} lacks {lost:,} of its segments.")
        if faults := record.notes["fault"]:
            missing.append(f"Recording of {who} stopped on a fault in aiowhy ({faults[0]['error']}).")
        elif not record.ended:
            missing.append(f"The record of {who} has no end: {_why_unended(trace)}.")
        if clipped := sum(note["characters"] for note in record.notes["clipped"]):
            missing.append(f"{clipped:,} characters printed by {who} were left out.")
    return missing


def _why_unended(trace: Trace) -> str:
    if trace.header.failure not in (0, UNSUPPORTED):
        return "that part could not be written"
    if trace.cut_bytes or trace.damaged_bytes or not trace.header.intact:
        return "that part of the file may be lost"
    if trace.exit.get("timed_out"):
        return "--timeout ended it"
    if trace.exit and len(trace.records) == 1 and (status := trace.exit["status"]) < 0:
        return f"it was ended by {_signal_name(-status)}"
    return "it was killed, it exited abruptly, or it is still running"


def _signal_name(number: int) -> str:
    return next((known.name for known in signal.Signals if known == number), f"signal {number}")
