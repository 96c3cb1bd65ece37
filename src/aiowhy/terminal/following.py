"""Following a growing trace for `top`."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from aiowhy import rules
from aiowhy.analysis.live import Moment, Waiters, moment_of
from aiowhy.model import Model, load_model
from aiowhy.trace.tail import Tail

# What the probe has noted reaches the file within this time, so older silence means that nothing happened.
_WRITING_SECONDS = 0.5
# The whole trace is read for what is older than the window, unless that would hold the screen up for long.
_LARGEST_WHOLE = 100_000_000
# That reading takes no more than this share of the time.
_WHOLE_SHARE = 0.05


@dataclass(frozen=True)
class View:
    model: Model
    moment: Moment
    # All that have appeared so far, the newest first.
    findings: list[rules.Finding]
    has_ended: bool


class Follower:
    def __init__(self, path: Path, window: float, settings: rules.Settings) -> None:
        self._path, self._window, self._settings = path, window, settings
        self._tail = Tail(path, window)
        self._model: Model | None = None
        self._findings: dict[tuple[str, str, int], rules.Finding] = {}
        self._older_holders: dict[tuple[str, str], str | None] = {}
        self._next_whole = 0.0

    def look(self) -> View:
        is_first = self._model is None
        if self._model is None or self._tail.grew():
            self._model = Model(self._tail.read())
            self._note_findings(self._model)
        model = self._model
        living = _living(model)
        moment = moment_of(model, self._window, _horizons(model, living))
        if model.trace.skipped and (is_first or any(each.holders == "" for each in moment.waiters)):
            self._read_whole()
            moment = replace(moment, waiters=[self._with_older_holders(each) for each in moment.waiters])
        was_killed = not any(living) and not all(process.ended for process in model.processes)
        findings = list(self._findings.values())[::-1]
        return View(model, moment, findings, bool(model.trace.exit) or was_killed)

    def _note_findings(self, model: Model) -> None:
        for finding in [*rules.unread_so_far(model, self._settings), *rules.find(model, self._settings)]:
            self._findings[finding.rule, finding.file, finding.line] = finding

    def _read_whole(self) -> None:
        began = time.monotonic()
        if began < self._next_whole:
            return
        self._older_holders = {}
        if self._path.stat().st_size <= _LARGEST_WHOLE:
            model = load_model(self._path)
            self._note_findings(model)
            waiters = moment_of(model, self._window, _horizons(model, _living(model))).waiters
            places = [(each.name, each.where) for each in waiters]
            # Where one line waits for several locks, nothing says which of them is meant.
            self._older_holders = {
                place: each.holders
                for place, each in zip(places, waiters, strict=True)
                if places.count(place) == 1
            }
        self._next_whole = began + (time.monotonic() - began) / _WHOLE_SHARE

    def _with_older_holders(self, waiters: Waiters) -> Waiters:
        older = self._older_holders.get((waiters.name, waiters.where))
        return replace(waiters, holders=older) if waiters.holders == "" and older else waiters


def _living(model: Model) -> list[bool]:
    return [not model.trace.exit and psutil.pid_exists(process.pid) for process in model.processes]


def _horizons(model: Model, living: list[bool]) -> list[float]:
    """How far each process's record holds. An idle process writes nothing, while its tasks go on waiting."""
    horizons = []
    for process, record, is_alive in zip(model.processes, model.trace.records, living, strict=True):
        notes = record.notes["process"]
        silence = time.time() - notes[-1]["epoch"] - record.last_time if is_alive and notes else 0
        horizons.append(process.lived_until + max(silence - _WRITING_SECONDS, 0))
    return horizons
