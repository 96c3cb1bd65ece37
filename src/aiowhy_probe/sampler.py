"""Looks at where a running step is, so that a slow one can be blamed on a line."""

import sys

from aiowhy_probe import journal, lanes, sites


def sample(previous: float, time: float) -> None:
    """Note the line that each loop's step has reached. It stands for the time since the previous look."""
    for thread, lane in list(lanes.running.items()):
        step = lane.open[0]
        frame = sys._current_frames().get(thread) if step else None
        if frame is not None:
            site, innermost = sites.user_site(frame), sites.frame_site(frame)
            if lane.open[0] == step:
                journal.tables["samples"].put(step, previous, time, site, innermost)
