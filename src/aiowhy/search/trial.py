"""Putting a failure to the test: it must repeat, in its simplest form, and on the real clock."""

from dataclasses import replace
from typing import TYPE_CHECKING

from aiowhy.errors import AiowhyError
from aiowhy.search import explaining, tokens
from aiowhy.search.problems import Judge, Problem, bad_ending, explained_ending
from aiowhy.search.report import Failure, Settings
from aiowhy.search.runner import Runner
from aiowhy.search.shrinking import Shrinker
from aiowhy_probe.timing.plan import ENDLESS, FAST_FORWARD, REAL, VIRTUAL, Outcome, Plan

if TYPE_CHECKING:
    from aiowhy.model import Model

_SHRINKING_RUNS = 400
# For runs that take real time: on the real clock, or until they are stopped.
_SLOW_SHRINKING_RUNS = 10
# A busy machine adds delays of its own, which can carry a run past the window in which it fails.
_REAL_ATTEMPTS = 3
# How many times its usual limit a run gets, before it is said never to end.
_PATIENCE = 2


class NotRepeatableError(AiowhyError):
    def __init__(self, problem: Problem) -> None:
        super().__init__(
            f"with no delay at all, the program passed at first and failed later ({problem.text}). "
            "A run may leave something behind for the next, such as a file or a global, "
            "so timing cannot be judged"
        )


class WrongClockError(Exception):
    """With no delay, the program fails on the search's clock in a way that it does not on this one."""

    def __init__(self, clock: str, problem: Problem) -> None:
        self.clock, self.problem = clock, problem


class Trial:
    def __init__(self, runner: Runner, judge: Judge, settings: Settings, usual: Plan, first: Outcome) -> None:
        self._runner, self._judge, self._settings = runner, judge, settings
        self._usual, self._first = usual, first

    def undisturbed(self, problem: Problem) -> Failure:
        """The failure of the first run, unless virtual time is to blame."""
        plan, first = self._usual, self._first
        real = self._on_real_clock(plan, first)
        if problem.kind == ENDLESS:
            real = replace(plan, clock=REAL)
        real = self._rule_out_clock(real, problem)
        # A run that never ends would leave a recording without end.
        failing = None if problem.kind == ENDLESS else self._runner.record(plan)[1]
        return Failure(
            token=tokens.encode(plan, problem.digest, problem.kind == ENDLESS),
            problem=(failing and explained_ending(first, failing)) or problem,
            explanation=explaining.UNDISTURBED,
            confirmed=real.clock == REAL,
            failing=failing,
        )

    def disturbed(self, plan: Plan, outcome: Outcome, problem: Problem) -> tuple[Failure | None, bool]:
        """The failure if it repeats, and whether it holds outside virtual time."""
        plan = replace(plan, delays={key: plan.delays[key] for key in outcome.applied}, survey=False)
        if problem.kind == ENDLESS and not self._never_ends(plan):
            return None, False
        self._require_usual_to_pass()
        for candidate in (self._shrunk(plan, outcome, problem), plan):
            found, outcome, failing = self._recorded(replace(candidate, survey=True), problem)
            if found and problem.is_like(found):
                break
        else:
            return None, False
        real = self._on_real_clock(candidate, outcome)
        holds = any(self._fails_on(real, problem) for _ in range(_REAL_ATTEMPTS))
        self._require_usual_to_pass()
        passing = self._runner.record(self._usual)[1]
        surveyed = self._first if outcome.cut_short else outcome
        delays = explaining.describe_delays(candidate, surveyed, outcome.cut_short)
        seed = candidate.seed if candidate.seed != self._usual.seed else None
        failure = Failure(
            token=tokens.encode(candidate, found.digest, found.kind == ENDLESS),
            problem=found,
            explanation=explaining.explain(delays, seed, passing, None if outcome.cut_short else failing),
            confirmed=holds and real.clock == REAL,
            delays=delays,
            passing=passing,
            failing=failing,
        )
        return failure, holds

    def _never_ends(self, plan: Plan) -> bool:
        """The usual limits are tight. A run that is only slow ends when it is given more."""
        patient = replace(plan, poll_limit=Plan().poll_limit, real_limit=_PATIENCE * (plan.real_limit or 0))
        return self._runner.run(patient).ending == ENDLESS

    def _require_usual_to_pass(self) -> None:
        patient = replace(self._usual, real_limit=self._settings.timeout)
        if problem := bad_ending(self._runner.run(patient)):
            # What one run leaves behind, the next may clear away, so a single pass says little.
            self._rule_out_clock(self._on_real_clock(patient, self._first), problem, tries=2)
            raise NotRepeatableError(problem)

    def _rule_out_clock(self, real: Plan, problem: Problem, tries: int = 1) -> Plan:
        """The plan under which an undisturbed run fails outside virtual time too."""
        if self._usual.clock in (real.clock, REAL):
            return self._usual
        for _ in range(tries):
            ending = bad_ending(self._runner.run_faithfully(real))
            if problem.is_like(ending):
                return real
            if ending and ending.kind == ENDLESS and real.clock == REAL:
                # It got past the failure, and into waits that are too long to sit out.
                return self._rule_out_clock(replace(real, clock=FAST_FORWARD), problem, tries)
            if ending and ending.is_like(bad_ending(self._runner.run(self._usual))):
                # Both clocks now fail in this new way, as on a file that an earlier run has left.
                return real
        raise WrongClockError(real.clock, problem)

    def _shrunk(self, plan: Plan, outcome: Outcome, problem: Problem) -> Plan:
        def fails(changed: Plan) -> bool:
            return problem.is_like(self._judge.problem_of(changed, self._runner.run(changed)))

        if plan.seed != self._usual.seed:
            if fails(changed := replace(plan, delays={})):
                return changed
            if fails(changed := replace(plan, seed=self._usual.seed)):
                plan = changed
        is_slow = plan.clock != VIRTUAL or (problem.kind == ENDLESS and outcome.polls <= plan.poll_limit)
        shrinker = Shrinker(
            lambda delays: fails(replace(plan, delays=delays)),
            self._settings.max_delay,
            _SLOW_SHRINKING_RUNS if is_slow else _SHRINKING_RUNS,
        )
        delays = shrinker.fewest(plan.delays)
        if is_slow and problem.kind == ENDLESS:
            return replace(plan, delays=delays)
        delays = shrinker.with_margins(delays)
        if len(delays) == 1 and not is_slow:
            moved = shrinker.plainest(delays, explaining.plainer_places(self._first, plan, *delays))
            delays = shrinker.with_margins(moved) if moved != delays else delays
        return replace(plan, delays=delays)

    def _recorded(self, plan: Plan, like: Problem) -> tuple[Problem | None, Outcome, Model]:
        outcome, model = self._runner.record(plan)
        found = explained_ending(outcome, model) or (
            self._judge.gained_finding(outcome, model) if like.is_finding else None
        )
        return found, outcome, model

    def _on_real_clock(self, plan: Plan, outcome: Outcome) -> Plan:
        """The same delays in real time. A run that would take too long has its idle time skipped."""
        seconds = (self._first if outcome.ending == ENDLESS or outcome.cut_short else outcome).duration
        clock = REAL if seconds <= self._settings.timeout else FAST_FORWARD
        waiting = (seconds if clock == REAL else 0) + sum(plan.delays.values())
        return replace(
            plan, clock=clock, real_limit=(plan.real_limit or 0) + waiting, poll_limit=Plan().poll_limit
        )

    def _fails_on(self, plan: Plan, problem: Problem) -> bool:
        if problem.is_finding:
            return problem.is_like(self._recorded(plan, problem)[0])
        return problem.is_like(bad_ending(self._runner.run_faithfully(plan)))
