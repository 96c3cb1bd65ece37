"""How a step left its task."""

from typing import Any

from aiowhy_probe.hooks import naming
from aiowhy_probe.hooks.pauses import pause_of
from aiowhy_probe.hooks.watches import Watch, finish


def outcome(task: Any, watch: Watch, step: int) -> tuple[int, int]:
    """The user's innermost line, and the kind of wait or of end."""
    found = (0, finish(task, watch, step)) if task.done() else pause_of(task._coro, task._fut_waiter, step)
    if watch.unsettled:
        naming.after_step(watch, task, found[0])
    return found
