"""What the probe knows of each event loop."""

import threading
import weakref
from _thread import RLock, get_ident
from asyncio import BaseEventLoop
from collections.abc import Callable, Iterator
from itertools import count
from types import FunctionType, MethodType, SimpleNamespace
from typing import Any

from aiowhy_probe import clock, format, journal, sites

OpenStep = tuple[int, int, int, float, float, int]

# The attribute of a loop that holds its lane.
LANE = "_aiowhy_lane"

step_numbers = count(1)
_next_lane = count(1).__next__
_never: Callable[[], bool] = bool


class Lane:
    __slots__ = (
        "__weakref__",
        "actor",
        "between",
        "cause",
        "debug",
        "delivered",
        "description",
        "id",
        "is_lean",
        "joined",
        "outer",
        "own_thread",
        "since",
        "source",
        "start",
        "step",
        "stock",
        "thread",
        "turns",
    )

    def __init__(self, number: int) -> None:
        self.id = number
        # The step in progress, or 0 between steps, and the other fields that its row opens with.
        self.step = self.actor = self.cause = self.source = 0
        self.since = self.start = 0.0
        # What output has for a step between steps. A compiled loop calls protocols there, and has minus `id`.
        self.between = 0
        # The steps that it runs inside, as an eager start does.
        self.outer: list[OpenStep] = []
        # The thread in which the loop is running, or 0.
        self.thread = 0
        # The same, but 0 as well while a signal handler runs: calls from this thread need no closer look.
        self.own_thread = 0
        # Whether the loop is compiled, or runs on asyncio's own code. Lean hooks fit no other.
        self.stock = False
        self.debug = False
        # Whether a call comes from `own_thread` of a stock loop that is not in debug mode.
        self.is_lean: Callable[[], bool] = _never
        # What is left of the lean loop's batch.
        self.turns: Iterator[int] = iter(())
        # The source and time of handles that the loop queued by itself, by their id.
        self.delivered: dict[int, tuple[int, float]] = {}
        # The step that was under way when recording began, until its end has been noted.
        self.joined = 0
        self.description: dict[str, object] = {}

    def claim(self, thread: int) -> None:
        """Set `own_thread` to the calling thread, or to 0."""
        self.own_thread, self.is_lean = thread, _never
        if thread and self.stock and not self.debug:
            # Asking a lock whether this thread holds it takes a third of the time of comparing idents.
            lock: Any = RLock()
            lock.acquire()
            self.is_lean = lock._is_owned

    def set_debug(self, enabled: bool) -> None:
        self.debug, self.is_lean = enabled, _never
        if self.own_thread == get_ident():
            self.claim(self.own_thread)

    @property
    def open(self) -> OpenStep:
        return self.step, self.actor, self.cause, self.since, self.start, self.source


# Stands for the lane of a loop that has none yet. It matches no thread, so every call takes the careful path.
# As a class attribute, only an instance of a built-in type leaves the lookup of a loop's own lane fast.
NO_LANE: Any = SimpleNamespace(id=0, thread=0, own_thread=0, step=0, between=0, is_lean=_never, delivered={})

everything: weakref.WeakSet[Lane] = weakref.WeakSet()
running: dict[int, Lane] = {}
_left_in_step: list[Lane] = []
any_ran = False
# The methods that the lean loop does without.
_SKIPPED_METHODS = ("_call_soon", "_check_closed", "_process_events", "get_debug", "time")


def lane_of(loop: Any) -> Lane:
    lane = getattr(loop, LANE, NO_LANE)
    if type(lane) is not Lane:
        lane = Lane(_next_lane())
        setattr(loop, LANE, lane)
        everything.add(lane)
    return lane


def is_stock(method: Any) -> bool:
    """Whether this is asyncio's own code, which nobody has overridden or patched."""
    function = method.__func__ if type(method) is MethodType else method
    return type(function) is FunctionType and sites.owners[function.__code__.co_filename] == sites.ASYNCIO


def current() -> Lane:
    return running.get(get_ident(), NO_LANE)


def current_step() -> int:
    return running.get(get_ident(), NO_LANE).step


def started(loop: Any) -> Lane:
    global any_ran
    any_ran = True
    lane = lane_of(loop)
    if not lane.thread:
        lane.thread = get_ident()
        if isinstance(loop, BaseEventLoop):
            lane.stock = all(is_stock(getattr(loop, name, None)) for name in _SKIPPED_METHODS)
            lane.debug = getattr(loop, "_debug", True)
        else:
            lane.stock, lane.between, lane.debug = True, -lane.id, loop.get_debug()
        lane.claim(lane.thread)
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
    lane.thread = 0
    lane.claim(0)
    action = format.LOOP_STOPPED
    if isinstance(error, KeyboardInterrupt | SystemExit):
        action = format.LOOP_EXITED if isinstance(error, SystemExit) else format.LOOP_INTERRUPTED
    journal.tables["loops"].put(clock.now(), lane.id, action)


def forget_running(drop_steps: bool = False) -> None:
    """For when the hooks go, or the process has forked: no loop's end will be seen.

    Unless `drop_steps`, a step that has a runner around it stays open until that runner writes its row. A
    recording that begins in the same step takes it over.
    """
    left = {*running.values(), *_left_in_step}
    running.clear()
    for lane in left:
        if drop_steps or lane.joined:
            lane.joined = lane.step = 0
            lane.outer.clear()
        lane.thread = 0
        lane.claim(0)
    _left_in_step[:] = [lane for lane in left if lane.step]


def actors_left_in_step() -> set[int]:
    """Those of the steps that an earlier recording opened, and that are not over."""
    return {each[1] for lane in _left_in_step if lane.step for each in (*lane.outer, lane.open)}


def note_open_steps(time: float) -> None:
    """Write down the steps in progress, in case they never end."""
    for lane in list(running.values()):
        for step, actor, cause, since, start, source in [*lane.outer, lane.open]:
            if step:
                journal.tables["open_steps"].put(
                    step, actor, cause, since, start, time, 0, format.RUNNING, lane.id, source
                )
