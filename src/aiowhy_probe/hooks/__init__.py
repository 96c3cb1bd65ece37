"""Everything that touches asyncio's private parts."""

from collections.abc import Callable

from aiowhy_probe import lanes
from aiowhy_probe.hooks import (
    awaits,
    cancels,
    debug_stacks,
    lean_loop,
    locks,
    loops,
    output,
    patching,
    scheduling,
    signals,
    steps,
    tasks,
    timeouts,
    warning_lines,
    watches,
)


def install(
    on_loop: Callable[[], None], on_backlog: Callable[[], None], on_exit: Callable[[bool], None]
) -> None:
    """The callbacks hear of a loop starting, of much unwritten output, and of an exit that skips atexit."""
    watches.forget()
    debug_stacks.install()
    steps.install(on_unseen_loop=loops.join_from_step)
    scheduling.install()
    timeouts.install()
    tasks.install()
    loops.install(on_loop)
    warning_lines.install()
    lean_loop.install()
    cancels.install()
    awaits.install()
    locks.install()
    output.install(on_backlog)
    signals.install(on_exit)


def join_running_loop() -> None:
    output.hook_streams()
    loops.join_running()


def uninstall() -> None:
    patching.undo_all()
    lanes.forget_running()
    watches.forget()
