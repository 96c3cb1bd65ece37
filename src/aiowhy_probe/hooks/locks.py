"""Seeing locks and semaphores taken and released."""

import asyncio
from _thread import get_ident
from asyncio import _get_running_loop
from sys import _getframe
from typing import Any

from aiowhy_probe import clock, journal, lanes, sites
from aiowhy_probe.format import LOCK_MADE, LOCK_RELEASED, LOCK_TAKEN
from aiowhy_probe.hooks import patching

_add, _pack = journal.tables["locks"].add, journal.tables["locks"].pack
_add_waiter, _pack_waiter = journal.tables["awaited_locks"].add, journal.tables["awaited_locks"].pack
_running_lane = lanes.running.get


class _Locked:
    """Sees assignments to `Lock._locked`. It has no `__get__`, so reading runs none of our code.

    Wrapping `acquire` instead would leave a frame of ours in every waiting task.
    """

    def __set__(self, lock: Any, locked: bool) -> None:
        attributes = lock.__dict__
        _note(lock, LOCK_TAKEN if locked else LOCK_RELEASED if "_locked" in attributes else LOCK_MADE)
        attributes["_locked"] = locked


class _Permits:
    """Likewise for `Semaphore._value`, which also changes when a permit is passed on."""

    def __set__(self, semaphore: Any, permits: int) -> None:
        attributes = semaphore.__dict__
        method = _getframe(1).f_code.co_name
        if method == "release":
            _note(semaphore, LOCK_RELEASED)
        elif method == "acquire" and permits < attributes["_value"]:
            _note(semaphore, LOCK_TAKEN)
        elif method == "__init__":
            _note(semaphore, LOCK_MADE)
        attributes["_value"] = permits


def _note(lock: Any, action: int) -> None:
    try:
        lane = _running_lane(get_ident())
        # Above this frame stand `__set__`, the lock's own method, and then its caller.
        site = 0 if action == LOCK_RELEASED else sites.user_site(_getframe(2).f_back)
        _add(_pack(id(lock), lane.step if lane else 0, clock.now(), site, action))
    except Exception as error:
        patching.fault(error)


def _hook_waiting(lock_type: Any) -> None:
    """A lock looks up its loop only when a task is about to wait for it."""
    find_loop = lock_type._get_loop

    def _get_loop(self: Any) -> Any:
        loop = self._loop
        if loop is None or loop is not _get_running_loop():
            try:
                loop = find_loop(self)
            except BaseException as error:
                patching.drop_frames(error)
                raise
        if (lane := _running_lane(get_ident())) is not None:
            _add_waiter(_pack_waiter(lane.step, id(self)))
        return loop

    patching.replace(lock_type, "_get_loop", _get_loop)


def install() -> None:
    _hook_waiting(asyncio.Lock)
    _hook_waiting(asyncio.Semaphore)
    if patching.TESTED_PYTHON:
        patching.patch(asyncio.Lock, "_locked", _Locked())
        patching.patch(asyncio.Semaphore, "_value", _Permits())
