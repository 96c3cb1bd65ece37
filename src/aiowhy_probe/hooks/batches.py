"""Running the stock loop's ready queue, which is where nearly all of the cost of recording is.

Each call made here adds about 3% to an empty step, so the plainest steps are spelled out. They get the row
that `steps.run_step` would give them, and every other handle goes there.
"""

from types import BuiltinFunctionType, MethodType
from typing import Any

from aiowhy_probe import clock, journal, sites, ticker
from aiowhy_probe.format import FUTURE_CANCELLED, IO, NO_TASK, QUEUED, TIMER
from aiowhy_probe.hooks import patching, steps, watches
from aiowhy_probe.hooks.outcomes import outcome
from aiowhy_probe.hooks.stamps import Handle, TimerHandle, reader_actors
from aiowhy_probe.hooks.steps import close_step, done_source, settles, stepped_task
from aiowhy_probe.lanes import Lane, step_numbers
from aiowhy_probe.sites import callable_site

_watches = watches.by_id
_step_rows, _pack_step = journal.tables["steps"].rows, journal.tables["steps"].pack


def run_batch(lane: Lane, ready: Any) -> None:
    """Run the handles that are ready now."""
    now, run = clock.now, steps.stock_run
    loop, rows = lane.id, _step_rows
    task: Any = None
    watch: Any = None
    # One reading of the clock ends a step and starts the next.
    begun = start = now()
    try:
        lane.turns = iter(range(len(ready)))
        for _ in lane.turns:
            handle = ready.popleft()
            kind = type(handle)
            if kind is Handle:
                lane.cause = cause = handle.cause
                lane.since = since = handle.since
                # Only the first step of a task, and a step after a bare yield, are queued with no `since`.
                if not since or (
                    type(handle._callback) is BuiltinFunctionType
                    and handle._callback.__name__ == "task_wakeup"
                ):
                    try:
                        task = handle._callback.__self__
                        watch = _watches[id(task)]
                    except (AttributeError, KeyError):
                        # The handle has been cancelled, or the task is not watched.
                        watch = None
                    if watch is not None and (not watch.unsettled or settles(task, watch)):
                        lane.source = source = (
                            FUTURE_CANCELLED if since and handle._args[0].cancelled() else QUEUED
                        )
                        lane.actor = actor = watch.serial
                        lane.start = start
                        lane.step = step = next(step_numbers)
                        run(handle)
                        lane.step = 0
                        try:
                            site, state = outcome(task, watch, step)
                            # A finished task can free much, which is no part of the next step.
                            handle = task = None
                            watch.last_step = row = _pack_step(
                                step, actor, cause, since, start, start := now(), site, state, loop, source
                            )
                            rows += row
                        except Exception as error:
                            patching.fault(error)
                        continue
                    task, actor = None, 0
                else:
                    lane.source = source = done_source(handle._args) if handle._args else QUEUED
                    actor = _plain_actor(handle._callback)
            elif kind in reader_actors:
                lane.cause = cause = 0
                lane.since = since = begun
                lane.source = source = IO
                actor = reader_actors[kind]
            elif kind is TimerHandle:
                lane.cause, lane.since, lane.source = cause, since, source = handle.cause, handle.since, TIMER
                if actor := _plain_actor(handle._callback):
                    handle.cause = 0
            else:
                actor = 0

            if handle._cancelled:
                continue
            if actor:
                lane.actor = actor
                lane.start = start
                lane.step = step = next(step_numbers)
                run(handle)
                lane.step = 0
                handle = None
                rows += _pack_step(step, actor, cause, since, start, start := now(), 0, NO_TASK, loop, source)
            else:
                handle._run()
                handle = None
                if lane.joined:
                    # One recording ended earlier in this batch, and another has just begun.
                    steps.end_joined_step(lane)
                start = now()
        # Whatever the last handle held is freed while `warning_lines` can still see this frame.
        handle = task = None
        if start > ticker.next_check:
            ticker.let_through()
    except BaseException as error:
        if lane.step:
            close_step(lane, task, watch)
        handle = task = None
        patching.drop_frames(error)
        raise


patching.unseen(run_batch, sites.STEP_FILE)


def _plain_actor(callback: Any) -> int:
    """Minus the site of a callback, or 0 if it needs a closer look."""
    try:
        if callback is not None and (type(callback) is not MethodType or stepped_task(callback) is None):
            return -callable_site(callback)
    except Exception as error:
        patching.fault(error)
    return 0
