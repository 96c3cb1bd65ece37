"""Reading a stack for the line that is to blame."""

from collections.abc import Iterator
from types import FrameType

from aiowhy_probe import sites

_LOOP_RUNNERS = frozenset({"run", "run_until_complete", "run_forever", "_run_once"})


def is_users(frame: FrameType | None) -> bool:
    return frame is not None and sites.owners[frame.f_code.co_filename] == sites.USER


def outside_probe(frame: FrameType | None) -> FrameType | None:
    while frame is not None and sites.owners[frame.f_code.co_filename] == sites.PROBE:
        frame = frame.f_back
    return frame


def within_callback(frame: FrameType | None) -> Iterator[FrameType]:
    """The frames from this one outward, up to the loop that called them."""
    while frame is not None:
        code = frame.f_code
        owner = sites.owners[code.co_filename]
        runs_loop = code.co_name in _LOOP_RUNNERS and owner in (sites.ASYNCIO, sites.PROBE)
        if owner == sites.STEP_BOUNDARY or runs_loop:
            return
        yield frame
        frame = frame.f_back
