"""Looks at where a running loop is, so that a slow step can be blamed on a line."""

import sys
from types import FrameType

from aiowhy_probe import format, journal, lanes, sites, stacks, thread_time
from aiowhy_probe.hooks import wakers

# A look that comes this late was kept out: by code that holds the GIL, or by the operating system.
_LATE = 0.03
_LONGEST_MICROSECONDS = 2**32 - 1
# What a library does once, however it is called: loading its modules, and its certificates.
_SETTING_UP = frozenset({"_find_and_load", "create_default_context"})


def sample(previous: float, time: float) -> None:
    """Note the line that each loop has reached. It stands for the time since the previous look."""
    collecting = thread_time.take_collecting_seconds()
    for thread, running in list(wakers.running.items()):
        lane, ran = running.lane, running.take_cpu_seconds()
        step = lane.step
        # A compiled loop calls protocols by itself, outside any step.
        if not (step or running.compiled or time - previous > _LATE):
            continue
        frame = sys._current_frames().get(thread)
        site, flags = _place(frame)
        if frame is None or lanes.running.get(thread) is not lane:
            continue
        if lane.step != step:
            step = 0
        if step:
            journal.tables["samples"].put(step, previous, time, site, sites.frame_site(frame))
        # Only a loop that is held up at two looks in a row, or that kept a look out, can be a blocked one.
        held = step or (site and -1)
        if (held and held == running.held) or time - previous > _LATE:
            if held and running.has_input():
                flags |= format.INPUT_WAITING
            spent = [min(int(seconds * 1e6), _LONGEST_MICROSECONDS) for seconds in (ran, collecting)]
            journal.tables["long_samples"].put(
                step, previous, time, site, sites.frame_site(frame), lane.id, *spent, flags
            )
        running.held = held


def _place(innermost: FrameType | None) -> tuple[int, int]:
    flags = 0
    called = ""
    for frame in stacks.within_callback(innermost):
        if stacks.is_users(frame):
            return sites.frame_site(frame), 0 if called in _SETTING_UP else flags
        called = frame.f_code.co_name
        if called in _SETTING_UP:
            flags = format.SETTING_UP
    return 0, flags
