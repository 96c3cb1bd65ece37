"""Whether a run went wrong, and how."""

import os
import signal
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from aiowhy.analysis import words
from aiowhy.search import tokens
from aiowhy_probe.timing import plan as endings
from aiowhy_probe.timing.plan import Outcome, Plan, Site

if TYPE_CHECKING:
    from aiowhy.model import Model

# A delay blocks the loop by design, and how tasks start is no matter of timing.
_NOT_LOST_WORK = frozenset({"blocked-loop", "eager-ignored"})
_THREAD_RAISED = "thread-raised"
_HANGS = (endings.DEADLOCKED, endings.ENDLESS)


@dataclass(frozen=True)
class Problem:
    # How the run ended, or the rule of a finding.
    kind: str
    # The exception's type, or the exit status.
    error: str = ""
    site: Site | None = None
    text: str = field(default="", compare=False)

    @property
    def is_hang(self) -> bool:
        return self.kind in _HANGS

    @property
    def is_finding(self) -> bool:
        return self.kind not in (endings.RAISED, endings.EXITED, *_HANGS)

    def is_like(self, other: Problem | None) -> bool:
        """On the real clock a deadlock may only show as a run that never ends, at whatever line."""
        return other is not None and (self == other or (self.is_hang and other.is_hang))

    @property
    def digest(self) -> int:
        return tokens.digest("hang" if self.is_hang else self.kind, self.error)


def place_of(site: Site | None) -> str:
    """As in `app.py:12`, or empty."""
    return f"{os.path.basename(site.file)}:{site.line}" if site and site.line else ""


def name_of(site: Site) -> str:
    """The task's or thread's function, without the functions that enclose it."""
    return site.actor.rpartition("<locals>.")[2]


def bad_ending(outcome: Outcome) -> Problem | None:
    place = place_of(outcome.site)
    match outcome.ending:
        case endings.RAISED:
            text = _error_text(outcome.error, outcome.message, outcome.site)
        case endings.EXITED:
            text = _exit_text(int(outcome.error)) + (outcome.message and f": {outcome.message}")
        case endings.DEADLOCKED:
            waits = (
                f"`{name_of(outcome.site)}` waits at {place}"
                if outcome.site and place
                else "every task waits"
            )
            waker = "only a client from outside" if outcome.listening else "nothing"
            text = f"deadlock: {waits}, and {waker} can wake it"
        case endings.ENDLESS:
            text = "the run did not end, and was stopped" + (place and f" at {place}")
        case _:
            return None
    return Problem(outcome.ending, outcome.error, outcome.site, text)


def explained_ending(outcome: Outcome, model: Model) -> Problem | None:
    """The same. Of a deadlock, a recording knows which wait is the cause, and which only follow from it."""
    problem = bad_ending(outcome)
    if problem and problem.kind == endings.DEADLOCKED:
        for found in lost_work(outcome, model):
            if found.kind == "deadlock":
                return replace(problem, site=found.site, text=found.text)
    return problem


def _error_text(error: str, message: str, site: Site | None) -> str:
    place = place_of(site)
    if error == "AssertionError":
        # The rest is pytest's explanation, which pytest prints itself.
        message = message.partition("\n" if message.startswith("assert ") else "\nassert ")[0]
    return words.error(error, message) + (place and f" ({place})")


def _exit_text(status: int) -> str:
    names = [known.name for known in signal.Signals if known == -status]
    return f"killed by {names[0]}" if names else f"exit status {status}"


def lost_work(outcome: Outcome, model: Model) -> list[Problem]:
    """What went wrong in a recorded run without changing its exit status."""
    from aiowhy import rules

    problems = [
        Problem(_THREAD_RAISED, error, site, f"a thread raised {_error_text(error, message, site)}")
        for error, message, site in outcome.thread_errors
    ]
    for finding in rules.find(model):
        if finding.rule not in _NOT_LOST_WORK:
            site = Site("", finding.file or "", finding.line or 0)
            place = place_of(site)
            text = f"{finding.rule}{place and f' at {place}'}: {finding.message.rstrip('.')}"
            problems.append(Problem(finding.rule, "", site, text))
    return problems


class Judge:
    """Findings need a recording, so a run is recorded only when its hints of lost work are new."""

    def __init__(
        self, usual: Plan, usual_outcome: Outcome, record: Callable[[Plan], tuple[Outcome, Model]]
    ) -> None:
        self._usual = usual
        self._usual_signals = usual_outcome.signals
        self._record = record
        self._by_signals: dict[frozenset[str], Problem | None] = {frozenset(): None}

    def is_suspect(self, outcome: Outcome) -> bool:
        """Whether `problem_of` may find something. This starts no run."""
        news = outcome.signals - self._usual_signals
        return outcome.ending != endings.PASSED or self._by_signals.get(news, True) is not None

    def problem_of(self, plan: Plan, outcome: Outcome) -> Problem | None:
        if outcome.ending != endings.PASSED:
            return bad_ending(outcome)
        news = outcome.signals - self._usual_signals
        if news not in self._by_signals:
            self._by_signals[news] = self.gained_finding(*self._record(plan))
        return self._by_signals[news]

    def gained_finding(self, outcome: Outcome, model: Model) -> Problem | None:
        return next((each for each in lost_work(outcome, model) if each not in self._usual_findings), None)

    def lost_undisturbed(self) -> list[Problem]:
        return self._usual_findings if self._usual_signals else []

    @cached_property
    def _usual_findings(self) -> list[Problem]:
        return lost_work(*self._record(self._usual))
