"""Running a program both ways, often enough to tell a difference from what varies by itself."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiowhy_probe
from aiowhy.comparison import verdict as verdicts
from aiowhy.comparison.reason import Reason, eager_tasks
from aiowhy.comparison.verdict import Observation, Verdict, quoted
from aiowhy.errors import AiowhyError
from aiowhy.launch.alterations import require_eager_tasks
from aiowhy.model import NONE, Model
from aiowhy.search import notes
from aiowhy.search.problems import Problem, explained_ending, lost_work
from aiowhy.search.processes import Desk
from aiowhy_probe.task_start import EAGER, LAZY
from aiowhy_probe.timing.plan import ENDLESS, Plan

# Each round is one run of each kind. A difference must last through all of them.
FEWEST_ROUNDS, MOST_ROUNDS = 2, 4
# Among many lines that vary by themselves, one is likely to look steady for a few rounds.
_ROUNDS_AMID_NOISE = 10


@dataclass
class Comparison:
    verdict: Verdict
    lazy: Model
    eager: Model
    runs: int
    reason: Reason | None
    lost_either_way: list[Problem]
    timeout: float

    @property
    def headline(self) -> str:
        verdict = self.verdict
        lazy, eager = (problem and problem.text for problem in (verdict.lazy_problem, verdict.eager_problem))
        match verdict.word:
            case verdicts.SAME:
                return "Same: output, exit status and findings do not depend on how tasks start."
            case verdicts.UNSTABLE:
                return f"Unstable: the program varies by itself: {verdict.varying}."
            case verdicts.FAILS_EAGER:
                return f"Fails under eager start only: {eager}"
            case verdicts.FAILS_LAZY:
                return f"Fails under lazy start only: {lazy}"
            case verdicts.FAILS_BOTH:
                return f"Fails both ways: {lazy}" + ("" if lazy == eager else f"; under eager start, {eager}")
        assert verdict.difference is not None
        one, other = quoted(verdict.difference)
        return f"The output differs: lazy start prints {one} where eager start prints {other}."

    def details(self) -> list[str]:
        reason = str(self.reason or "")
        lines = [f"{reason[0].upper()}{reason[1:]}."] if reason else []
        lines += [
            f"Not counted, as both kinds of start have it: {each.text}." for each in self.lost_either_way
        ]
        problems = self.verdict.lazy_problem, self.verdict.eager_problem
        lines += {note for problem in problems for note in notes.on_time_limit(problem, self.timeout)}
        if not eager_tasks(self.eager):
            lines.append(
                "No task started eagerly: the program creates none, or asks for lazy start, as anyio does."
            )
        if eager_tasks(self.lazy):
            lines.append(
                "Tasks for which the program itself asks for eager start began eagerly in both runs."
            )
        return lines

    @property
    def steps(self) -> tuple[int, int]:
        return self.reason.steps if self.reason else (NONE, NONE)

    def as_json(self) -> dict[str, Any]:
        verdict, task = self.verdict, self.reason.task if self.reason else NONE
        site = self.eager.sites[self.eager.tasks.site[task] if task != NONE else 0]
        return {
            "verdict": verdict.word,
            "message": self.headline,
            "reason": str(self.reason or "") or None,
            "file": site.file or None,
            "line": site.line or None,
            "lazy_problem": verdict.lazy_problem and verdict.lazy_problem.text,
            "eager_problem": verdict.eager_problem and verdict.eager_problem.text,
            "difference": verdict.difference and verdict.difference._asdict(),
            "eager_tasks": len(eager_tasks(self.eager)),
            "runs": self.runs,
        }


def compare(desk: Desk, folder: Path, clock: str, timeout: float) -> Comparison:
    runs = 0

    def observe(mode: str, number: int) -> Observation:
        nonlocal runs
        runs += 1
        # Whatever Python leaves to chance is alike within a round, and differs between rounds.
        plan = Plan(clock=clock, seed=number, set_order=number, keep_uvloop=True, real_limit=timeout)
        return _observe(desk, plan, folder / f"{runs}.aiowhy", mode)

    def is_enough(coroutines: list[str]) -> bool:
        return verdict.is_like(verdicts.judge(lazy, [observe("\n".join([EAGER, *coroutines]), 0)]))

    lazy: list[Observation] = []
    eager: list[Observation] = []
    for number in range(_ROUNDS_AMID_NOISE):
        # The kinds take turns at going first, or what a run leaves for the next would pass for their doing.
        for mode, seen in [(LAZY, lazy), (EAGER, eager)][:: -1 if number % 2 else 1]:
            seen.append(observe(mode, number))
        verdict = verdicts.judge(lazy, eager)
        timed_out = any(run.ending and run.ending.kind == ENDLESS for run in lazy + eager)
        if len(lazy) >= FEWEST_ROUNDS and (timed_out or verdict.word in (verdicts.SAME, verdicts.FAILS_BOTH)):
            break
        if len(lazy) >= MOST_ROUNDS and not _may_be_chance(verdict, lazy, eager):
            break
    reason = Reason(lazy[0].model, eager[0].model, verdict) if verdict.differs else None
    if reason and len(suspects := reason.coroutines()) > 1:
        reason.settle_on(_culprit(suspects, is_enough))
    shared = [finding for finding in lazy[0].findings if finding in eager[0].findings]
    lost = [] if lazy[0].ending else shared
    return Comparison(verdict, lazy[0].model, eager[0].model, runs, reason, lost, timeout)


def _may_be_chance(verdict: Verdict, *kinds: list[Observation]) -> bool:
    varies = any(run.lines != runs[0].lines for runs in kinds for run in runs)
    return varies and verdict.word == verdicts.OUTPUT_DIFFERS


def _culprit(suspects: list[str], is_enough: Callable[[list[str]], bool]) -> str:
    """The last of the fewest suspects whose eager start brings the difference about. All of them do."""
    if is_enough(suspects[:1]):
        return suspects[0]
    last = len(suspects) - 1
    return suspects[bisect_left(range(last), True, lo=1, key=lambda index: is_enough(suspects[: index + 1]))]


def _observe(desk: Desk, plan: Plan, trace: Path, mode: str) -> Observation:
    outcome, model = desk.record(plan, trace, {aiowhy_probe.TASKS: mode}, hash_seed=plan.set_order or 0)
    ending = explained_ending(outcome, model)
    for process in model.processes:
        require_eager_tasks(process.python)
    if not len(model.steps) and not ending:
        raise AiowhyError("no asyncio event loop ran under aiowhy's control, so there is nothing to compare")
    lines = verdicts.lines_of(desk.output.read_bytes(), desk.errors.read_bytes())
    return Observation(ending, lost_work(outcome, model), lines, model)
