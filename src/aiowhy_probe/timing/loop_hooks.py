"""The hooks in asyncio: steps, polls, timers, and the hints that work was lost."""

import asyncio
import selectors
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any

from aiowhy_probe.hooks.patching import drop_frames
from aiowhy_probe.hooks.task_types import TASK_TYPES
from aiowhy_probe.sites import ASYNCIO, PROBE, USER, owners
from aiowhy_probe.timing import plan, survey
from aiowhy_probe.timing.patches import Patches
from aiowhy_probe.timing.plan import Site
from aiowhy_probe.timing.run import Run, Surroundings
from aiowhy_probe.timing.strands import STRAND
from aiowhy_probe.timing.virtual_clock import STEP_COST

WAKE_SLEEPER = asyncio.futures._set_result_unless_cancelled  # type: ignore[attr-defined]
_SLEEP = asyncio.sleep.__code__
_ON_TIMEOUT = vars(asyncio.Timeout)["_on_timeout"].__code__


def install(patches: Patches, around: Surroundings, on_loop: Callable[[], None]) -> None:
    _hook_polls(patches, around, on_loop)
    _hook_steps(patches, around)
    _hook_creation(patches, around)
    _hook_timers(patches, around)
    _hook_losses(patches, around)


def _hook_polls(patches: Patches, around: Surroundings, on_loop: Callable[[], None]) -> None:
    def hook(selector_type: Any) -> None:
        stock_select = selector_type.select

        def select(self: Any, timeout: float | None = None) -> Any:
            run, loop = around.run, asyncio._get_running_loop()
            if run is None or getattr(loop, "_selector", None) is not self:
                return stock_select(self, timeout)
            if not run.polls:
                on_loop()
            return run.poller_of(loop).poll(stock_select, timeout)

        patches.replace(selector_type, "select", select)

    names = ("EpollSelector", "KqueueSelector", "DevpollSelector", "PollSelector", "SelectSelector")
    for selector_type in filter(None, [getattr(selectors, name, None) for name in names]):
        hook(selector_type)
    if sys.platform == "win32":
        hook(asyncio.IocpProactor)
    for name in ("_add_reader", "_add_writer"):
        _hook_watching(patches, around, name)


def _hook_watching(patches: Patches, around: Surroundings, name: str) -> None:
    loop_type = asyncio.selector_events.BaseSelectorEventLoop
    stock_add = getattr(loop_type, name)

    def add(self: Any, descriptor: Any, callback: Any, *args: Any, **options: Any) -> Any:
        run = around.run
        if run is not None and getattr(callback, "__name__", "") != "_read_from_self":
            number = descriptor.fileno() if hasattr(descriptor, "fileno") else descriptor
            run.poller_of(self).watch(number, run.root)
        return stock_add(self, descriptor, callback, *args, **options)

    patches.replace(loop_type, name, add)


def _hook_steps(patches: Patches, around: Surroundings) -> None:
    stock_run = asyncio.Handle._run

    def _run(self: Any) -> None:
        run = around.run
        task = None if run is None else begin_step(run, self._callback)
        try:
            stock_run(self)
        finally:
            if task is not None and run is not None:
                if task.done():
                    run.note_ending(task)
                elif run.surveying and not run.last_site.line:
                    _rename_step(run, task)
            # A traceback can keep this frame alive.
            self = task = None

    patches.replace(asyncio.Handle, "_run", _run)


def begin_step(run: Run, callback: Any) -> Any:
    """Count a callback that is about to run, and stall it if the plan says so. Returns its task, if any."""
    run.clock.base += STEP_COST
    task = getattr(callback, "__self__", None)
    locate: Callable[[Any], Site]
    if isinstance(task, TASK_TYPES):
        strand = run.strand_of(task)
        key = strand.position = strand.position + 1
        locate, subject = survey.site_of_task, task
    else:
        code = survey.code_of(callback)
        if code is None or owners[code.co_filename] in (ASYNCIO, PROBE):
            if code is _ON_TIMEOUT:
                # The same steps may follow, but down another path, which the search should get to know.
                run.order = hash((run.order, 0))
            return None
        key, task = run.root.key(code.co_qualname), None
        locate, subject = survey.site_of_code, code
    run.last_key = key
    run.order = hash((run.order, key))
    if run.surveying or key in run.delays:
        stall_step(run, key, locate(subject))
    return task


def stall_step(run: Run, key: int, site: Site) -> None:
    run.last_site = site
    if delay := run.delay_at(key, plan.STEP, Site._make, site):
        run.stall(delay)


def _rename_step(run: Run, task: Any) -> None:
    """A step that began in a library's wrapper is named after the user's function that it entered."""
    if site := survey.site_of_entry(task):
        run.last_site = site
        places, key = run.outcome.places, run.strand_of(task).position
        for index in reversed(range(len(places) if run.has_room() else 0)):
            if places[index].key == key:
                places[index] = places[index]._replace(site=site)
                break


def _hook_creation(patches: Patches, around: Surroundings) -> None:
    stock_create = asyncio.BaseEventLoop.create_task

    def create_task(self: Any, coro: Any, **options: Any) -> Any:
        run = around.run
        parent = None if run is None else run.strand_here()
        try:
            task: Any = stock_create(self, coro, **options)
        except BaseException as error:
            drop_frames(error)
            raise
        if run is not None and parent is not None and isinstance(task, TASK_TYPES):
            if not hasattr(task, STRAND):
                setattr(task, STRAND, strand := parent.child())
                run.note_origin(strand)
            if task.done():
                run.note_ending(task)
            hash(task)
        try:
            return task
        finally:
            # The traceback of an eager step's exception keeps this frame.
            task = coro = None

    patches.replace(asyncio.BaseEventLoop, "create_task", create_task)


def _hook_timers(patches: Patches, around: Surroundings) -> None:
    stock_later, stock_at = asyncio.BaseEventLoop.call_later, asyncio.BaseEventLoop.call_at
    stock_yield, stock_sleep = vars(asyncio.tasks)["__sleep0"], asyncio.sleep

    def call_later(self: Any, delay: float, callback: Any, *args: Any, context: Any = None) -> Any:
        run = around.run
        if run is not None and callback is WAKE_SLEEPER:
            delay += longer_sleep(run, delay, sys._getframe(1))
        return stock_later(self, delay, callback, *args, context=context)

    def call_at(self: Any, when: float, callback: Any, *args: Any, context: Any = None) -> Any:
        handle = stock_at(self, when, callback, *args, context=context)
        if around.run is not None and around.run.surveying:
            around.run.note_deadline(when)
        return handle

    def yield_once() -> Any:
        run = around.run
        if run is not None and run.counts_sleeps and (extra := longer_sleep(run, 0.0, sys._getframe(1))):
            return stock_sleep(extra)
        return stock_yield()

    patches.replace(asyncio.BaseEventLoop, "call_later", call_later)
    patches.replace(asyncio.BaseEventLoop, "call_at", call_at)
    patches.set(asyncio.tasks, "__sleep0", yield_once)


def longer_sleep(run: Run, seconds: float, frame: FrameType) -> float:
    """By how much the plan lengthens the `asyncio.sleep` in this frame. Libraries' own sleeps are not I/O."""
    if not run.counts_sleeps or frame.f_code is not _SLEEP:
        return 0.0
    caller = frame.f_back
    while caller and caller.f_code.co_name == "sleep" and owners[caller.f_code.co_filename] != USER:
        caller = caller.f_back
    strand = run.strand_here()
    if caller is None or strand is None:
        return 0.0
    # A sleep that is a task by itself has no caller but the loop.
    is_whole_task = caller.f_code.co_name in ("_run", "_run_once")
    if not is_whole_task and owners[caller.f_code.co_filename] != USER:
        return 0.0
    key = strand.key(plan.SLEEP)
    if run.surveying and run.has_room():
        run.outcome.sleep_ends[key] = run.clock.peek() - run.started + seconds
    return run.delay_at(key, plan.SLEEP, survey.site_of_stack, caller)


def _hook_losses(patches: Patches, around: Surroundings) -> None:
    def watch(owner: Any, name: str, describe: Callable[..., list[str]]) -> None:
        stock = getattr(owner, name)

        def hook(*args: Any) -> Any:
            if around.run is not None:
                with suppress(AttributeError, LookupError, TypeError):
                    around.run.signals.update(describe(*args))
            return stock(*args)

        patches.replace(owner, name, hook)

    loop_type = asyncio.BaseEventLoop
    watch(loop_type, "call_exception_handler", lambda _, context: [_describe_report(context)])
    watch(loop_type, "close", pending_tasks)
    watch(asyncio.runners, "_cancel_all_tasks", pending_tasks)
    watch(warnings, "_warn_unawaited_coroutine", lambda coroutine: [f"unawaited {coroutine.__qualname__}"])


def _describe_report(context: dict[str, Any]) -> str:
    task = context.get("task") or context.get("future")
    subject = survey.task_name(task) if isinstance(task, TASK_TYPES) else ""
    return f"reported {context['message'][:20]} {subject} {type(context.get('exception')).__name__}"


def pending_tasks(loop: Any) -> list[str]:
    return [f"pending {survey.site_of_task(task)}" for task in asyncio.all_tasks(loop)]
