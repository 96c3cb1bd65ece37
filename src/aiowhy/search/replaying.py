"""Whether a replayed run was the run that its token stands for."""

from pathlib import Path

from aiowhy.analysis import words
from aiowhy.model import load_model
from aiowhy.search.problems import bad_ending, lost_work
from aiowhy.search.tokens import Token
from aiowhy_probe.timing.plan import Outcome


def remarks(token: Token, outcome: Outcome, trace: Path) -> list[str]:
    ending = bad_ending(outcome)
    problems = [ending] if ending else lost_work(load_model(trace)) if trace.exists() else []
    repeated = next((problem for problem in problems if problem.digest == token.failure), None)
    missed = len(token.plan.delays.keys() - set(outcome.applied))
    if repeated and not missed:
        return [f"reproduced: {repeated.text}"]
    # A debugger catches the exception, or is left before the end.
    if outcome.debugged and not missed:
        return []
    if missed:
        delays = words.count(len(token.plan.delays), "delay")
        how = f"it never came to the place of {missed} of the token's {delays}"
    else:
        how = "with the same delays it " + ("fails in another way" if ending else "passes")
    diverged = (
        f"the program has diverged from the run that was found: {how}. Its code or input may have changed"
    )
    return [ending.text, diverged] if ending else [diverged]
