"""Choosing where to delay a run, and by how much.

A surveyed run is a map: its places, and the moments at which something happened or was due. A delay matters
only by which of those moments it carries its place past, so most delays aim at a gap between two of them. A run
that reaches new code, or a new pair of neighbouring steps, becomes a map for later runs: that is how a bug
behind a timeout and its retry is reached.
"""

import math
import random
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate, pairwise

from aiowhy.search.report import Settings
from aiowhy.search.tokens import UNITS_PER_SECOND
from aiowhy_probe.timing import plan
from aiowhy_probe.timing.plan import Outcome, Place, Plan

Delays = dict[int, float]

# What comes from outside the loop varies most in life, and a delay there is the easiest to understand.
DELIVERIES = frozenset({plan.JOB, plan.THREAD_CALL, plan.DATA, plan.CHILD_EXIT, plan.SLEEP})
_SHARES = {
    **dict.fromkeys(DELIVERIES, 5.0),
    plan.STEP: 3,
    plan.LOOP: 1.5,
    plan.JOB_START: 1,
    plan.THREAD_WAIT: 1,
}
# Moments closer than this are one: the real clock could not aim between them.
_NARROWEST_GAP = 0.0015
_SHORTEST = 0.001
_PAST_THE_LAST = 0.02
_COUNTS = (1, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 5, 8)
_MOST_SCATTERED = 40
_MOST_MAPS = 64
_SMALL_MAP = 300
_SURVEYS_PER_FIND = 36
_THINNING = 11


class Map:
    def __init__(self, delays: Delays, outcome: Outcome, settings: Settings) -> None:
        self.delays = {key: delays[key] for key in outcome.applied}
        self.budget = settings.max_delay - sum(self.delays.values())
        grouped: dict[tuple[str, plan.Site], list[Place]] = defaultdict(list)
        for place in outcome.places:
            if (place.kind != plan.SLEEP or settings.sleep_as_io) and place.key not in delays:
                grouped[place.kind, place.site].append(place)
        self.groups = list(grouped.values())
        self.deliveries = [place for group in self.groups if group[0].kind in DELIVERIES for place in group]
        self._weights = list(accumulate(_weights(self.groups)))
        self.moments = _merged([place.time for place in outcome.places] + outcome.deadlines)
        # A longer sleep ends later than it would have, so that is the moment to aim from.
        self._sleep_ends = outcome.sleep_ends

    def pick(self, draw: random.Random) -> Place:
        """Lines are picked before places, or a busy loop would take all the delays."""
        group = self.groups[bisect_right(self._weights, draw.random() * self._weights[-1])]
        return group[int(draw.random() * len(group))]

    def reach(self, place: Place, most: float) -> range:
        """The indices of the moments that a delay at this place can pass."""
        start = self.start_of(place)
        return range(
            bisect_right(self.moments, start + _SHORTEST / 2), bisect_right(self.moments, start + most)
        )

    def start_of(self, place: Place) -> float:
        return self._sleep_ends.get(place.key, place.time)

    def past(self, place: Place, index: int, most: float) -> float:
        """A delay that lands in the gap after a moment."""
        moment = self.moments[index]
        gap = self.moments[index + 1] - moment if index + 1 < len(self.moments) else math.inf
        return min(moment + min(gap / 2, _PAST_THE_LAST) - self.start_of(place), most)


def _weights(groups: list[list[Place]]) -> list[float]:
    sizes = [math.sqrt(min(len(group), 16)) for group in groups]
    totals: dict[str, float] = defaultdict(float)
    for group, size in zip(groups, sizes, strict=True):
        totals[group[0].kind] += size
    return [_SHARES[g[0].kind] * size / totals[g[0].kind] for g, size in zip(groups, sizes, strict=True)]


def _merged(times: list[float]) -> list[float]:
    """The last of each cluster of moments."""
    ordered = sorted(time for time in times if time < math.inf)
    merged, cluster_start = [], -math.inf
    for time in ordered:
        if time - cluster_start >= _NARROWEST_GAP:
            cluster_start = time
            merged.append(time)
        else:
            merged[-1] = time
    return merged


class Strategy:
    """The same seed and the same outcomes give the same plans."""

    def __init__(self, settings: Settings, usual: Plan, undisturbed: Outcome) -> None:
        self._settings = settings
        self._usual = {**usual.as_json(), "lengthens_sleeps": settings.sleep_as_io}
        self._draw = random.Random(settings.seed)
        self._first = first = Map({}, undisturbed, settings)
        self._maps: list[Map] = []
        self._seen = _features(undisturbed)
        self._sweep = self._single_delays()
        self._drawn = 0
        self._draws_at_random = undisturbed.drew_at_random
        # A survey slows a run down, so surveys thin out once they stop showing anything new.
        self._survey_cost = 1 + len(undisturbed.places) // _SMALL_MAP
        self._surveys_left = _SURVEYS_PER_FIND
        # A slow step shows only against a timer, the clock, or something outside the loop.
        only_steps = all(group[0].kind in (plan.STEP, plan.LOOP) for group in first.groups)
        is_timeless = only_steps and not undisturbed.deadlines and not undisturbed.read_clock
        self._can_delay = bool(first.groups) and first.budget >= _SHORTEST and not is_timeless
        self.has_choices = self._can_delay or self._draws_at_random

    def learn(self, told: Plan, outcome: Outcome) -> None:
        if not told.survey or told.seed != self._settings.seed:
            return
        news = _features(outcome) - self._seen
        if not news:
            return
        self._seen |= news
        self._surveys_left = _SURVEYS_PER_FIND
        reached_code = any(len(feature) == 2 for feature in news)
        found = Map(told.delays, outcome, self._settings)
        if found.groups and found.budget >= 10 * _SHORTEST:
            self._maps += [found] * (4 if reached_code else 1)
            del self._maps[:-_MOST_MAPS]

    def next_plan(self) -> Plan:
        self._drawn += 1
        told = Plan(**self._usual)
        told.delays = self._next_delays() if self._can_delay else {}
        if self._draws_at_random and (self._drawn % 3 == 0 or not self._can_delay):
            told.seed = self._draw.getrandbits(14)
        elif self._drawn % (self._survey_cost * (1 if self._surveys_left > 0 else _THINNING)) == 0:
            told.survey = True
            self._surveys_left -= 1
        return told

    def _next_delays(self) -> Delays:
        if self._drawn % 3 == 1 and (swept := next(self._sweep, None)):
            return swept
        chance = self._draw.random()
        if chance < 0.25 and len(self._first.deliveries) > 1:
            return self._scattered()
        if chance > 0.65 and self._maps:
            return self._added_to(self._draw.choice(self._maps), self._draw.choice((1, 1, 2)))
        return self._added_to(self._first, _COUNTS[int(self._draw.random() * len(_COUNTS))])

    def _single_delays(self) -> Iterator[Delays]:
        """Each delivery alone: first as late as can be, then into each gap. Then each line of a step."""
        first, most = self._first, self._first.budget
        places = self._draw.sample(first.deliveries, min(len(first.deliveries), _MOST_SCATTERED))
        aims = [(place, index) for place in places for index in first.reach(place, most)[:_MOST_SCATTERED]]
        self._draw.shuffle(aims)
        steps = [group[0] for group in first.groups if group[0].kind not in DELIVERIES]
        yield from ({place.key: _rounded(most)} for place in places)
        yield from ({place.key: _rounded(first.past(place, index, most))} for place, index in aims)
        yield from ({place.key: _rounded(most)} for place in steps)

    def _scattered(self) -> Delays:
        """Many deliveries are late at once, for failures that need several things in a certain order."""
        first, draw = self._first, self._draw
        most = min(len(first.deliveries), _MOST_SCATTERED)
        places = draw.sample(first.deliveries, draw.randint(2, most))
        sizes = [draw.random() for _ in places] if draw.random() < 0.6 else [1.0] * len(places)
        scale = first.budget / sum(sizes) * draw.choice((1, 1, 1, draw.random()))
        return {
            p.key: delay for p, size in zip(places, sizes, strict=True) if (delay := _rounded(size * scale))
        }

    def _added_to(self, base: Map, count: int) -> Delays:
        delays, left = dict(base.delays), base.budget
        for to_go in range(count, 0, -1):
            place = base.pick(self._draw)
            if place.key not in delays and left >= _SHORTEST:
                most = min(left, max(_SHORTEST, 1.5 * left / to_go))
                delays[place.key] = delay = _rounded(self._size(base, place, most))
                left -= delay
        return delays

    def _size(self, base: Map, place: Place, most: float) -> float:
        chance, fraction = self._draw.random(), self._draw.random()
        if chance < 0.55 and (reach := base.reach(place, most)):
            return base.past(place, reach[int(fraction * len(reach))], most)
        if chance < 0.7:
            return _SHORTEST * math.pow(most / _SHORTEST, fraction)
        return most * fraction if chance < 0.88 else most


def _features(outcome: Outcome) -> set[tuple[object, ...]]:
    steps = [place.site for place in outcome.places if place.kind == plan.STEP]
    return {(place.kind, place.site) for place in outcome.places} | {
        ("after", *pair) for pair in pairwise(steps)
    }


def _rounded(seconds: float) -> float:
    return int(seconds * UNITS_PER_SECOND + 1e-6) / UNITS_PER_SECOND
