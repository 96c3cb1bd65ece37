"""What a search says beside its verdict."""

from aiowhy.analysis import words
from aiowhy.search.problems import Problem, place_of
from aiowhy.search.report import Report
from aiowhy_probe.timing.plan import ENDLESS, FAST_FORWARD, SLEEP, Outcome

NO_LOOP = "no asyncio event loop ran under aiowhy's control, so there is nothing to explore"
REAL_CLOCK = "A failure in virtual time did not repeat outside it, so the search used the real clock."
SHARED = (
    "A run failed beside others and passed alone, so runs may share a port or a file. "
    "The rest ran one at a time."
)


def on_clock(clock: str, problem: Problem, report: Report) -> list[str]:
    """Why the search left virtual time. Nothing, if the problem has turned out not to be the clock's."""
    if report.failure and report.failure.undisturbed and problem.is_like(report.failure.problem):
        return []
    skipped = ["Only idle time was skipped."] * (clock == FAST_FORWARD)
    return [REAL_CLOCK, *skipped, f"Not counted, as it was seen in virtual time only: {problem.text}."]


def on_time_limit(problem: Problem | None, timeout: float) -> list[str]:
    note = f"The run had {words.setting(timeout)} of real time. If it only needs longer, raise the timeout."
    return [note] if problem and problem.kind == ENDLESS else []


def lost_anyway(problem: Problem) -> str:
    return f"Not counted, as the undisturbed run has it too: {problem.text}."


def add_to(report: Report, first: Outcome) -> None:
    if first.replaced_uvloop:
        report.notes.append("The program asks for uvloop. It was explored on asyncio's own loop.")
    if report.failure:
        return
    if report.unrepeated:
        report.notes.append(f"A run failed, but not again with the same delays: {report.unrepeated}.")
    sleeps = [place.site for place in first.places if place.kind == SLEEP]
    if sleeps and not report.settings.sleep_as_io:
        place = next(filter(None, map(place_of, sleeps)), "")
        report.hints.append(
            f"If an asyncio.sleep{place and f', such as the one at {place},'} stands in for I/O, "
            "try --sleep-as-io: it lets single sleeps run long."
        )
