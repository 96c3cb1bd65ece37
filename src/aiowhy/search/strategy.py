"""Choosing where to delay a run, and by how much.

A surveyed run is a map: its places, and the moments at which something happened or was due. A delay matters
only by which of those moments it carries its place past, so most delays aim at a gap between two of them.
A run that reaches new code, or a new pair of neighbouring steps, becomes a map for later runs: that is how
a bug behind a timeout and its retry is reached.
"""

import math
import random
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import astuple, replace
from itertools import accumulate, chain, pairwise, zip_longest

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
_SURVEY_PERIOD = 8
_EARLY = 16
_SPACINGS = (0.003, 0.006, 0.012)


class Map:
    def __init__(self, delays: Delays, outcome: Outcome, settings: Settings) -> None:
        self.delays = {key: delays[key] for key in outcome.applied}
        self.budget = settings.max_delay - sum(self.delays.values())
        grouped: dict[tuple[str, plan.Site], list[Place]] = defaultdict(list)
        for place in outcome.places:
            if (place.kind != plan.SLEEP or settings.sleep_as_io) and place.key not in delays:
                grouped[place.kind, place.site].append(place)
        self.groups = list(grouped.values())
        self._weights = list(accumulate(_weights(self.groups)))
        self.moments = _merged([place.time for place in outcome.places] + outcome.deadlines)
        # A longer sleep ends later than it would have, so that is the moment to aim from.
        self._sleep_ends = outcome.sleep_ends
        deliveries = (place for group in self.groups if group[0].kind in DELIVERIES for place in group)
        self.deliveries = sorted(deliveries, key=self.start_of)
        self.is_open = bool(self.groups) and self.budget >= 10 * _SHORTEST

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
        # A plan's fields after `delays`. Building one from them is quicker than `replace`.
        self._usual = astuple(replace(usual, lengthens_sleeps=settings.sleep_as_io))[1:]
        self._draw = random.Random(settings.seed)
        self._first = first = Map({}, undisturbed, settings)
        self._maps: list[Map] = []
        self._seen = _features(undisturbed)
        self._sweep = self._single_delays()
        self._drawn = 0
        self._draws_at_random = undisturbed.drew_at_random
        self._orders = {undisturbed.order}
        self._shapes = {_shape(undisturbed)}
        # A survey slows a run down, so a run is repeated with one only if it looked new.
        self._to_survey: list[Plan] = []
        self._survey_period = _SURVEY_PERIOD * (1 + len(undisturbed.places) // _SMALL_MAP)
        self._next_survey = self._survey_period
        # A slow step shows only against a timer, the clock, or something outside the loop.
        only_steps = all(group[0].kind in (plan.STEP, plan.LOOP) for group in first.groups)
        is_timeless = only_steps and not undisturbed.deadlines and not undisturbed.read_clock
        self._can_delay = bool(first.groups) and first.budget >= _SHORTEST and not is_timeless
        self.has_choices = self._can_delay or self._draws_at_random

    def learn(self, told: Plan, outcome: Outcome) -> None:
        if told.survey:
            self._add_map(told, outcome)
        elif outcome.order not in self._orders and told.seed == self._settings.seed:
            self._orders.add(outcome.order)
            is_new_shape = _shape(outcome) not in self._shapes
            self._shapes.add(_shape(outcome))
            self._to_survey.insert(len(self._to_survey) if is_new_shape else 0, told)
            del self._to_survey[:-_MOST_MAPS]

    def _add_map(self, told: Plan, outcome: Outcome) -> None:
        news = _features(outcome) - self._seen
        self._seen |= news
        if news and (found := Map(told.delays, outcome, self._settings)).is_open:
            reached_code = any(len(feature) == 2 for feature in news)
            self._maps += [found] * (4 if reached_code else 1)
            del self._maps[:-_MOST_MAPS]

    def next_plan(self) -> Plan:
        self._drawn += 1
        if self._to_survey and self._drawn >= self._next_survey:
            self._next_survey = self._drawn + self._survey_period
            return replace(self._to_survey.pop(), survey=True)
        told = Plan(self._next_delays() if self._can_delay else {}, *self._usual)
        if self._draws_at_random and (self._drawn % 3 == 0 or not self._can_delay):
            told.seed = self._draw.getrandbits(14)
        return told

    def _next_delays(self) -> Delays:
        chance = self._draw.random()
        # The sweep comes first while it is young, since most failures need one delay.
        if (self._drawn < _EARLY or chance < 0.3) and (swept := next(self._sweep, None)):
            return swept
        chance = self._draw.random()
        if len(self._first.deliveries) > 1 and chance < 0.55:
            return self._scattered() if chance < 0.1 else self._reordered()
        if chance > 0.75 and self._maps:
            return self._added_to(self._draw.choice(self._maps), self._draw.choice((1, 1, 2)))
        return self._added_to(self._first, _COUNTS[int(self._draw.random() * len(_COUNTS))])

    def _single_delays(self) -> Iterator[Delays]:
        """Each delivery as late as can be, and then into each gap. In between, each step at its slowest."""
        first, most, draw = self._first, self._first.budget, self._draw
        places = draw.sample(first.deliveries, min(len(first.deliveries), _MOST_SCATTERED))
        aims = [(place, index) for place in places for index in first.reach(place, most)[:_MOST_SCATTERED]]
        draw.shuffle(aims)
        lines = [group[:_MOST_SCATTERED] for group in first.groups if group[0].kind == plan.STEP]
        steps = [place for turn in zip_longest(*lines) for place in turn if place]
        latest = ({place.key: _rounded(most)} for place in places)
        aimed = ({place.key: _rounded(first.past(place, index, most))} for place, index in aims)
        slowest = ({place.key: _rounded(most)} for place in steps)
        for turn in zip_longest(chain(latest, aimed), slowest):
            yield from filter(None, turn)

    def _reordered(self) -> Delays:
        """Groups of deliveries arrive in another order, each as little late as that takes."""
        first, draw = self._first, self._draw
        start = draw.randrange(max(len(first.deliveries) - _MOST_SCATTERED // 2, 1))
        share, cohesion = draw.choice((1, 1, 0.7, 0.4)), draw.choice((0.5, 0.7, 0.9, 1))
        groups: list[list[Place]] = [[]]
        for place in first.deliveries[start : start + _MOST_SCATTERED]:
            if draw.random() < share:
                groups[-1].append(place)
                if draw.random() > cohesion:
                    groups.append([])
        draw.shuffle(groups)
        delays: Delays = {}
        left, is_reversed, spacing = first.budget, draw.random() < 0.6, draw.choice(_SPACINGS)
        for group in groups:
            arrival = -math.inf
            for place in reversed(group) if is_reversed else draw.sample(group, len(group)):
                delay = _rounded(max(arrival + spacing - first.start_of(place), 0))
                if delay <= left:
                    arrival, left = first.start_of(place) + delay, left - delay
                    delays[place.key] = delay
        return {key: delay for key, delay in delays.items() if delay} or self._scattered()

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


def _shape(outcome: Outcome) -> object:
    """A run that differs in this has likely taken another path through the code."""
    return outcome.signals, outcome.polls


def _features(outcome: Outcome) -> set[tuple[object, ...]]:
    steps = [place.site for place in outcome.places if place.kind == plan.STEP]
    return {(place.kind, place.site) for place in outcome.places} | {
        ("after", *pair) for pair in pairwise(steps)
    }


def _rounded(seconds: float) -> float:
    return int(seconds * UNITS_PER_SECOND + 1e-6) / UNITS_PER_SECOND
