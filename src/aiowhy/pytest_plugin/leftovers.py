"""Work that outlives its test, on a loop of a wider scope.

A later test or a fixture's teardown may still await or cancel it, so it is judged only when nothing is left.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import pytest

from aiowhy import rules
from aiowhy.pytest_plugin.tape import Tape, clock_origin
from aiowhy_probe import clock, format

if TYPE_CHECKING:
    from aiowhy.model import Model

# The rules that judge how a task or an exception ended up.
_OF_OUTCOMES = frozenset({"abandoned-task", "collected-task", "lost-exception"})


@dataclass
class Owner:
    """A test, and the rules by which it can still fail."""

    item: pytest.Item
    rules: frozenset[str]


class Leftovers:
    """One recording of the tests since the last time that nothing was left over."""

    def __init__(self) -> None:
        self.tape = Tape()
        # Whether a test before the current one left something.
        self.are_inherited = False
        self._times: list[float] = []
        self._turns: list[tuple[Owner, bool]] = []

    def note_turn(self, owner: Owner, in_wider_fixture: bool = False) -> None:
        """From now on this test runs, or a fixture that it shares with others."""
        self._times.append(clock.now())
        self._turns.append((owner, in_wider_fixture))

    @property
    def in_wider_fixture(self) -> bool:
        return self._turns[-1][1]

    def can_wait(self, model: Model, finding: rules.Finding) -> bool:
        """Whether a finding in one test's recording is about a task from before that test."""
        if not (self.are_inherited and finding.rule in _OF_OUTCOMES):
            return False
        task = model.steps.task[finding.step_indexes[-1]] if finding.step_indexes else -1
        return bool(task < 0 or model.tasks.older[task])

    def findings(self, model: Model, settings: rules.Settings) -> Iterator[tuple[Owner, list[rules.Finding]]]:
        settings = replace(settings, ignore=settings.ignore | (set(rules.RULES) - _OF_OUTCOMES))
        by_test: defaultdict[int, list[rules.Finding]] = defaultdict(list)
        owners = {id(owner): owner for owner, _ in self._turns}
        for finding in self._by_turn(model, settings):
            owner = self._owner_of(model, finding)
            if finding.rule in owner.rules:
                by_test[id(owner)].append(finding)
        return ((owners[key], findings) for key, findings in by_test.items())

    def _by_turn(self, model: Model, settings: rules.Settings) -> list[rules.Finding]:
        """Each test's tasks are judged apart, or two tests that leak at one line would share one finding."""
        import numpy as np

        from aiowhy.model.kinds import Canceller, End

        if not rules.find(model, settings):
            return []
        tasks, cancels = model.tasks, model.table("cancels")
        turn = np.searchsorted(self._times, tasks.time + clock_origin(model), "right")
        unfinished = np.flatnonzero((tasks.end == End.PENDING) | (tasks.end == End.COLLECTED))
        shut_down = cancels.task[cancels.by == Canceller.SHUTDOWN]
        suspects = np.concatenate([unfinished, shut_down, model.table("errors").task])
        # What belongs to no task is found in every turn. The turn -1 has nothing else.
        turns = [-1, *np.unique(turn[suspects[suspects >= 0]]).tolist()]
        found = (finding for each in turns for finding in rules.find(model, settings, turn == each))
        return list(dict.fromkeys(found))

    def _owner_of(self, model: Model, finding: rules.Finding) -> Owner:
        """The test that started the work. For a wider fixture's work, the test in which it went wrong."""
        if not finding.step_indexes:
            return self._turns[-1][0]
        first, last = (
            self._turns[max(bisect_right(self._times, model.steps.start[step] + clock_origin(model)) - 1, 0)]
            for step in (finding.step_indexes[0], finding.step_indexes[-1])
        )
        return last[0] if first[1] else first[0]


def are_left(model: Model) -> bool:
    """Whether a task is unfinished or an exception unread."""
    from aiowhy.model.kinds import End

    errors = model.table("errors")
    fates = dict(zip(errors.error.tolist(), errors.fate.tolist(), strict=True))
    return bool((model.tasks.end == End.PENDING).any()) or format.UNREAD in fates.values()
