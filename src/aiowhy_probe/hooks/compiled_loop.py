"""The lean hooks of a compiled loop, such as uvloop, whose handles and ready queue are its own.

Nobody sees the handle of a task's step, so the loop can be given our runner with the callback as an argument.
That spares a `Stamped` and most of the tests in `steps.run_step`, and gives the same row.
"""

from types import BuiltinFunctionType
from typing import Any

from aiowhy_probe import clock, journal, sites, ticker
from aiowhy_probe.format import FUTURE_CANCELLED, QUEUED
from aiowhy_probe.hooks import lean_tasks, patching, scheduling, steps, watches
from aiowhy_probe.hooks.outcomes import outcome
from aiowhy_probe.hooks.stamps import Stamped
from aiowhy_probe.hooks.steps import StepMethod, settles
from aiowhy_probe.lanes import Lane, step_numbers

_watches = watches.by_id
_add_step, _pack_step = journal.tables["steps"].add, journal.tables["steps"].pack


def install(loop_type: Any) -> None:
    """Call after `scheduling.install_compiled`, whose hooks take what is not plain."""
    if not patching.TESTED_PYTHON:
        return
    for name, make in (("call_soon", _call_soon), ("call_later", _call_later)):
        careful = getattr(loop_type, name)
        patching.replace(loop_type, name, make(careful, careful.__wrapped__))
    if loop_type.__module__ == "uvloop" and "create_task" not in vars(loop_type):
        lean_tasks.install(loop_type)


def _call_soon(careful: Any, original: Any) -> Any:
    def call_soon(self: Any, callback: Any, *args: Any, context: Any = None) -> Any:
        lane = self._aiowhy_lane
        try:
            if not lane.is_lean():
                return careful(self, callback, *args, context=context)
            if type(callback) is StepMethod:
                return original(self, run_task_step, lane, lane.step, 0.0, callback, None, context=context)
            if type(callback) is BuiltinFunctionType and callback.__name__ == "task_wakeup":
                return original(
                    self, run_task_step, lane, lane.step, clock.now(), callback, args[0], context=context
                )
            stamped = Stamped()
            stamped._stamp = args, callback, lane, lane.step, clock.now(), QUEUED
            return original(self, stamped, context=context)
        except BaseException as error:
            patching.drop_frames(error)
            raise

    return call_soon


def _call_later(careful: Any, original: Any) -> Any:
    def call_later(self: Any, delay: Any, callback: Any, *args: Any, context: Any = None) -> Any:
        lane = self._aiowhy_lane
        try:
            if not lane.is_lean() or (type(delay) is not float and type(delay) is not int):
                return careful(self, delay, callback, *args, context=context)
            try:
                callback, args = scheduling.stamp_timer(lane, lane.step, delay, callback, args), ()
            except Exception as error:
                patching.fault(error)
            if args:
                return original(self, delay, callback, *args, context=context)
            return original(self, delay, callback, context=context)
        except BaseException as error:
            patching.drop_frames(error)
            raise

    return call_later


def run_task_step(lane: Lane, cause: int, since: float, callback: Any, future: Any) -> None:
    """`future` is the one that wakes the task, if any."""
    task = callback.__self__
    try:
        watch = _watches[id(task)]
    except KeyError:
        watch = None
    if watch is None or lane.step or steps.after_step or (watch.unsettled and not settles(task, watch)):
        stamped = Stamped()
        stamped._stamp = () if future is None else (future,), callback, lane, cause, since, QUEUED
        task = callback = future = None
        try:
            stamped()
            return
        except BaseException as error:
            patching.drop_frames(error)
            raise
        finally:
            del stamped
    lane.actor = watch.serial
    lane.cause = cause
    lane.since = since
    lane.start = start = clock.now()
    try:
        if future is None:
            lane.source = QUEUED
            lane.step = step = next(step_numbers)
            callback()
        else:
            lane.source = FUTURE_CANCELLED if future.cancelled() else QUEUED
            lane.step = step = next(step_numbers)
            callback(future)
    except BaseException as error:
        steps.close_step(lane, task, watch)
        del task, callback, future
        patching.drop_frames(error)
        raise
    lane.step = 0
    try:
        site, state = outcome(task, watch, step)
        watch.last_step = row = _pack_step(
            step, watch.serial, cause, since, start, clock.now(), site, state, lane.id, lane.source
        )
        _add_step(row)
    except Exception as error:
        patching.fault(error)
    # A traceback can keep this frame alive, and must not keep the task with it.
    task = callback = future = None
    if start > ticker.next_check:
        ticker.let_through()


patching.unseen(run_task_step, sites.STEP_FILE)
