"""Threads take turns with the loop, and can be delayed.

A delay really holds the thread up, as the operating system could. So no order is made up: whatever comes
after it in that thread, or waits for it, is late too.
"""

import asyncio
import sys
import threading
from _thread import get_ident, get_native_id
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from inspect import getattr_static
from typing import Any

from aiowhy_probe import clock
from aiowhy_probe.hooks.patching import drop_frames, unseen
from aiowhy_probe.hooks.stamps import Stamped
from aiowhy_probe.timing import plan, survey
from aiowhy_probe.timing.keeper import Waiter
from aiowhy_probe.timing.patches import Patches
from aiowhy_probe.timing.run import Run, Surroundings
from aiowhy_probe.timing.strands import BETWEEN_JOBS, Strand

# How long a pool takes to begin a job.
_HAND_OVER = 2**-13
# What the thread that waits for a child process sends to the loop, in one Python or another.
_CHILD_EXITS = ("_child_watcher_callback", "_process_exited", "_reap_and_notify")


def install(patches: Patches, around: Surroundings) -> None:
    _hook_start(patches, around)
    _hook_submit(patches, around)
    _hook_delivery(patches, around)
    _hook_errors(patches, around)


def _hook_start(patches: Patches, around: Surroundings) -> None:
    stock_start = threading.Thread.start
    stock_bootstrap = threading.Thread._bootstrap_inner  # type: ignore[attr-defined]
    starting: dict[threading.Thread, tuple[Run, Strand]] = {}

    def start(self: Any) -> None:
        run = around.run
        if run is not None and (parent := run.strand_here()) is not None:
            run.is_quick = False
            code = survey.code_of(getattr(self, "_target", None))
            label = code.co_qualname if code else type(self).__qualname__
            strand = BETWEEN_JOBS if label == "_worker" else parent.branch(label)
            starting[self] = (run, strand)
            run.note_origin(strand)
        try:
            stock_start(self)
        finally:
            starting.pop(self, None)

    def bootstrap(self: threading.Thread) -> None:
        if self not in starting:
            stock_bootstrap(self)
            return
        run, strand = starting[self]
        run.thread_strands[get_ident()] = strand
        try:
            stock_bootstrap(self)
        finally:
            run.thread_strands[get_ident()] = BETWEEN_JOBS

    patches.replace(threading.Thread, "start", start)
    patches.replace(threading.Thread, "_bootstrap_inner", bootstrap)


def _hook_submit(patches: Patches, around: Surroundings) -> None:
    stock_submit = ThreadPoolExecutor.submit

    def submit(self: ThreadPoolExecutor, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        run = around.run
        if run is not None and _only_calls_its_jobs(type(self)) and (parent := run.strand_here()):
            function = _as_job(run, parent.branch(plan.JOB), function)
        return stock_submit(self, function, *args, **kwargs)

    patches.replace(ThreadPoolExecutor, "submit", submit)


def _only_calls_its_jobs(pool: type) -> bool:
    """A subclass may do more with them. A pool of interpreters pickles each, and a wrapper would fail."""
    return all(
        getattr_static(pool, name, None) is getattr_static(ThreadPoolExecutor, name, None)
        for name in ("submit", "prepare_context")
    )


def _as_job(run: Run, strand: Strand, function: Callable[..., Any]) -> Callable[..., Any]:
    run.note_origin(strand)
    # Each reading is later than the one before, so jobs begin in the order in which they were handed over.
    due = run.clock.tick() + _HAND_OVER
    late = run.delay_at(strand.key(plan.JOB_START), plan.JOB_START, run.origin_of, strand)
    # Until a worker has taken the job, this tells the loop that it is not alone.
    run.thread_strands[0] = BETWEEN_JOBS
    run.is_quick = False

    @unseen
    def job(*args: Any, **kwargs: Any) -> Any:
        run.keeper.bystanders.discard(get_native_id())
        run.thread_strands[get_ident()] = strand
        if run.is_virtual:
            run.keeper.wait(Waiter(max(due, run.keeper.epoch) + late, strand.id))
        elif late:
            run.stall(late)
        try:
            return function(*args, **kwargs)
        except BaseException as error:
            drop_frames(error)
            raise
        finally:
            if longer := run.delay_at(strand.key(plan.JOB), plan.JOB, run.origin_of, strand):
                run.stall(longer, strand.id)
            run.thread_strands[get_ident()] = BETWEEN_JOBS

    return job


def _hook_delivery(patches: Patches, around: Surroundings) -> None:
    stock_call = asyncio.BaseEventLoop.call_soon_threadsafe

    def call_soon_threadsafe(self: Any, callback: Any, *args: Any, context: Any = None) -> Any:
        run = around.run
        if run is not None and self._thread_id not in (None, get_ident()):
            _wait_for_turn(run, callback, args)
            if type(callback) is Stamped:
                # It was this thread that waited, and not its callback for the loop.
                callback._stamp = (*callback._stamp[:4], clock.now(), callback._stamp[5])
        return stock_call(self, callback, *args, context=context)

    patches.replace(asyncio.BaseEventLoop, "call_soon_threadsafe", call_soon_threadsafe)


def _wait_for_turn(run: Run, callback: Any, args: tuple[Any, ...]) -> None:
    """Keep a thread from adding to the ready queue in the middle of a batch, at a moment that varies."""
    strand = run.thread_strands.get(get_ident())
    if strand is None:
        # An older thread, such as that of a database connection which all runs share.
        strand = run.thread_strands[get_ident()] = run.root.branch("older thread")
    late = 0.0
    if strand is not BETWEEN_JOBS and not survey.is_shutdown(sys._getframe(1)):
        if getattr(callback, "__name__", "") in _CHILD_EXITS:
            late = run.delay_at(strand.key(plan.CHILD_EXIT), plan.CHILD_EXIT, run.origin_of, strand)
        else:
            delivery = (sys._getframe(1), args)
            late = run.delay_at(
                strand.key(plan.THREAD_CALL), plan.THREAD_CALL, survey.site_of_delivery, delivery
            )
    if not run.is_virtual:
        if late:
            run.stall(late)
    elif late or run.keeper.turn != get_native_id():
        since = run.clock.peek() if run.clock.is_flowing else run.keeper.epoch
        run.keeper.wait(Waiter(since + late, strand.id))


def _hook_errors(patches: Patches, around: Surroundings) -> None:
    stock_report = threading.excepthook

    def excepthook(args: threading.ExceptHookArgs) -> None:
        run, error = around.run, args.exc_value
        if run is not None and get_ident() in run.thread_strands and isinstance(error, Exception):
            # A daemon is meant to be cut off once the loops are done.
            is_needed = any(not loop.is_closed() for loop in list(run.pollers))
            if is_needed or not threading.current_thread().daemon:
                run.note_thread_error(error)
        stock_report(args)

    patches.replace(threading, "excepthook", excepthook)
