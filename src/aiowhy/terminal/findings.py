"""Findings, as a compiler shows its errors."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from aiowhy.analysis import words
from aiowhy.model import Model
from aiowhy.rules import Evidence, Finding
from aiowhy.terminal.console import plain

_MOST_FRAMES = 8
_LONGEST_SOURCE = 160


def print_findings(console: Console, model: Model, findings: Sequence[Finding]) -> None:
    """Each finding, with an empty line before it. Nothing when there are none."""
    for finding in findings:
        console.print()
        _print_finding(console, model, finding)


def _print_finding(console: Console, model: Model, finding: Finding) -> None:
    repeats = f" ({finding.count:,} times)" if finding.count > 1 else ""
    place = plain(f"{model.sites.short_file(finding.file)}:{finding.line}", "bold")
    console.print(Text.assemble(place, ": ", (finding.rule, "bold red"), repeats))
    if finding.source:
        _indented(console, _source(finding.source), 4)
    _indented(console, plain(finding.message), 2)
    for fact in finding.evidence:
        step = "" if fact.step is None else f"step {fact.step}: "
        _indented(console, Text.assemble("- ", (step, "dim"), plain(fact.text)), 2)
        if fact.source and (fact.file, fact.line) != (finding.file, finding.line):
            _indented(console, _source(fact.source), 6)
    _print_traceback(console, model, finding.traceback)
    _indented(console, Text.assemble(("Fix: ", "green"), plain(finding.fix)), 2)


def _print_traceback(console: Console, model: Model, frames: Sequence[Evidence]) -> None:
    if frames:
        _indented(console, plain("Traceback, most recent call last:"), 2)
    half = _MOST_FRAMES // 2
    for position, frame in enumerate(frames):
        if position < half or position >= len(frames) - half:
            where = f"{model.sites.short_file(frame.file)}:{frame.line} in {frame.text}"
            _indented(console, plain(where, "" if frame.source else "dim"), 4)
            if frame.source:
                _indented(console, _source(frame.source), 6)
        elif position == half:
            _indented(console, plain(words.count(len(frames) - _MOST_FRAMES, "more frame"), "dim"), 4)


def _source(line: str) -> Text:
    return plain(words.clipped(line, _LONGEST_SOURCE), "cyan")


def _indented(console: Console, text: Text, columns: int) -> None:
    for line in text.wrap(console, max(console.width - columns, 20)):
        line.rstrip()
        console.print(Text(" " * columns) + line, soft_wrap=True)
