"""The search from end to end: run undisturbed, run with delays, and put each failure to the test."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

from aiowhy.search import notes
from aiowhy.search.problems import Judge, bad_ending
from aiowhy.search.report import Report, Settings
from aiowhy.search.runner import Runner
from aiowhy.search.strategy import Strategy
from aiowhy.search.trial import NotRepeatableError, Trial, WrongClockError
from aiowhy_probe.timing.plan import PASSED, VIRTUAL, Outcome, Plan

# Plans are drawn a batch at a time, by sizes that do not depend on the number of jobs.
_SMALLEST_BATCH, _LARGEST_BATCH = 12, 256
# A disturbed run is suspected of never ending when it takes this many times as long as the first.
_SLACK = 10
_LEAST_REAL_LIMIT = 3.0
_LEAST_POLL_LIMIT = 5000
# Each failure that comes to nothing has cost a trial. After so many, its like is passed over.
_MOST_TRIALS = 3

Progress = Callable[[Report], None]


def search(runner: Runner, settings: Settings, progress: Progress = lambda report: None) -> Report:
    clock, doubted = VIRTUAL, None
    while True:
        report = Report(settings)
        try:
            _Search(runner, report, progress).run(clock)
        except WrongClockError as error:
            clock, doubted = error.clock, error.problem
            continue
        except NotRepeatableError as error:
            report.gave_up = str(error)
        if doubted:
            report.notes[:0] = notes.on_clock(clock, doubted, report)
        return report


class _Search:
    def __init__(self, runner: Runner, report: Report, progress: Progress) -> None:
        self._runner, self._report, self._progress = runner, report, progress
        self._settings = report.settings
        self._orders: set[int] = set()
        self._trials: dict[object, int] = {}

    def run(self, clock: str) -> None:
        report, settings = self._report, self._settings
        first = self._run_undisturbed(Plan(clock=clock, seed=settings.seed, real_limit=settings.timeout))
        self._count(first)
        if report.failure:
            report.notes += notes.on_time_limit(report.failure.problem, settings.timeout)
            return
        if not first.polls:
            report.gave_up = notes.NO_LOOP
            return
        strategy = Strategy(self._settings, self._usual, first)
        report.nothing_to_vary = not strategy.has_choices
        while strategy.has_choices and not report.failure and report.runs < self._settings.runs:
            size = min(max(report.runs // 2, _SMALLEST_BATCH), _LARGEST_BATCH)
            plans = [strategy.next_plan() for _ in range(min(size, self._settings.runs - report.runs))]
            self._run_batch(plans, strategy)
        notes.add_to(report, first)
        if not report.failure:
            report.notes += map(notes.lost_anyway, self._judge.lost_undisturbed())

    def _run_undisturbed(self, plan: Plan) -> Outcome:
        """Settle the plan that all others vary."""
        began = time.monotonic()
        first = self._runner.run(replace(plan, survey=True))
        took = time.monotonic() - began
        self._judge = Judge(plan, first, self._runner.record)
        if problem := bad_ending(first):
            self._report.failure = Trial(self._runner, self._judge, self._settings, plan, first).undisturbed(
                problem
            )
        self._usual = replace(
            plan,
            real_limit=max(_LEAST_REAL_LIMIT, _SLACK * took) + self._settings.max_delay * first.waited,
            poll_limit=_LEAST_POLL_LIMIT + _SLACK * first.polls,
            time_limit=_SLACK * (first.duration + self._settings.max_delay),
        )
        self._trial = Trial(self._runner, self._judge, self._settings, self._usual, first)
        return first

    def _run_batch(self, plans: list[Plan], strategy: Strategy) -> None:
        while plans and not self._report.failure:
            suspect, done = None, 0
            with closing(self._runner.run_each(plans)) as outcomes:
                for plan, outcome in zip(plans, outcomes, strict=False):
                    done += 1
                    if self._judge.is_suspect(outcome):
                        suspect = outcome
                        break
                    self._count(outcome)
                    strategy.learn(plan, outcome)
            if suspect is not None:
                strategy.learn(plan, self._examine(plan, suspect))
            plans = plans[done:]

    def _examine(self, plan: Plan, outcome: Outcome) -> Outcome:
        """Look into a suspect run, with no other going on. Returns the outcome that counts."""
        runner, report = self._runner, self._report
        if runner.jobs > 1:
            together, outcome = outcome, runner.run(plan)
            if together.ending != PASSED and outcome.ending == PASSED:
                runner.jobs = 1
                report.notes.append(notes.SHARED)
        self._count(outcome)
        problem = self._judge.problem_of(plan, outcome)
        if problem is not None and self._trials.get(problem, 0) < _MOST_TRIALS:
            self._trials[problem] = self._trials.get(problem, 0) + 1
            failure, holds = self._trial.disturbed(plan, outcome, problem)
            if holds:
                report.failure, report.unconfirmed = failure, None
            elif failure:
                report.unconfirmed = failure
            else:
                report.unrepeated = problem.text
        return outcome

    def _count(self, outcome: Outcome) -> None:
        self._orders.add(outcome.order)
        self._report.runs += 1
        self._report.orders = len(self._orders)
        self._progress(self._report)
