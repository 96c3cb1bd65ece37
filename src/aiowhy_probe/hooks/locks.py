"""Seeing locks and semaphores taken and released."""

import asyncio
from _thread import get_ident
from sys import _getframe
from typing import Any

from aiowhy_probe import clock, journal, lanes, sites
from aiowhy_probe.format import LOCK_MADE, LOCK_RELEASED, LOCK_TAKEN
from aiowhy_probe.hooks import patching

_add, _pack = journal.tables["locks"].add, journal.tables["locks"].pack


class _Noticed:
    """Sees assignments to one attribute. It has no `__get__`, so reading the attribute runs none of our code.

    Wrapping `acquire` instead would leave a frame of ours in every waiting task.
    """

    def __init__(self, name: str) -> None:
        self.name = name

    def __set__(self, lock: Any, value: Any) -> None:
        attributes = lock.__dict__
        try:
            frame = _getframe(1)
            method = frame.f_code.co_name
            lane = lanes.running.get(get_ident())
            step = lane.open[0] if lane else 0
            if method == "release":
                _add(_pack(id(lock), step, clock.now(), 0, LOCK_RELEASED))
            elif method == "acquire":
                if value is True or value < attributes[self.name]:
                    _add(_pack(id(lock), step, clock.now(), sites.user_site(frame.f_back), LOCK_TAKEN))
            elif method == "__init__":
                _add(_pack(id(lock), step, clock.now(), sites.user_site(frame), LOCK_MADE))
        except Exception as error:
            patching.fault(error)
        attributes[self.name] = value


def install() -> None:
    if patching.TESTED_PYTHON:
        patching.patch(asyncio.Lock, "_locked", _Noticed("_locked"))
        patching.patch(asyncio.Semaphore, "_value", _Noticed("_value"))
