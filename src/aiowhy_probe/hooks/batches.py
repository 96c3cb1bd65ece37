"""Running the stock loop's ready queue, which is where nearly all of the cost of recording is.

Each call made here adds about 3% to an empty step, so the plainest steps are spelled out. They get the row
that `steps.run_step` would give them, and every other handle goes there.
"""

from types import BuiltinFunctionType, CoroutineType, FunctionType, MethodType
from typing import Any

from aiowhy_probe import clock, journal, sites, ticker
from aiowhy_probe.format import FUTURE_CANCELLED, IO, NO_TASK, QUEUED, TIMER, YIELD
from aiowhy_probe.hooks import naming, patching, steps, watches
from aiowhy_probe.hooks.pauses import learn_pause, pause_of
from aiowhy_probe.hooks.stamps import Handle, TimerHandle
from aiowhy_probe.hooks.steps import close_step, done_source, settles
from aiowhy_probe.hooks.task_types import TASK_TYPES
from aiowhy_probe.hooks.watches import finish
from aiowhy_probe.lanes import Lane, step_numbers
from aiowhy_probe.sites import known_code

_PYTHON_STEP, _PYTHON_WAKEUP = TASK_TYPES[1]._Task__step, TASK_TYPES[1]._Task__wakeup
_watch_of = watches.by_id.get
_add_step, _pack_step = journal.tables["steps"].add, journal.tables["steps"].pack


def run_batch(lane: Lane, ready: Any, polled: Any) -> None:
    """Run the handles that are ready now. `polled` holds the ids of those that I/O has just queued."""
    now, run, loop = clock.now, steps.stock_run, lane.id
    task: Any = None
    watch: Any = None
    # One reading of the clock ends a step and starts the next.
    begun = start = now()
    try:
        lane.turns = iter(range(len(ready)))
        for _ in lane.turns:
            handle = ready.popleft()
            if handle._cancelled:
                continue

            # Only the first step of a task, and a step after a bare yield, are queued with no `since`.
            if type(handle) is Handle and (
                not (since := handle.since)
                or (
                    type(handle._callback) is BuiltinFunctionType
                    and handle._callback.__name__ == "task_wakeup"
                )
            ):
                task = handle._callback.__self__
                watch = _watch_of(id(task))
                if watch is not None and (not watch.unsettled or settles(task, watch)):
                    lane.source = FUTURE_CANCELLED if since and handle._args[0].cancelled() else QUEUED
                    lane.actor = watch.serial
                    lane.cause = handle.cause
                    lane.since = since
                    lane.start = start
                    lane.step = step = next(step_numbers)
                    run(handle)
                    lane.step = 0
                    try:
                        paused, own = task._coro, watch.sites
                        if (
                            own is not None
                            and type(inner := paused.cr_await) is CoroutineType
                            and (pause := own.pauses[paused.cr_frame.f_lasti] or learn_pause(own, paused))[0]
                            is inner.cr_code
                        ):
                            _, site, state = pause
                            if task._fut_waiter is None:
                                state = YIELD
                            else:
                                # The next step may collect this task, if nothing else holds it.
                                paused = inner = None
                        elif task.done():
                            site, state = 0, finish(task, watch, step)
                            if watch.unsettled:
                                naming.after_step(watch, task, 0)
                            # Letting go of a finished task can free much, which is no part of the next step.
                            handle = task = paused = inner = None
                        else:
                            site, state = pause_of(paused, task._fut_waiter, step)
                            if watch.unsettled:
                                naming.after_step(watch, task, site)
                            paused = inner = None
                        watch.last_step = row = _pack_step(
                            step, lane.actor, lane.cause, since, start, start := now(),
                            site, state, loop, lane.source,
                        )  # fmt: skip
                        _add_step(row)
                    except Exception as error:
                        patching.fault(error)
                    continue

            task = paused = inner = None
            actor = 0
            function = handle._callback
            if type(function) is MethodType:
                function = function.__func__
            if type(function) is FunctionType and (own := known_code(id(function.__code__))):
                if type(handle) is Handle:
                    if function is not _PYTHON_STEP and function is not _PYTHON_WAKEUP:
                        lane.cause, lane.since = handle.cause, since
                        lane.source = done_source(handle._args) if handle._args else QUEUED
                        actor = -own.entry
                elif polled and id(handle) in polled:
                    lane.cause, lane.since, lane.source = 0, begun, IO
                    actor = -own.entry
                elif type(handle) is TimerHandle and own.entry:
                    lane.cause, lane.since, lane.source = handle.cause, handle.since, TIMER
                    actor, handle.cause = -own.entry, 0
            function = None
            if actor:
                lane.actor = actor
                lane.start = start
                lane.step = step = next(step_numbers)
                run(handle)
                lane.step = 0
                handle = None
                _add_step(_pack_step(
                    step, actor, lane.cause, lane.since, start, start := now(), 0, NO_TASK, loop, lane.source
                ))  # fmt: skip
            else:
                if polled and id(handle) in polled:
                    lane.delivered[id(handle)] = IO, begun
                handle._run()
                handle = None
                start = now()
        # Whatever the last handle held is freed while `warning_lines` can still see this frame.
        handle = task = paused = inner = None
        if start > ticker.next_check:
            ticker.let_through()
    except BaseException as error:
        if lane.step:
            close_step(lane, task, watch)
        handle = task = paused = inner = None
        patching.drop_frames(error)
        raise


patching.unseen(run_batch, sites.STEP_FILE)
