"""Two runs of one program, lined up: which task is which, and where their stories part."""

from collections import Counter
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from aiowhy.analysis import phrases
from aiowhy.model import NONE, Model
from aiowhy_probe import format

# Past this many steps, runs are not lined up.
_MOST_STEPS = 200_000


class Mark(NamedTuple):
    """What a step has in common with its twin in another run."""

    actor: object
    # How many steps of that actor came before.
    turn: int
    # How it ended: the line, and the state.
    place: tuple[str, int]
    state: int
    # Why it ran.
    kind: int
    was_cancelled: bool

    @property
    def beginning(self) -> object:
        return self.actor, self.kind, self.was_cancelled


class Lineup:
    """One run, described in terms that hold across runs."""

    def __init__(self, model: Model, identities: dict[object, int]) -> None:
        self.model = model
        self._identities = identities

    def _place(self, site: int) -> tuple[str, int]:
        return self.model.sites[site].file, self.model.sites[site].line

    @cached_property
    def task_keys(self) -> list[int]:
        """Tasks are twins if twins created them at the same line, the same number of times before."""
        tasks, known = self.model.tasks, self._identities
        keys: list[int] = []
        seen: Counter[object] = Counter()
        columns = (column[:_MOST_STEPS].tolist() for column in (tasks.parent, tasks.site, tasks.coroutine))
        for parent, site, coroutine in zip(*columns, strict=True):
            kin = keys[parent] if 0 <= parent < len(keys) else NONE
            origin = (kin, self._place(site), self._place(coroutine))
            seen[origin] += 1
            keys.append(known.setdefault((origin, seen[origin]), len(known)))
        return keys

    @cached_property
    def steps(self) -> list[int]:
        model = self.model
        shown = model.causes.shown & (model.steps.task < _MOST_STEPS)
        # A relay is in a story when it was slow, which a delay or a busy machine makes it in one run only.
        shown &= ~model.causes.relay | np.isin(np.arange(len(shown)), model.output.writes.step)
        steps: list[int] = np.flatnonzero(shown)[:_MOST_STEPS].tolist()
        return steps

    @cached_property
    def marks(self) -> list[Mark]:
        steps, turns = self.model.steps, Counter[object]()
        columns = (
            column[self.steps].tolist()
            for column in (
                steps.task,
                steps.callback,
                steps.site,
                steps.state,
                self.model.causes.kind,
                self.model.causes.cancel != NONE,
            )
        )
        marks = []
        for task, callback, site, state, kind, was_cancelled in zip(*columns, strict=True):
            actor = self.model.sites[callback] if task == NONE else self.task_keys[task]
            marks.append(Mark(actor, turns[actor], self._place(site), state, kind, was_cancelled))
            turns[actor] += 1
        return marks

    def mark_of(self, step: int) -> Mark:
        return self.marks[self.steps.index(step)]

    def is_users(self, step: int) -> bool:
        model, steps = self.model, self.model.steps
        task = steps.task[step]
        return model.sites[steps.callback[step] if task == NONE else model.tasks.function[task]].is_user


class Divergence:
    def __init__(self, usual: Model, other: Model) -> None:
        identities: dict[object, int] = {}
        self.usual, self.other = Lineup(usual, identities), Lineup(other, identities)

    @cached_property
    def steps(self) -> tuple[int, int]:
        """The first step of each run that differs from the other's, among the user's if that tells why."""
        first = self._first_difference(only_users=True, only_beginnings=False)
        # What was overtaken may be a library's task, such as to_thread, or a callback for I/O.
        later = (self._first_difference(only_users, only_beginnings=True) for only_users in (True, False))
        telling = (
            pair
            for pair in chain([first], later)
            if pair != (NONE, NONE) and not self._only_ends_differently(*pair)
        )
        return next(telling, first)

    def _first_difference(self, only_users: bool, only_beginnings: bool) -> tuple[int, int]:
        usual, other = (
            [
                pair
                for pair in zip(run.marks, run.steps, strict=True)
                if not only_users or run.is_users(pair[1])
            ]
            for run in (self.usual, self.other)
        )
        ended = [(None, NONE)]
        for (mark, step), (twin, other_step) in zip(usual + ended, other + ended, strict=False):
            if (mark and mark.beginning) != (twin and twin.beginning) if only_beginnings else mark != twin:
                return step, other_step
        return NONE, NONE

    def _only_ends_differently(self, usual: int, other: int) -> bool:
        """Whether these are one actor's steps, and they ran for the same kind of cause."""
        if NONE in (usual, other):
            return False
        return self.usual.mark_of(usual).beginning == self.other.mark_of(other).beginning

    def describe(self) -> str:
        """What the other run does at that point, as a clause. Empty if the order of steps is the same."""
        usual, other = self.steps
        model = self.other.model
        if other == NONE:
            return "" if usual == NONE else f"`{self.usual.model.actor(usual)}` then never gets to run"
        actor = f"`{model.actor(other)}`"
        if self._only_ends_differently(usual, other):
            return ""
        if model.causes.cancel[other] != NONE:
            before = model.steps.previous[other]
            at = phrases.at(model, model.steps.site[before]) if before != NONE else ""
            return f"{phrases.canceller(model, int(model.causes.cancel[other]))} then cancels {actor}{at}"
        if usual == NONE or self.usual.mark_of(usual).actor == self.other.mark_of(other).actor:
            left_off = phrases.left_off(model, other) if model.steps.state[other] >= format.YIELD else ""
            return f"{actor} then runs because {phrases.because(model, other)}" + (
                left_off and f", and has {left_off}"
            )
        return f"{actor} then runs {self._ahead_of(usual)}"

    def _ahead_of(self, step: int) -> str:
        model = self.usual.model
        before = model.steps.previous[step]
        if before != NONE and model.steps.site[before]:
            return f"while `{model.actor(step)}` still waits{phrases.at(model, model.steps.site[before])}"
        if before != NONE:
            return f"while `{model.actor(step)}` still waits for {phrases.waiting_for(model, before)}"
        if model.steps.source[step] == format.IO and not self.usual.is_users(step):
            return "before the loop has handled that I/O"
        return f"before `{model.actor(step)}`"
