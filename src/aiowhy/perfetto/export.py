"""A track per task, steps as slices, causes as flows, and the ready queue's length as a counter."""

from collections import defaultdict

import numpy as np

from aiowhy.analysis import phrases, words
from aiowhy.analysis.time_split import TimeSplit
from aiowhy.model import NONE, Model
from aiowhy.model.table import Indexes, Times, pick, unique
from aiowhy.perfetto.packets import ROOT_TRACK, Packets
from aiowhy.rules import Finding
from aiowhy.rules.focus import focus_of

_LONGEST_NAME = 200


def export(model: Model, steps: Indexes, tasks: Indexes, findings: list[Finding]) -> bytes:
    return _Export(model, steps).of(tasks, findings)


def _nanoseconds(times: Times) -> list[int]:
    """The first task is made a moment before the run's clock starts, and Perfetto has no negative times."""
    rounded: list[int] = np.rint(times.clip(0) * 1e9).astype(np.int64).tolist()
    return rounded


class _Export:
    def __init__(self, model: Model, steps: Indexes) -> None:
        self._model, self._steps = model, steps
        self._turns = TimeSplit(model).turns
        self._packets = Packets()
        self._is_chosen = np.zeros(len(model.steps), np.bool_)
        self._is_chosen[steps] = True
        self._span = (model.steps.start[steps].min(initial=np.inf), model.steps.end[steps].max(initial=0))

    def of(self, tasks: Indexes, findings: list[Finding]) -> bytes:
        model = self._model
        self._add_findings(findings)
        self._add_output()
        by_loop: dict[int, list[int]] = defaultdict(list)
        for task, loop in zip(tasks.tolist(), model.tasks.loop[tasks].tolist(), strict=True):
            by_loop[loop].append(task)
        groups = {loop: self._add_loop(loop) for loop in range(len(model.loops))}
        task_tracks = {
            task: self._packets.track(model.tasks.label(task), groups.get(loop, ROOT_TRACK))
            for loop, own in by_loop.items()
            for task in own
        }
        self._add_steps(task_tracks, groups)
        return self._packets.to_bytes()

    def _add_loop(self, loop: int) -> int:
        """Add its counter, and return the track under which its tasks go."""
        model = self._model
        group = self._packets.track(model.loop_name(loop), ROOT_TRACK) if len(model.loops) > 1 else ROOT_TRACK
        counter = self._packets.track("ready queue", group, is_counter=True)
        for time, length in zip(*self._queue_lengths(loop), strict=True):
            self._packets.count(counter, time, length)
        return group

    def _queue_lengths(self, loop: int) -> tuple[list[int], list[int]]:
        """Each time at which the count of runnable tasks and callbacks changed, and what it became."""
        model, turns = self._model, self._turns
        counted = np.append(
            model.causes.shown | self._is_chosen, ~model.tasks.internal[turns.task[len(model.steps) :]]
        )
        rows = np.flatnonzero(counted & (turns.loop == loop))
        ready, start = np.sort(turns.ready[rows]), np.sort(turns.start[rows])
        times = unique(np.concatenate([ready, start]).clip(*self._span))
        lengths = ready.searchsorted(times, "right") - start.searchsorted(times, "right")
        changed = np.diff(lengths, prepend=-1) != 0
        return _nanoseconds(times[changed]), lengths[changed].tolist()

    def _add_steps(self, task_tracks: dict[int, int], groups: dict[int, int]) -> None:
        model, steps, chosen, packets = self._model, self._model.steps, self._steps, self._packets
        ids = model.causes.id[chosen].tolist()
        causes = model.causes.step[chosen]
        causes = np.where(pick(self._is_chosen, causes, False), causes, NONE).tolist()
        # A flow cannot fork, so each effect has its own, numbered as the effect is.
        effects: dict[int, list[int]] = defaultdict(list)
        for cause, number in zip(causes, ids, strict=True):
            effects[cause].append(number)
        callback_tracks: dict[int, int] = {}
        columns = (
            chosen.tolist(),
            steps.task[chosen].tolist(),
            _nanoseconds(steps.start[chosen]),
            _nanoseconds(steps.end[chosen]),
            ((steps.start[chosen] - self._turns.ready[chosen]) * 1000).round(4).tolist(),
        )
        for step, task, start, end, delay, number, cause in zip(*columns, ids, causes, strict=True):
            if task == NONE and (loop := int(steps.loop[step])) not in callback_tracks:
                callback_tracks[loop] = packets.track("callbacks", groups.get(loop, ROOT_TRACK))
            track = callback_tracks[loop] if task == NONE else task_tracks[task]
            name = model.actor(step) if task == NONE else model.tasks.name(task)
            arguments = {"step": number, "because": phrases.because(model, step), "delayed_ms": delay}
            if then := phrases.left_off(model, step):
                arguments["then"] = then
            packets.begin(
                track, start, name, arguments, effects.get(step, ()), 0 if cause == NONE else number
            )
            packets.end(track, end)

    def _add_output(self) -> None:
        model = self._model
        is_whole = np.array_equal(self._is_chosen | model.causes.shown, self._is_chosen)
        lines = [
            line
            for line in model.output.lines
            if is_whole
            or (
                self._is_chosen[line.step]
                if line.step != NONE
                else self._span[0] <= line.time <= self._span[1]
            )
        ]
        if not lines:
            return
        track = self._packets.track("output", ROOT_TRACK)
        for line, time in zip(lines, _nanoseconds(np.array([line.time for line in lines])), strict=True):
            arguments = {"text": line.text} if len(line.text) > _LONGEST_NAME else {}
            if line.step != NONE:
                arguments["by"] = model.actor(line.step)
            self._packets.instant(track, time, words.clipped(line.text, _LONGEST_NAME), arguments)

    def _add_findings(self, findings: list[Finding]) -> None:
        if not findings:
            return
        model = self._model
        track = self._packets.track("findings", ROOT_TRACK)
        times = pick(model.steps.start, np.array(list(map(focus_of, findings))), model.duration)
        for finding, time in zip(findings, _nanoseconds(times), strict=True):
            place = f"{model.sites.short_file(finding.file)}:{finding.line}"
            self._packets.instant(
                track, time, finding.rule, {"at": place, "message": finding.message, "fix": finding.fix}
            )
