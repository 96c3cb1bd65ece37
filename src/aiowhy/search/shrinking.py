"""Making a failing timing as simple as it can be, and then robust enough for the real clock."""

import math
from collections.abc import Callable, Iterable

from aiowhy.search.strategy import Delays
from aiowhy.search.tokens import UNITS_PER_SECOND

_RESOLUTION = 0.001
# The real clock is rough, and rougher on a busy machine. A delay keeps this far from where the failure stops.
_MARGIN = 0.03


class Shrinker:
    def __init__(self, fails: Callable[[Delays], bool], max_delay: float, most_runs: int) -> None:
        self._test = fails
        self._max_delay = max_delay
        self._runs_left = most_runs
        self._known: dict[frozenset[tuple[int, float]], bool] = {}

    def _fails(self, delays: Delays) -> bool:
        key = frozenset(delays.items())
        if key not in self._known:
            if self._runs_left <= 0 or sum(delays.values()) > self._max_delay + 1e-9:
                return False
            self._runs_left -= 1
            self._known[key] = self._test(delays)
        return self._known[key]

    def fewest(self, delays: Delays) -> Delays:
        """`delays` must fail, and so does the result."""
        while len(delays) > 1 and (smaller := self._without_some(delays) or self._merged(delays)):
            delays = smaller
        return delays

    def _without_some(self, delays: Delays) -> Delays | None:
        keys = list(delays)
        size = len(keys)
        while size > 1:
            size = (size + 1) // 2
            for start in range(0, len(keys), size):
                rest = {key: delays[key] for key in keys[:start] + keys[start + size :]}
                if self._fails(rest):
                    return rest
        return None

    def _merged(self, delays: Delays) -> Delays | None:
        """Two delays in a row often do no more than one that is as long as both."""
        for dropped in delays:
            for kept in delays.keys() - {dropped}:
                rest = {key: delay for key, delay in delays.items() if key != dropped}
                rest[kept] = _whole(rest[kept] + delays[dropped])
                if self._fails(rest):
                    return rest
        return None

    def plainest(self, delays: Delays, keys: Iterable[int]) -> Delays:
        """Move a single delay to the first of these places where it does the same harm."""
        moved = ({key: delay} for key in keys for delay in delays.values())
        return next(filter(self._fails, moved), delays)

    def with_margins(self, delays: Delays) -> Delays:
        """Move each delay to a round value that is short, yet well inside the failing window."""
        # Later passes hand out the room that the first has made.
        for key in sorted(delays, key=delays.__getitem__, reverse=True) * min(len(delays), 3):
            spare = self._max_delay - sum(delays.values())
            low = self._edge(delays, key, 0.0)
            high = self._edge(delays, key, min(delays[key] + spare, max(delays[key], low + 2 * _MARGIN)))
            wanted = min(low + _MARGIN, (low + high) / 2)
            for grain in (0.01, 0.005, 0.001):
                value = _whole(round(wanted / grain) * grain)
                if value and abs(value - wanted) <= (high - low) / 4 and self._fails({**delays, key: value}):
                    delays = {**delays, key: value}
                    break
        return delays

    def _edge(self, delays: Delays, key: int, toward: float) -> float:
        """How far one delay can move toward a value while the run still fails."""
        failing, passing = delays[key], math.floor(toward * UNITS_PER_SECOND + 1e-6) / UNITS_PER_SECOND
        if passing and self._fails({**delays, key: passing}):
            return passing
        while abs(failing - passing) > _RESOLUTION:
            middle = _whole((failing + passing) / 2)
            if self._fails({**delays, key: middle}):
                failing = middle
            else:
                passing = middle
        return failing


def _whole(seconds: float) -> float:
    return round(seconds * UNITS_PER_SECOND) / UNITS_PER_SECOND
