"""Seeing coroutines that were made and never started."""

import gc
import warnings
from inspect import CORO_CREATED, getcoroutinestate
from sys import _getframe
from types import CoroutineType, FrameType, FunctionType
from typing import Any

from aiowhy_probe import clock, journal, lanes, sites, stacks
from aiowhy_probe.hooks import patching

# The sites of the functions whose callers have been looked for.
_searched: set[int] = set()


def install() -> None:
    # The interpreter calls this for each such coroutine, whatever the warning filters say.
    patching.before(warnings, "_warn_unawaited_coroutine", _note_dropped)


def _note_dropped(coroutine: Any) -> None:
    _note(coroutine, stacks.outside_probe(_getframe(1)))


def note_unstarted() -> None:
    """At exit. Those that are still held would be dropped only after the recording has ended."""
    for each in gc.get_objects():
        if type(each) is CoroutineType and getcoroutinestate(each) == CORO_CREATED:
            _note(each, None)


def _note(coroutine: Any, dropper: FrameType | None) -> None:
    frames = list(stacks.within_callback(dropper))
    user = next(filter(stacks.is_users, frames), None)
    own = sites.sites_of(coroutine.cr_code)
    if own.owner == sites.USER:
        # A program that forgot to start any loop is worth a trace too.
        lanes.any_ran = True
        if own.entry not in _searched:
            _searched.add(own.entry)
            for frame in filter(None, [user, coroutine.cr_frame]):
                _cite_callers(coroutine.__name__, frame.f_globals)
    journal.tables["dropped_coroutines"].put(
        lanes.current_step(),
        clock.now(),
        sites.renamed_site(own, coroutine.__qualname__),
        sites.frame_site(user) if user else 0,
        sites.frame_site(frames[0]) if frames else 0,
    )


def _cite_callers(name: str, module: dict[str, Any]) -> None:
    """The function that made the coroutine may be on no stack, and the trace needs its source to find it."""
    values = list(module.values())
    for owner in [each for each in values if issubclass(type(each), type)]:
        values += type.__getattribute__(owner, "__dict__").values()
    for function in values:
        if type(function) is FunctionType and name in function.__code__.co_names:
            sites.sites_of(function.__code__)
