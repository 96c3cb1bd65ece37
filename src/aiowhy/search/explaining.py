"""A failing timing, in words."""

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from aiowhy.analysis import words
from aiowhy.search.problems import name_of, place_of
from aiowhy.search.report import Delay
from aiowhy.search.strategy import DELIVERIES
from aiowhy_probe.timing import plan as kinds
from aiowhy_probe.timing.plan import Outcome, Place, Plan

if TYPE_CHECKING:
    from aiowhy.model import Model

UNDISTURBED = "fails undisturbed, with no delay at all"

_PHRASES = {
    kinds.STEP: "the step of {actor}{after} takes {seconds} longer",
    kinds.LOOP: "the loop is held up for {seconds} after the step of {actor}{after}",
    kinds.JOB_START: "the thread job{at} starts {seconds} later",
    kinds.JOB: "the thread job{at} takes {seconds} longer",
    kinds.THREAD_WAIT: "the blocking wait{at} takes {seconds} longer",
    kinds.THREAD_CALL: "a thread's result{at} arrives {seconds} later",
    kinds.DATA: "data for {actor}{at} arrives {seconds} later",
    kinds.CHILD_EXIT: "the child process{at} ends {seconds} later",
    kinds.SLEEP: "the sleep{at} takes {seconds} longer, as I/O could",
}
_MOST_ALTERNATIVES = 12


def plainer_places(first: Outcome, plan: Plan, key: int) -> Iterator[int]:
    """Places that would be easier to tell of than this one: a late delivery, or else a step of the user's."""

    def obscurity(place: Place) -> int:
        return 2 * (place.kind not in DELIVERIES) + (place.kind == kinds.LOOP or not place.site.line)

    here = next((place for place in first.places if place.key == key), None)
    if here is not None:
        allowed = (place for place in first.places if plan.lengthens_sleeps or place.kind != kinds.SLEEP)
        plainer = [place for place in allowed if obscurity(place) < obscurity(here)]
        plainer.sort(key=lambda place: abs(place.time - here.time))
        yield from (place.key for place in sorted(plainer[:_MOST_ALTERNATIVES], key=obscurity))


def describe_delays(plan: Plan, surveyed: Outcome, cut_short: bool = False) -> list[Delay]:
    """The plan's delays, in the order in which the run came to them.

    A run that was cut short has told no places, so another run's survey stands in.
    """
    places = {place.key: place for place in surveyed.places if place.key in plan.delays}
    files = {place.site.file for place in surveyed.places if place.site.line}
    delays = []
    lines = Counter((place.kind, place.site) for place in places.values())
    for key, kind, time, site in places.values():
        where = site.line and (f"line {site.line}" if len(files) == 1 else place_of(site))
        description = _PHRASES[kind].format(
            actor=f"`{name_of(site)}`" if site.actor else "a library",
            at=f" at {where}" if where else "",
            after=f" from {where}" if where else "",
            seconds=words.setting(plan.delays[key]),
        )
        if lines[kind, site] > 1:
            description += f" ({words.duration(time)} into the run)"
        delays.append(Delay(kind, plan.delays[key], site, description))
    for key, seconds in plan.delays.items():
        if key not in places and cut_short:
            description = f"a step or delivery on the way there is {words.setting(seconds)} late"
            delays.append(Delay(kinds.STEP, seconds, kinds.Site(""), description))
    return delays


def conditions(delays: list[Delay], seed: int | None) -> str:
    drawn = [] if seed is None else [f"`random` draws as it does from seed {seed}"]
    return words.listed([*drawn, *(delay.description for delay in delays)], most=5)


def explain(delays: list[Delay], seed: int | None, passing: Model, failing: Model | None) -> str:
    """`failing` is None if its recording may lack the end."""
    from aiowhy.analysis.divergence import Divergence

    change = Divergence(passing, failing).describe() if failing else ""
    return f"fails if {conditions(delays, seed)}" + (change and f": {change}")
