"""Seeing coroutines that were made and never started."""

import gc
import warnings
from inspect import CORO_CREATED, getcoroutinestate
from sys import _getframe
from types import CoroutineType, FrameType
from typing import Any

from aiowhy_probe import clock, journal, lanes, sites, stacks
from aiowhy_probe.hooks import patching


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
    journal.tables["dropped_coroutines"].put(
        lanes.current_step(),
        clock.now(),
        sites.renamed_site(own, coroutine.__qualname__),
        sites.frame_site(user) if user else 0,
        sites.frame_site(frames[0]) if frames else 0,
    )
