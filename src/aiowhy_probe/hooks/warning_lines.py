"""Giving a warning the line that it would have had, where the lean loop has left out asyncio's frame.

An object that warns as it is freed, such as a coroutine that was never awaited, blames the line of
`_run_once` that let go of it. Without that frame the blame falls on `run_forever`.
"""

import warnings
from _thread import get_ident
from operator import length_hint
from sys import _getframe
from types import CodeType, FrameType
from typing import Any

from aiowhy_probe import lanes
from aiowhy_probe.hooks import patching
from aiowhy_probe.hooks.batches import run_batch


def install(run_once: CodeType) -> None:
    def move(message: Any = None) -> None:
        lane = lanes.running.get(get_ident())
        caller = _caller_of_lean_loop(_getframe())
        if lane and caller and (message.filename, message.lineno) == (run_once.co_filename, caller.f_lineno):
            message.lineno = _stock_line(run_once, lane)

    patching.before(warnings, "_showwarnmsg", move)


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
