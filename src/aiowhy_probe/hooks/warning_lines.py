"""Giving a warning the line that it would have had without our frames.

An object that warns as it is freed, such as a socket, blames the frame that let go of it. If that frame is
ours, the blame goes to its caller. Where the lean loop has left out asyncio's `_run_once`, that is
`run_forever`, and the blame goes on to the line of `_run_once` that would have let go.
"""

import asyncio
import warnings
from _thread import get_ident
from operator import length_hint
from sys import _getframe
from types import CodeType, FrameType
from typing import Any

from aiowhy_probe import lanes
from aiowhy_probe.hooks import patching
from aiowhy_probe.hooks.batches import run_batch
from aiowhy_probe.sites import PROBE, owners


def install() -> None:
    """Call before `lean_loop`."""
    run_once = getattr(vars(asyncio.BaseEventLoop).get("_run_once"), "__code__", None)

    def move(message: Any = None) -> None:
        if owners[message.filename] >= PROBE and (frame := _beneath_hooks(_getframe(), message)):
            message.filename, message.lineno = frame.f_code.co_filename, frame.f_lineno
        lane = lanes.running.get(get_ident())
        caller = _caller_of_lean_loop(_getframe())
        place = message.filename, message.lineno
        if run_once and lane and caller and place == (run_once.co_filename, caller.f_lineno):
            message.lineno = _stock_line(run_once, lane)

    patching.before(warnings, "_showwarnmsg", move)


def _beneath_hooks(frame: FrameType | None, message: Any) -> FrameType | None:
    """The first frame that is not ours, outward from the one that `message` blames."""
    while frame and (frame.f_code.co_filename, frame.f_lineno) != (message.filename, message.lineno):
        frame = frame.f_back
    while frame and owners[frame.f_code.co_filename] >= PROBE:
        frame = frame.f_back
    return frame


def _caller_of_lean_loop(frame: FrameType | None) -> FrameType | None:
    while frame is not None and frame.f_code is not run_batch.__code__:
        frame = frame.f_back
    return frame and frame.f_back and frame.f_back.f_back


def _stock_line(run_once: CodeType, lane: lanes.Lane) -> int | None:
    import dis

    instructions = list(dis.get_instructions(run_once))
    if lane.step:
        found = [each for each in instructions if each.argval == "_run"][-1]
    elif length_hint(lane.turns):
        found = [each for each in instructions if each.argval == "popleft"][-1]
    else:
        found = [each for each in instructions if (each.opname, each.argval) == ("STORE_FAST", "handle")][-1]
    return found.positions and found.positions.lineno
