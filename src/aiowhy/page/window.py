"""Which part of a run a page holds."""

import math
import shlex
from dataclasses import dataclass
from typing import Any

import numpy as np

from aiowhy.analysis import words
from aiowhy.analysis.period import select_period
from aiowhy.analysis.selection import select
from aiowhy.model import NONE, Model
from aiowhy.model.table import Flags, Indexes
from aiowhy.terminal.text import printable

MOST_STEPS = 125_000
_OVERVIEW_BARS = 400


@dataclass(frozen=True)
class Scope:
    """What the user asked to see."""

    since: float | None = None
    until: float | None = None
    internals: bool = False
    most_steps: int = MOST_STEPS
    # As the user named it. Empty for the latest one.
    trace: str = ""


class Window:
    """The steps in scope. Of too many, it keeps those from `since` on, up to `until`, or around `focus`."""

    def __init__(self, model: Model, scope: Scope, focus: int = NONE) -> None:
        self._model, self._scope = model, scope
        self._all = select(model, internals=scope.internals)[0]
        # By step: whether it would be drawn, were it in the window.
        self.shown: Flags = np.zeros(len(model.steps), np.bool_)
        self.shown[self._all] = True
        self.steps: Indexes = self._choose(scope, focus)
        cut_before = len(self.steps) and self.steps[0] != self._all[0]
        cut_after = len(self.steps) and self.steps[-1] != self._all[-1]
        self.start = float(model.steps.start[self.steps[0]]) if cut_before else -math.inf
        self.end = float(model.steps.end[self.steps].max()) if cut_after else math.inf

    def _choose(self, scope: Scope, focus: int) -> Indexes:
        model, most = self._model, scope.most_steps
        steps = select_period(model, scope.since, scope.until, scope.internals)[0]
        if len(steps) <= most or scope.since is not None:
            return steps[:most]
        if scope.until is not None:
            return steps[-most:]
        middle = steps.searchsorted(focus) if focus != NONE else model.steps.seconds[steps].argmax()
        first = min(max(int(middle) - most // 2, 0), len(steps) - most)
        return steps[first : first + most]

    @property
    def is_whole(self) -> bool:
        return len(self.steps) == len(self._all)

    def left_out(self) -> list[str]:
        if self.is_whole:
            return []
        before = int(self._all.searchsorted(self.steps[0]))
        after = len(self._all) - int(self._all.searchsorted(self.steps[-1])) - 1
        sides = [f"{count:,} {side}" for count, side in ((before, "earlier"), (after, "later")) if count]
        start, end = map(words.duration, self._span())
        return [
            f"This page holds {len(self.steps):,} of {len(self._all):,} steps, from {start} to {end}. "
            f"Left out: {words.listed(sides)}. Choose another part with aiowhy view --since and --until."
        ]

    def _span(self) -> tuple[float, float]:
        return max(self.start, 0), min(self.end, self._model.duration)

    def overview(self) -> dict[str, Any] | None:
        """How busy the whole run was over time, for a page that holds a part of it."""
        if self.is_whole:
            return None
        steps, duration = self._model.steps, self._model.duration
        edges = np.linspace(0, duration, _OVERVIEW_BARS + 1)
        # Running time up to each edge: the steps begun by then, less what the latest still has to run.
        latest = steps.start.searchsorted(edges, "right") - 1
        to_run = np.clip(steps.end[latest] - edges, 0, steps.seconds[latest])
        running = np.diff(np.cumsum(steps.seconds)[latest] - to_run).clip(0)
        busy = running / max(duration / _OVERVIEW_BARS, running.max())
        return {
            "duration": duration,
            "window": self._span(),
            "busy": busy.round(3).tolist(),
            "command": self._command(),
        }

    def _command(self) -> str:
        """What writes this page again, once a period is added to it."""
        given = (self._scope.trace, "--internals" if self._scope.internals else "")
        return printable(shlex.join(["aiowhy", "view", *filter(None, given)]))
