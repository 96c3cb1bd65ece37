"""Hashing tasks and futures by their turn instead of their address.

Sets of them decide the order of `wait`'s results, of `as_completed` and of cancelling at shutdown. By
address, that order changes with any allocation, so a failure would come and go with the recorder.
"""

import asyncio
from typing import Any

from aiowhy_probe.hooks.patching import TESTED_PYTHON
from aiowhy_probe.timing.patches import Patches
from aiowhy_probe.timing.run import Surroundings

HASH = "_aiowhy_hash"
_LARGE = 1 << 40
IS_NEW = "_aiowhy_is_new"


def install(patches: Patches, around: Surroundings, all_loops_are_new: bool) -> None:
    """The futures of older loops keep their hashes, since they may be in sets already."""
    stock_init = asyncio.BaseEventLoop.__init__

    def init(self: Any) -> None:
        stock_init(self)
        setattr(self, IS_NEW, True)

    def hash_by_turn(self: Any) -> int:
        known: int | None = getattr(self, HASH, None)
        if known is None:
            run = around.run
            is_new = all_loops_are_new or hasattr(getattr(self, "_loop", None), IS_NEW)
            if run is None or run.plan.set_order is None or not is_new:
                return object.__hash__(self)
            known = run.hashed = run.hashed + 1
            if run.plan.set_order == 1:
                known = _LARGE - known
            elif run.plan.set_order:
                known = hash((run.plan.set_order, known)) >> 16
            setattr(self, HASH, known)
        return known

    if TESTED_PYTHON:
        patches.replace(asyncio.BaseEventLoop, "__init__", init)
        patches.set(asyncio.Future, "__hash__", hash_by_turn)
