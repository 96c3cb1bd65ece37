"""How a step left its task."""

from types import CoroutineType
from typing import Any

from aiowhy_probe.hooks import naming
from aiowhy_probe.hooks.pauses import pause_of
from aiowhy_probe.hooks.watches import Watch, finish
from aiowhy_probe.sites import Pause


def outcome(task: Any, watch: Watch, step: int) -> tuple[int, int]:
    """The user's innermost line, and the kind of wait or of end."""
    link = task._coro
    # A task that has finished inside its constructor has no coroutine left.
    if watch.pauses is not None and link is not None and type(inner := link.cr_await) is CoroutineType:
        pause: Pause = watch.pauses[link.cr_frame.f_lasti]
        if pause.code is inner.cr_code:
            return pause.on_yield if task._fut_waiter is None else pause.on_wait
    found = (0, finish(task, watch, step)) if task.done() else pause_of(link, task._fut_waiter, step)
    if watch.unsettled:
        naming.after_step(watch, task, found[0])
    return found
