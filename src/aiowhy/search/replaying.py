"""Running a token's timing again, and telling whether it was the run that the token stands for."""

from dataclasses import replace
from typing import TYPE_CHECKING

from aiowhy.analysis import words
from aiowhy.search import explaining, tokens
from aiowhy.search.problems import Problem, explained_ending, lost_work
from aiowhy.search.report import Failure, Report, Settings
from aiowhy.search.runner import Runner
from aiowhy.search.tokens import Token
from aiowhy_probe.timing.plan import Outcome, Plan

if TYPE_CHECKING:
    from aiowhy.model import Model

# For a run that the search had to stop. Any other gets all the time it wants, since a debugger may hold it.
_ENDLESS_SECONDS = 5.0


def plan_of(token: Token) -> Plan:
    return replace(token.plan, real_limit=_ENDLESS_SECONDS if token.endless else None)


def problem_of(token: Token, outcome: Outcome, model: Model) -> Problem | None:
    """A bad ending of any kind, or else the finding that the token is about."""
    return explained_ending(outcome, model) or next(
        (p for p in lost_work(outcome, model) if p.digest == token.failure), None
    )


def divergence_of(token: Token, outcome: Outcome, problem: Problem | None) -> str:
    """A sentence on how the run differs from the one that was found, or nothing if it does not."""
    if missed := len(token.plan.delays.keys() - set(outcome.applied)):
        how = f"it never came to the place of {words.count(missed, 'delay')}"
    elif outcome.debugged or (problem and problem.digest == token.failure):
        # A debugger catches the exception, or is left before the end.
        return ""
    else:
        how = "with the same delays it " + ("fails in another way" if problem else "passes")
    return f"The program has diverged from the run that was found: {how}. Its code or input may have changed."


def replay_in(runner: Runner, token: Token, settings: Settings) -> Report:
    plan = replace(plan_of(token), survey=True)
    outcome, model = runner.record(plan)
    problem = problem_of(token, outcome, model)
    report = Report(settings, runs=1, orders=1, is_replay=True)
    report.notes += filter(None, [divergence_of(token, outcome, problem)])
    if problem:
        delays = explaining.describe_delays(plan, outcome)
        explanation = f"fails if {explaining.conditions(delays, None)}" if delays else explaining.UNDISTURBED
        text = tokens.encode(plan, problem.digest, token.endless)
        report.failure = Failure(text, problem, explanation, confirmed=False, delays=delays, failing=model)
    return report
