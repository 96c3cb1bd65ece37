"""The step runner: every callback of every loop passes through `run_step`."""

import asyncio
from collections.abc import Callable
from types import BuiltinFunctionType, CoroutineType, FunctionType, MethodType
from typing import Any

from aiowhy_probe import clock, journal, lanes, sites
from aiowhy_probe.format import (
    CANCELLED,
    EAGER,
    FUTURE_CANCELLED,
    FUTURE_DONE,
    NEVER_STARTED,
    NO_TASK,
    QUEUED,
    TASK_DONE,
    UNKNOWN,
    YIELD,
)
from aiowhy_probe.hooks import naming, patching, watches
from aiowhy_probe.hooks.pauses import pause_of, plain_waits
from aiowhy_probe.hooks.stamps import EagerStart, Handle, Stamped, StampedTimer
from aiowhy_probe.hooks.task_types import TASK_TYPES
from aiowhy_probe.hooks.watches import Watch, by_id
from aiowhy_probe.lanes import BETWEEN_STEPS, Lane, next_step

_StepMethod = next((form for form in object.__subclasses__() if form.__name__ == "TaskStepMethWrapper"), None)
_STEP_NAMES = frozenset({"task_wakeup", "__step", "__wakeup"})
_Future = asyncio.Future
_SLEEP = asyncio.sleep.__code__
_add_step, _pack_step = journal.tables["steps"].add, journal.tables["steps"].pack

_stock_run: Callable[[Any], None]
# Called at the end of the next step, if set.
after_step: Callable[[], None] | None = None


def install() -> None:
    global _stock_run
    _stock_run = asyncio.Handle._run
    patching.patch(asyncio.Handle, "_run", run_step)
    patching.patch(Stamped, "__call__", run_step)


def run_step(handle: Any) -> None:
    """Run a handle, or a stamped callback, as one recorded step.

    Nearly all of the cost of recording is here, so the commonest cases are spelled out instead of called.
    """
    step = 0
    callback = handle._callback
    try:
        if type(handle) is Handle:
            lane, source, cause, since = handle.lane, QUEUED, handle.cause, handle.since
        elif type(handle) is Stamped:
            lane, source, cause, since = handle._stamp
        else:
            lane, source, cause, since = _unwrap(handle)
            callback = handle._callback

        form = type(callback)
        if form is _StepMethod:
            task = callback.__self__
        elif form is FunctionType:
            task = None
        elif form is BuiltinFunctionType and callback.__name__ == "task_wakeup":
            task = callback.__self__
            if not source and handle._args[0].cancelled():
                source = FUTURE_CANCELLED
        else:
            task, source = _identify(callback, handle._args, source)

        if task is None:
            actor = -sites.callable_site(callback)
            if not source and len(args := handle._args) == 1 and issubclass(type(args[0]), _Future):
                source = _done_source(args[0])
        else:
            watch = by_id.get(id(task)) or watches.adopt(task)
            actor = watch.serial
            if unsettled := watch.unsettled:
                coroutine = callback.coroutine if source == EAGER else task._coro
                doomed = source != EAGER and task._must_cancel and _is_unstarted(coroutine)
                request = None if watch.sites is not None else naming.request_of(coroutine)

        outer = lane.open
        if outer is not BETWEEN_STEPS and lane.joined and source != EAGER:
            outer = end_joined_step(lane)
        start = clock.now()
        step = next_step()
        lane.open = (step, actor, cause, since, start, source, outer)
    except Exception as error:
        patching.fault(error)

    try:
        if type(handle) is Handle or not issubclass(type(handle), Stamped):
            _stock_run(handle)
        elif type(callback) is EagerStart:
            callback.initialize(callback.task, callback.coroutine, **callback.arguments)
        else:
            callback(*handle._args)
    except BaseException as error:
        patching.drop_frames(error)
        raise
    finally:
        if step:
            lane.open = outer
            try:
                end = clock.now()
                if task is None:
                    _add_step(_pack_step(step, actor, cause, since, start, end, 0, NO_TASK, lane.id, source))
                else:
                    waiter = task._fut_waiter
                    if waiter is None and task.done():
                        site, state = 0, watches.finish(task, watch, step)
                        if unsettled and doomed and state == CANCELLED:
                            state = NEVER_STARTED
                    else:
                        paused = task._coro
                        own_sites = watch.sites
                        inner = paused.cr_await if own_sites is not None else None
                        if type(inner) is not CoroutineType:
                            state = 0
                        elif waiter is None:
                            state = YIELD if inner.cr_code is _SLEEP else 0
                        else:
                            state = plain_waits.get(id(inner.cr_code), 0)
                        if state:
                            site = own_sites[paused.cr_frame.f_lasti]  # type: ignore[index]
                        else:
                            site, state = pause_of(paused, waiter, step)
                        if unsettled:
                            watches.note_name(task, watch)
                    if unsettled:
                        if watch.sites is not None:
                            watch.unsettled = 0
                        else:
                            naming.settle(watch, coroutine, request)
                    watch.last_step = row = _pack_step(
                        step, actor, cause, since, start, end, site, state, lane.id, source
                    )
                    _add_step(row)
                if after_step is not None:
                    after_step()
            except Exception as error:
                patching.fault(error)
        # A traceback can keep this frame alive, and must not keep the task with it.
        handle = callback = args = task = waiter = paused = inner = coroutine = request = None


patching.unseen(run_step, sites.STEP_FILE)


def _unwrap(handle: Any) -> tuple[Lane, int, int, float]:
    """The stamp of any other handle. A stock handle gets its own callback back, for asyncio's messages."""
    stamped = handle
    if type(handle) is not StampedTimer:
        stamped = handle._callback
        if not issubclass(type(stamped), Stamped):
            lane = lanes.lane_of(handle._loop)
            source, since = lane.delivered.pop(id(handle), None) or (UNKNOWN, clock.now())
            return lane, source, 0, since
        handle._callback = stamped._callback
    if type(stamped) is StampedTimer:
        stamped._pending = 0
    stamp: tuple[Lane, int, int, float] = stamped._stamp
    return stamp


def stepped_task(callback: Any) -> Any:
    """The task that this callback steps, or None."""
    form = type(callback)
    if form is _StepMethod:
        return callback.__self__
    if form is MethodType or form is BuiltinFunctionType:
        owner = callback.__self__
        if issubclass(type(owner), TASK_TYPES) and getattr(callback, "__name__", "") in _STEP_NAMES:
            return owner
    return None


def _identify(callback: Any, args: tuple[Any, ...], source: int) -> tuple[Any, int]:
    if type(callback) is EagerStart:
        return callback.task, source
    task = stepped_task(callback)
    if task is not None and source == QUEUED and args and args[0] is task._fut_waiter and args[0].cancelled():
        return task, FUTURE_CANCELLED
    return task, source


def _done_source(future: Any) -> int:
    return QUEUED if not future.done() else TASK_DONE if isinstance(future, TASK_TYPES) else FUTURE_DONE


def _is_unstarted(coroutine: Any) -> bool:
    return type(coroutine) is not CoroutineType or not coroutine.cr_suspended


def begin_joined_step(lane: Lane, task: Any) -> None:
    """Recording begins in the middle of a step, which no runner is around."""
    actor = watches.adopt(task).serial if task is not None else -sites.named_site("callback")
    now = clock.now()
    lane.joined = next_step()
    lane.open = (lane.joined, actor, 0, now, now, UNKNOWN, BETWEEN_STEPS)
    _joined_tasks[lane.id] = by_id.get(id(task))


_joined_tasks: dict[int, Watch | None] = {}


def end_joined_step(lane: Lane) -> lanes.OpenStep:
    step, actor, cause, since, start, source, _ = lane.open
    if step != lane.joined:
        return lane.open
    lane.joined = 0
    site, state = 0, NO_TASK
    watch = _joined_tasks.pop(lane.id)
    if watch is not None and (task := watch()) is not None:
        if task.done():
            state = watches.finish(task, watch, step)
        else:
            site, state = pause_of(task._coro, task._fut_waiter, step)
    _add_step(_pack_step(step, actor, cause, since, start, clock.now(), site, state, lane.id, source))
    lane.open = BETWEEN_STEPS
    return BETWEEN_STEPS
