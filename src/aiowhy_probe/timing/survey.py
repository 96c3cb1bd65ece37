"""Finding the user's line for each place. Only runs that are asked for a survey pay for this."""

import asyncio
import os
import sys
import threading
from functools import cache, partial
from types import CodeType, FrameType, TracebackType
from typing import Any

from aiowhy_probe import format
from aiowhy_probe.hooks.pauses import await_chain, frame_of
from aiowhy_probe.sites import ASYNCIO, PROBE, STEP_BOUNDARY, USER, owners
from aiowhy_probe.timing.plan import Site
from aiowhy_probe.waits import wait_in

_TASK_LIKE = (asyncio.Task, asyncio.tasks._GatheringFuture)  # type: ignore[attr-defined]
_WAITS_FOR_TASKS = (format.TASK, format.WAIT, format.TASK_GROUP)


def task_name(task: Any) -> str:
    return getattr(task.get_coro(), "__qualname__", "a task")


def _site(actor: str, code: CodeType, line: int | None) -> Site:
    return Site(actor, _path_of(code.co_filename), line or code.co_firstlineno)


@cache
def _path_of(file: str) -> str:
    return file if file.startswith("<") else os.path.abspath(file)


def _frames_of(task: Any) -> list[FrameType]:
    return [frame for frame in map(frame_of, await_chain(task.get_coro())) if frame is not None]


def site_of_task(task: Any) -> Site:
    """The user's innermost line at which the task is paused."""
    own = [frame for frame in _frames_of(task) if owners[frame.f_code.co_filename] == USER]
    if not own:
        return Site(task_name(task))
    return _site(own[0].f_code.co_qualname, own[-1].f_code, own[-1].f_lineno)


def site_of_entry(task: Any) -> Site | None:
    """The first line of the user's outermost function in which the task is paused."""
    own = (frame.f_code for frame in _frames_of(task) if owners[frame.f_code.co_filename] == USER)
    return next(map(site_of_code, own), None)


def site_of_stack(frame: FrameType | None) -> Site:
    """The user's innermost line on this stack, named after their outermost function within the step."""
    own = []
    while frame is not None and frame.f_code.co_name != "_run_once":
        owner = owners[frame.f_code.co_filename]
        if owner == STEP_BOUNDARY:
            break
        if owner == USER:
            own.append(frame)
        frame = frame.f_back
    return _site(own[-1].f_code.co_qualname, own[0].f_code, own[0].f_lineno) if own else Site("")


def site_of_hang(tasks: list[Any]) -> Site | None:
    """The line of a stuck task, preferably one that does not just wait for others, or else of a thread."""
    sites = [site for _, site in sorted((_awaits_tasks(task), site_of_task(task)) for task in tasks)]
    frames = sys._current_frames()
    for thread in threading.enumerate():
        if not thread.daemon and thread is not threading.current_thread():
            sites.append(site_of_stack(frames.get(thread.ident or 0)))
    return next((site for site in sites if site.line), None)


def _awaits_tasks(task: Any) -> bool:
    innermost = [frame.f_code for frame in _frames_of(task)[-1:]]
    return isinstance(task._fut_waiter, _TASK_LIKE) or any(
        owners[code.co_filename] == ASYNCIO and wait_in(code) in _WAITS_FOR_TASKS for code in innermost
    )


def site_of_error(error: BaseException) -> Site | None:
    found = None
    place: TracebackType | None = error.__traceback__
    while place is not None:
        code = place.tb_frame.f_code
        if owners[code.co_filename] == USER:
            found = _site(code.co_qualname, code, place.tb_lineno)
        place = place.tb_next
    return found


def code_of(function: Any) -> CodeType | None:
    while isinstance(function, partial):
        function = function.func
    code = getattr(function, "__code__", None)
    return code if isinstance(code, CodeType) else None


def site_of_code(code: CodeType) -> Site:
    return _site(code.co_qualname, code, None) if owners[code.co_filename] == USER else Site(code.co_qualname)


def site_of_waiter(future: Any) -> Site | None:
    """The line at which a task awaits this future."""
    for callback, _ in getattr(future, "_callbacks", None) or ():
        task = getattr(callback, "__self__", None)
        if isinstance(task, asyncio.Task) and (site := site_of_task(task)).line:
            return site
    return None


def site_of_delivery(delivery: tuple[FrameType | None, tuple[Any, ...]]) -> Site:
    """A thread's own line if it has one, or else that of the task which awaits what it delivers."""
    frame, args = delivery
    site = site_of_stack(frame)
    if site.line:
        return site
    waiters = (site_of_waiter(argument) for argument in args if asyncio.isfuture(argument))
    return next(filter(None, waiters), site)


def is_child_watcher(key: Any) -> bool:
    reader = key.data[0]
    return reader is not None and getattr(reader._callback, "__name__", "") == "_do_wait"


def site_of_descriptor(key: Any) -> Site:
    """The line that waits for a socket or pipe, or else the name of the protocol that reads it."""
    handle = key.data[0] or key.data[1]
    owner = getattr(handle._callback, "__self__", None)
    protocol = getattr(owner, "_protocol", None)
    reader = getattr(protocol, "_stream_reader", None)
    candidates = [getattr(reader, "_waiter", None), getattr(protocol, "_waiter", None), *(handle._args or ())]
    waiters = (site_of_waiter(candidate) for candidate in candidates if asyncio.isfuture(candidate))
    return next(filter(None, waiters), Site(type(protocol).__name__ if protocol else ""))


def is_shutdown(frame: FrameType | None) -> bool:
    """Whether this is asyncio's own thread that joins the default executor."""
    while frame is not None and owners[frame.f_code.co_filename] == PROBE:
        frame = frame.f_back
    return frame is not None and frame.f_code.co_name == "_do_shutdown"
