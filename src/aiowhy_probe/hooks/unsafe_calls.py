"""Seeing a running loop used from another thread, or from a signal handler, without call_soon_threadsafe."""

from _thread import get_ident
from sys import _getframe
from typing import Any

from aiowhy_probe import clock, format, journal, lanes, sites, stacks
from aiowhy_probe.hooks import patching, signals


def hook_stop(loop_type: type) -> None:
    patching.before(loop_type, "stop", _note_stop)


def _note_stop(loop: Any = None, *_: Any) -> None:
    lane = getattr(loop, lanes.LANE, None)
    if type(lane) is lanes.Lane:
        note(lane, "stop")


def note(lane: lanes.Lane, method: str) -> None:
    """`method` of the lane's loop is being called, and it is not thread-safe."""
    thread = get_ident()
    in_handler = bool(signals.handling) and signals.handling[-1] == thread
    if not lane.thread or (lane.thread == thread and not in_handler):
        return
    site, called, caller = 0, sites.named_site(f"loop.{method}"), 0
    for frame in stacks.within_callback(_getframe(1)):
        owner = sites.owners[frame.f_code.co_filename]
        if owner == sites.USER:
            site = sites.frame_site(frame)
            break
        if frame.f_code is signals._Handler.__call__.__code__:
            # Beyond it lies whatever the signal interrupted.
            break
        if owner == sites.ASYNCIO and frame.f_code.co_name == "_on_sigint":
            # asyncio's own Ctrl-C handler, which goes on to wake the loop.
            return
        if owner == sites.ASYNCIO and not caller:
            called = sites.frame_site(frame)
        elif owner == sites.LIBRARY:
            caller = caller or sites.frame_site(frame)
    source = format.UNSAFE_SIGNAL if in_handler else format.UNSAFE_THREAD
    journal.tables["unsafe_calls"].put(clock.now(), site, called, caller, lane.id, source)
