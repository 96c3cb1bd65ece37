"""What the probe knows of each event loop."""

import threading
import weakref
from _thread import get_ident
from itertools import count
from typing import Any

from aiowhy_probe import clock, format, journal

# A step in progress: its number, actor, cause, since, start and source, and the open step that it runs inside.
OpenStep = tuple[int, int, int, float, float, int, Any]
BETWEEN_STEPS: OpenStep = (0, 0, 0, 0.0, 0.0, 0, None)

# The attribute of a loop that holds its lane.
LANE = "_aiowhy_lane"

next_step = count(1).__next__
_next_lane = count(1).__next__


class Lane:
    __slots__ = (
        "__weakref__",
        "delivered",
        "description",
        "id",
        "joined",
        "lean_thread",
        "open",
        "stock",
        "thread",
    )

    def __init__(self, number: int) -> None:
        self.id = number
        self.open = BETWEEN_STEPS
        # The thread in which the loop is running, or 0.
        self.thread = 0
        # The same, but 0 as well while a signal handler runs: calls from this thread need no closer look.
        self.lean_thread = 0
        # Whether the loop queues callbacks with asyncio's own code, which the lean `call_soon` stands in for.
        self.stock = False
        # The source and time of handles that the loop queued by itself, by their id.
        self.delivered: dict[int, tuple[int, float]] = {}
        # The step that was under way when recording began, until its end has been noted.
        self.joined = 0
        self.description: dict[str, object] = {}


# Stands for the lane of a loop that has none yet. It matches no thread, so every call takes the careful path.
NO_LANE = Lane(0)

everything: weakref.WeakSet[Lane] = weakref.WeakSet()
running: dict[int, Lane] = {}
any_ran = False
stock_methods: dict[str, object] = {}


def lane_of(loop: Any) -> Lane:
    lane = getattr(loop, LANE, NO_LANE)
    if lane is NO_LANE or type(lane) is not Lane:
        lane = Lane(_next_lane())
        setattr(loop, LANE, lane)
        everything.add(lane)
    return lane


def current_step() -> int:
    lane = running.get(get_ident())
    return lane.open[0] if lane else 0


def started(loop: Any) -> Lane:
    global any_ran
    any_ran = True
    lane = lane_of(loop)
    if not lane.thread:
        lane.thread = lane.lean_thread = get_ident()
        lane.stock = all(
            getattr(getattr(loop, name, None), "__func__", None) is method
            for name, method in stock_methods.items()
        )
        running[lane.thread] = lane
        journal.tables["loops"].put(clock.now(), lane.id, format.LOOP_STARTED)
    if not lane.description:
        # Not `current_thread()`, which would register a thread that `threading` did not start.
        thread = threading._active.get(lane.thread)  # type: ignore[attr-defined]
        name = f"{type(loop).__module__}.{type(loop).__qualname__}"
        lane.description = {"loop": lane.id, "type": name, "thread": thread.name if thread else ""}
        journal.note("loop", **lane.description)
    return lane


def stopped(error: BaseException | None) -> None:
    lane = running.pop(get_ident(), None)
    if lane is None:
        return
    lane.thread = lane.lean_thread = 0
    action = format.LOOP_STOPPED
    if isinstance(error, KeyboardInterrupt | SystemExit):
        action = format.LOOP_EXITED if isinstance(error, SystemExit) else format.LOOP_INTERRUPTED
    journal.tables["loops"].put(clock.now(), lane.id, action)


def forget_running() -> None:
    """For when the hooks go, or the process has forked: no loop's end will be seen."""
    for lane in running.values():
        lane.thread = lane.lean_thread = lane.joined = 0
        lane.open = BETWEEN_STEPS
    running.clear()


def note_open_steps(time: float) -> None:
    """Write down the steps in progress, in case they never end."""
    for lane in list(running.values()):
        step, actor, cause, since, start, source, outer = lane.open
        while step:
            journal.tables["open_steps"].put(
                step, actor, cause, since, start, time, 0, format.RUNNING, lane.id, source
            )
            step, actor, cause, since, start, source, outer = outer
