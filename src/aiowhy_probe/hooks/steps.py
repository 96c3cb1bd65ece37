"""The step runner, which can record any callback of any loop."""

import asyncio
from collections.abc import Callable
from types import BuiltinFunctionType, CoroutineType, FunctionType, MethodType
from typing import Any

from aiowhy_probe import clock, journal, lanes, sites, ticker
from aiowhy_probe.format import (
    CANCELLED,
    EAGER,
    FUTURE_CANCELLED,
    FUTURE_DONE,
    NEVER_STARTED,
    NO_TASK,
    QUEUED,
    TASK_DONE,
    TIMER,
    UNKNOWN,
)
from aiowhy_probe.hooks import naming, patching, watches
from aiowhy_probe.hooks.outcomes import outcome
from aiowhy_probe.hooks.stamps import Handle, Stamp, Stamped, StampedTimer, TimerHandle
from aiowhy_probe.hooks.task_types import TASK_TYPES
from aiowhy_probe.hooks.watches import Watch, by_id
from aiowhy_probe.lanes import Lane, step_numbers
from aiowhy_probe.sites import callable_site

StepMethod: Any = {form.__name__: form for form in object.__subclasses__()}.get("TaskStepMethWrapper")
_STEP_NAMES = frozenset({"task_wakeup", "__step", "__wakeup"})
_Task = TASK_TYPES[0]
_FUTURE_TYPES = (_Task.__base__, TASK_TYPES[1].__base__)
_add_step, _pack_step = journal.tables["steps"].add, journal.tables["steps"].pack

stock_run: Callable[[Any], None]
# Called at the end of the next step, if set.
after_step: Callable[[], None] | None = None
_on_unseen_loop: Callable[[Lane], None]


def install(on_unseen_loop: Callable[[Lane], None]) -> None:
    """`on_unseen_loop` hears of each step of a loop that is not known to be running."""
    global stock_run, _on_unseen_loop
    _on_unseen_loop = on_unseen_loop
    stock_run = asyncio.Handle._run
    patching.patch(asyncio.Handle, "_run", run_step)
    patching.patch(Stamped, "__call__", run_step)


def run_step(handle: Any) -> None:
    """Run a handle or a stamped callback as one recorded step."""
    opened = doomed = False
    kind = type(handle)
    try:
        args, callback, lane, cause, since, source = handle._stamp if kind is Stamped else _unwrap(handle)
        task = None if type(callback) is FunctionType else stepped_task(callback)
        if task is None:
            watch, actor = None, -callable_site(callback)
            if source == QUEUED and args:
                source = done_source(args)
        elif watches.was_collected(task):
            task = watch = None
            actor = -sites.named_site("_collected_task")
        else:
            watch = watches.adopt(task)
            actor = watch.serial
            if source == QUEUED and args and args[0] is task._fut_waiter and args[0].cancelled():
                source = FUTURE_CANCELLED
            if watch.unsettled:
                doomed = task._must_cancel and _is_unstarted(task._coro)
                naming.before_step(watch, task._coro)
        _open_step(lane, actor, cause, since, source)
        opened = True
    except Exception as error:
        patching.fault(error)

    try:
        if kind is Stamped or kind is StampedTimer:
            handle._stamp[1](*handle._stamp[0])
        else:
            stock_run(handle)
    except BaseException as error:
        patching.drop_frames(error)
        raise
    finally:
        if opened:
            try:
                close_step(lane, task, watch, doomed)
                if after_step is not None:
                    after_step()
                if lane.start > ticker.next_check and not lane.step:
                    ticker.let_through()
            except Exception as error:
                patching.fault(error)
        # A traceback can keep this frame alive, and must not keep the task with it.
        handle = callback = args = task = None


patching.unseen(run_step, sites.STEP_FILE)


def run_eager_step(
    lane: Lane,
    cause: int,
    watch: Watch,
    initialize: Any,
    task: Any,
    coroutine: Any,
    arguments: dict[str, Any],
) -> None:
    """Build an eager task, which runs its first step."""
    opened = False
    try:
        if watch.unsettled:
            naming.before_step(watch, coroutine)
        _open_step(lane, watch.serial, cause, clock.now(), EAGER)
        opened = True
    except Exception as error:
        patching.fault(error)
    try:
        initialize(task, coroutine, **arguments)
    except BaseException as error:
        patching.drop_frames(error)
        raise
    finally:
        if opened:
            try:
                close_step(lane, task, watch)
            except Exception as error:
                patching.fault(error)
        task = coroutine = None


patching.unseen(run_eager_step, sites.STEP_FILE)


def _open_step(lane: Lane, actor: int, cause: int, since: float, source: int) -> None:
    if not lane.thread:
        _on_unseen_loop(lane)
    if lane.step:
        if lane.step == lane.joined and source != EAGER:
            end_joined_step(lane)
        else:
            lane.outer.append((lane.step, lane.actor, lane.cause, lane.since, lane.start, lane.source))
    lane.actor = actor
    lane.cause = cause
    lane.since = since
    lane.source = source
    lane.start = clock.now()
    lane.step = next(step_numbers)


def settles(task: Any, watch: Watch) -> bool:
    """Prepare an early step of a task. False if it needs a closer look, as the task may never start."""
    if task._must_cancel:
        return False
    naming.before_step(watch, task._coro)
    return True


def close_step(lane: Lane, task: Any, watch: Any, doomed: bool = False) -> None:
    """Write the row of the lane's open step. A `doomed` task was cancelled before its first step."""
    step = lane.step
    end = clock.now()
    site, state = (0, NO_TASK) if task is None else outcome(task, watch, step)
    if doomed and state == CANCELLED:
        state = NEVER_STARTED
    # The step is over already if the process has forked or the recording has ended.
    if step:
        row = _pack_step(
            step, lane.actor, lane.cause, lane.since, lane.start, end, site, state, lane.id, lane.source
        )
        _add_step(row)
        if task is not None:
            watch.last_step = row
    if lane.outer:
        lane.step, lane.actor, lane.cause, lane.since, lane.start, lane.source = lane.outer.pop()
    else:
        lane.step = 0


def _unwrap(handle: Any) -> Stamp:
    """The stamp of anything else that runs as a step."""
    kind = type(handle)
    stamped = handle
    if kind is not StampedTimer:
        stamped = handle._callback
        if not issubclass(type(stamped), Stamped):
            lane = lanes.lane_of(handle._loop)
            if kind is Handle:
                return handle._args, stamped, lane, handle.cause, handle.since, QUEUED
            if kind is TimerHandle:
                timer, handle.cause = handle.cause, 0
                return handle._args, stamped, lane, timer, handle.since, TIMER
            source, since = lane.delivered.pop(id(handle), (UNKNOWN, clock.now()))
            return handle._args, stamped, lane, 0, since, source
        # A stock handle gets its own callback back, for asyncio's messages.
        handle._callback = stamped._stamp[1]
    if type(stamped) is StampedTimer:
        stamped._pending = 0
    stamp: Stamp = stamped._stamp
    return stamp


def stepped_task(callback: Any) -> Any:
    """The task that this callback steps, or None."""
    form = type(callback)
    if form is StepMethod:
        return callback.__self__
    if form is MethodType or form is BuiltinFunctionType:
        owner = callback.__self__
        if issubclass(type(owner), TASK_TYPES) and getattr(callback, "__name__", "") in _STEP_NAMES:
            return owner
    return None


def done_source(args: tuple[Any, ...]) -> int:
    """The source of a plain callback that was queued with these arguments."""
    if type(args[0]) is _Task:
        return TASK_DONE if len(args) == 1 and args[0].done() else QUEUED
    # The future may be of the program's own class, and none of its code may run.
    if len(args) > 1 or not issubclass(type(args[0]), _FUTURE_TYPES) or args[0]._state == "PENDING":
        return QUEUED
    return TASK_DONE if issubclass(type(args[0]), TASK_TYPES) else FUTURE_DONE


def _is_unstarted(coroutine: Any) -> bool:
    return type(coroutine) is not CoroutineType or not coroutine.cr_suspended


_joined_tasks: dict[int, Watch | None] = {}


def carry_older_tasks(loop: asyncio.AbstractEventLoop) -> None:
    """Give each task that paused before the recording began a last step, which says where it waits."""
    now, lane = clock.now(), lanes.lane_of(loop)
    for task in asyncio.all_tasks(loop):
        watch = watches.adopt(task)
        if not watch.last_step and not _is_unstarted(task.get_coro()):
            step = next(step_numbers)
            site, state = outcome(task, watch, step)
            watch.last_step = _pack_step(step, watch.serial, 0, now, now, now, site, state, lane.id, UNKNOWN)


def begin_joined_step(lane: Lane, task: Any) -> None:
    """Recording begins in the middle of a step, which no runner is around."""
    lane.actor = watches.adopt(task).serial if task is not None else -sites.named_site("callback")
    lane.cause, lane.source = 0, UNKNOWN
    lane.since = lane.start = clock.now()
    lane.joined = lane.step = next(step_numbers)
    _joined_tasks[lane.id] = by_id.get(id(task))


def end_joined_step(lane: Lane) -> None:
    lane.joined = 0
    watch = _joined_tasks.pop(lane.id)
    close_step(lane, watch and watch(), watch)
