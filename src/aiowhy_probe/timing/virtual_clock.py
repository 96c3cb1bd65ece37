"""A clock that can stand still, jump ahead, or follow real time."""

import math
import sys
from time import monotonic as real_monotonic
from time import thread_time
from types import FrameType

from aiowhy_probe import sites

# What a step costs. It is near the real cost, and no round number, so that deadlines do not tie.
STEP_COST = 2**-18
# Two readings always differ.
READING_COST = 2**-26

# Code that keeps reading the clock within one step is waiting for it to move.
_READINGS_BEFORE_DOUBT = 8
_SPIN_CPU_SECONDS = 0.02
_SPIN_REAL_SECONDS = 0.5


def _is_programs_reading(frame: FrameType) -> bool:
    while frame.f_back and (
        sites.owners[frame.f_code.co_filename] == sites.PROBE or frame.f_code.co_name == "time"
    ):
        frame = frame.f_back
    return sites.owners[frame.f_code.co_filename] != sites.ASYNCIO


class VirtualClock:
    __slots__ = (
        "_doubted_at",
        "_flowing_since",
        "always_flows",
        "base",
        "flowed",
        "notes_readers",
        "readings",
        "was_read",
    )

    def __init__(self) -> None:
        self.base = real_monotonic()
        # The real time at which it began to follow real time, or 0.
        self._flowing_since = self.base
        self._doubted_at = (0.0, 0.0)
        self.always_flows = True
        self.flowed = False
        self.readings = 0
        # Whether to find out if anyone but asyncio reads the clock, and the answer.
        self.notes_readers = self.was_read = False

    def restart(self, always_flows: bool) -> float:
        """Begin a run, and return its start. Time never goes back: the program may keep what it read."""
        self.base = self.peek()
        self.always_flows = always_flows
        self.flowed = self.was_read = False
        if always_flows:
            self._flowing_since = real_monotonic()
        else:
            self._flowing_since = 0.0
            # From a round start, sums round in the same way in every run.
            self.base = math.ceil(self.base * 1024) / 1024
        return self.base

    def peek(self) -> float:
        since = self._flowing_since
        return self.base + real_monotonic() - since if since else self.base

    @property
    def is_flowing(self) -> bool:
        return bool(self._flowing_since)

    def tick(self) -> float:
        """A time later than any before it."""
        self.base += READING_COST
        return self.peek() if self._flowing_since else self.base

    def read(self) -> float:
        """The time, as the program reads it."""
        self.base += READING_COST
        if self.notes_readers and _is_programs_reading(sys._getframe(1)):
            self.notes_readers, self.was_read = False, True
        if self._flowing_since:
            return self.peek()
        self.readings += 1
        if self.readings >= _READINGS_BEFORE_DOUBT:
            self._flow_if_watched()
        return self.base

    def _flow_if_watched(self) -> None:
        if not _is_programs_reading(sys._getframe(2)):
            self.readings -= 1
        elif self.readings == _READINGS_BEFORE_DOUBT:
            self._doubted_at = (thread_time(), real_monotonic())
        else:
            cpu, real = self._doubted_at
            if thread_time() - cpu > _SPIN_CPU_SECONDS or real_monotonic() - real > _SPIN_REAL_SECONDS:
                self.flow()

    def flow(self) -> None:
        if not self._flowing_since:
            self._flowing_since = real_monotonic()
            self.flowed = True

    def stand_still(self) -> None:
        if self._flowing_since and not self.always_flows:
            now = self.peek()
            self.base, self._flowing_since = now, 0.0

    def skip_to(self, time: float) -> None:
        self.base += max(0.0, time - self.peek())
