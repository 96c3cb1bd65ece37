"""Seeing tasks, futures and callbacks fail, and whether anything reads the exception.

asyncio keeps a flag for that, which it also clears when it only peeks, or when a failed future is cancelled.
So the flag is believed until one of those happens. From then on the ways to read an exception are hooked.
"""

import asyncio
import concurrent.futures
import sys
import weakref
from collections import deque
from collections.abc import Callable
from itertools import count
from operator import call
from sys import _getframe
from types import BuiltinFunctionType, FrameType, TracebackType
from typing import Any

from aiowhy_probe import clock, format, journal, lanes, messages, sites, stacks
from aiowhy_probe.hooks import executors, patching
from aiowhy_probe.hooks.task_types import HOOKED_TASK_TYPES, TASK_TYPES

_LONGEST_MESSAGE = 2000
_DEEPEST_TRACEBACK = 60
# How many of the failures that stay unread are looked at again in one flush.
_MOST_POLLED = 2000
# asyncio clears its flag before it reports, and the collector clears weak references before that. So a
# failure that seems read is remembered this much longer, in case its report is on the way.
_REPORT_SECONDS = 2.0
_Future = asyncio.Future
_ThreadFuture = concurrent.futures.Future
_next_error = count(1).__next__


class _Error:
    """An exception on its way to a reader. Neither it nor its future is kept alive."""

    __slots__ = ("exception", "fate", "future", "hidden", "number", "origin", "ref", "value", "written")

    def __init__(self, exception: int, value: object, origin: tuple[int, int, float, int]) -> None:
        self.number = _next_error()
        self.exception = exception
        self.value = value
        # The task that raised it, the step and time, and the user's line that set it or submitted its job.
        self.origin = origin
        self.fate = format.UNREAD
        # The user's line that hid it from asyncio's warning, and how.
        self.hidden = (0, format.NOT_HIDDEN)
        self.written: object = None
        self.future = 0
        # Not a proxy: a dead one raises in any program that looks through gc.get_objects().
        self.ref: Any = None

    def write(self) -> None:
        # It is written again once it has aged, or an idle program's record would end before that.
        state = (self.fate, self.hidden, clock.now() - self.origin[2] > format.UNREAD_SECONDS)
        # Most exceptions are read at once, and leave no row.
        if state != self.written and (self.written or self.fate != format.READ):
            self.written = state
            journal.tables["errors"].put_value(self.value, self.number, *self.origin, *self.hidden, self.fate)


_by_future: dict[int, _Error] = {}
_open: list[_Error] = []
_fresh: list[_Error] = []
# Each with the time at which it can be forgotten.
_settled: deque[tuple[float, _Error]] = deque()
# The one that asyncio itself has just read, to pass it on to another future or to log it.
_in_transit: _Error | None = None
_hooked: set[tuple[type, str]] = set()


def install() -> None:
    patching.undo += [forget, _hooked.clear]
    if patching.TESTED_PYTHON:
        _hook_set_exception()
        patching.before(_ThreadFuture, "_Future__get_result", _note_read)
        patching.before(_ThreadFuture, "exception", _note_read)
        if sys.version_info >= (3, 15):
            patching.before(_ThreadFuture, "_get_snapshot", _note_read)


def hook_reporting(loop_type: type) -> None:
    patching.before(loop_type, "call_exception_handler", _note_report)


def forget() -> None:
    global _in_transit
    _in_transit = None
    for known in (_by_future, _open, _fresh, _settled):
        known.clear()


def note_failure(task: Any, serial: int, step: int) -> None:
    """The task has just raised, in this step. Its exception stays unretrieved."""
    exception = task._exception
    value = describe_error(exception)
    journal.tables["failures"].put_value(value, serial, step)
    if isinstance(exception, Exception) and isinstance(task, HOOKED_TASK_TYPES):
        _follow(task, _Error(id(exception), value, (serial, step, clock.now(), 0)))


def describe_error(error: BaseException) -> dict[str, object]:
    frames = []
    place: TracebackType | None = error.__traceback__
    while place is not None:
        if sites.owners[place.tb_frame.f_code.co_filename] < sites.PROBE:
            frames.append(sites.sites_of(place.tb_frame.f_code)[place.tb_lasti])
        place = place.tb_next
    message = messages.message_of(error)[:_LONGEST_MESSAGE] if journal.keep_text else ""
    return {"type": type(error).__name__, "message": message, "traceback": frames[-_DEEPEST_TRACEBACK:]}


def note_unread(closing: bool) -> None:
    """Write down what has become of each exception. Runs in any thread, so it holds no future."""
    fresh, older = _fresh[:], _open[: None if closing else _MOST_POLLED]
    del _fresh[: len(fresh)], _open[: len(older)]
    now = clock.real.perf_counter()
    for error in older + fresh:
        if error.fate == format.UNREAD:
            # Had it gone while neither read nor hidden, asyncio would have reported it.
            flag, fate = ("_state", format.GONE) if error.hidden[1] else ("_log_traceback", format.READ)
            # No Python code runs in between, so this thread never holds the last reference to the future.
            is_set = any(map(getattr, map(call, [error.ref]), [flag], [False]))
            # The loop's thread may have reported it meanwhile.
            if not is_set and error.fate == format.UNREAD:
                error.fate = fate
        if closing and error.fate == format.UNREAD:
            # Its earlier row may have been dropped with the oldest part of the trace.
            error.written = None
        error.write()
        if error.fate == format.UNREAD:
            _open.append(error)
        else:
            _settled.append((now + _REPORT_SECONDS, error))
    while _settled and _settled[0][0] < now:
        _, error = _settled.popleft()
        if _by_future.get(error.future) is error:
            _by_future.pop(error.future, None)


def _follow(future: Any, error: _Error) -> None:
    error.future, error.ref = id(future), weakref.ref(future)
    _by_future[id(future)] = error
    _fresh.append(error)
    _hook_once(future, "exception", _note_read)
    _hook_once(future, "cancel", _note_cancel)


def _hook_once(future: Any, name: str, observe: Callable[[Any], None]) -> None:
    """A program in which nothing fails pays for none of these hooks."""
    owner = next((form for form in (*HOOKED_TASK_TYPES, _Future) if isinstance(future, form)), None)
    if owner is None or (owner, name) in _hooked or not patching.undo:
        return
    _hooked.add((owner, name))
    original = getattr(owner, name)

    def hook(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if id(self) in _by_future:
            try:
                observe(self)
            except Exception as error:
                patching.fault(error)
        try:
            return original(self, *args, **kwargs)
        except BaseException as error:
            patching.drop_frames(error)
            raise

    patching.replace(owner, name, hook)


def _unread_error(future: Any) -> _Error | None:
    error = _by_future.get(id(future))
    if error is None or error.fate != format.UNREAD or id(future._exception) != error.exception:
        return None
    if not error.hidden[1] and not future._log_traceback:
        error.fate = format.READ
        return None
    return error


def _hide(future: Any, error: _Error, how: int, site: int = 0) -> None:
    if not error.hidden[1]:
        error.hidden = (site, how)
        _hook_once(future, "result", _note_read)
        _hook_once(future, "__await__", _note_read)


def _note_cancel(future: Any) -> None:
    if error := _unread_error(future):
        _hide(future, error, format.BY_CANCEL, sites.user_site(_getframe(1)))


def _note_read(future: Any = None, *_: Any) -> None:
    global _in_transit
    error = _unread_error(future) if id(future) in _by_future else None
    if error is None:
        return
    caller = stacks.outside_probe(_getframe(1))
    if caller is not None and sites.owners[caller.f_code.co_filename] == sites.ASYNCIO:
        if how := _peek(caller, future):
            _hide(future, error, how)
            return
        _in_transit = error
        if caller.f_code.co_name == "_set_concurrent_future_state":
            _follow_into_thread(caller.f_locals["concurrent"], error)
    error.fate = format.READ


def _peek(caller: FrameType, future: Any) -> int:
    """How asyncio's code hides the exception that it is reading, if it does not pass it on."""
    match caller.f_code.co_name:
        case "_on_completion":
            return format.BY_WAIT
        case "_log_on_exception":
            return format.BY_SHIELD
        case "_inner_done_callback" if caller.f_locals["outer"].cancelled():
            return format.BY_SHIELD
        case "_done_callback" if not caller.f_locals["return_exceptions"]:
            outer = caller.f_locals["outer"]
            if outer is not None and outer.done() and outer._exception is not future._exception:
                return format.BY_GATHER
    return format.NOT_HIDDEN


def _passed_on(exception: BaseException) -> _Error | None:
    """The same exception as a new error, if it is the one that asyncio has just read."""
    global _in_transit
    earlier, _in_transit = _in_transit, None
    if earlier is None or earlier.exception != id(exception) or earlier.value != describe_error(exception):
        return None
    return _Error(earlier.exception, earlier.value, earlier.origin)


def _new_error(exception: BaseException, site: int = 0) -> _Error:
    return _Error(id(exception), describe_error(exception), (0, lanes.current_step(), clock.now(), site))


def _follow_into_thread(future: Any, earlier: _Error) -> None:
    """The future that run_coroutine_threadsafe returns never warns of an unread exception."""
    if not future._condition._waiters:
        error = _Error(earlier.exception, earlier.value, earlier.origin)
        error.hidden = (0, format.BY_THREAD_FUTURE)
        _follow(future, error)


def _hook_set_exception() -> None:
    original = _Future.set_exception

    def set_exception(self: Any, /, *args: Any, **kwargs: Any) -> None:
        try:
            # A task that waits for it receives the exception in compiled code, which no hook sees.
            awaited = any(_wakes_task(callback) for callback, _ in getattr(self, "_callbacks", None) or ())
            original(self, *args, **kwargs)
        except BaseException as error:
            patching.drop_frames(error)
            raise
        try:
            if not awaited and isinstance(self._exception, Exception):
                _note_set_exception(self, self._exception)
        except Exception as error:
            patching.fault(error)

    patching.replace(_Future, "set_exception", set_exception)


def _note_set_exception(future: Any, exception: Exception) -> None:
    error = _passed_on(exception)
    if error is None:
        caller = stacks.outside_probe(_getframe(1))
        site = sites.user_site(caller) if stacks.is_users(caller) else executors.site_of(future)
        if not site and not _through_users_code(exception):
            return
        error = _new_error(exception, site)
    _follow(future, error)


def _wakes_task(callback: Any) -> bool:
    return type(callback) is BuiltinFunctionType and isinstance(callback.__self__, TASK_TYPES)


def _through_users_code(exception: BaseException) -> bool:
    place = exception.__traceback__
    while place is not None and not stacks.is_users(place.tb_frame):
        place = place.tb_next
    return place is not None


def _note_report(loop: Any = None, context: Any = None, *_: Any) -> None:
    """asyncio reports an exception that has nowhere left to go."""
    if type(context) is not dict:
        return
    exception, future = context.get("exception"), context.get("future", context.get("task"))
    if not isinstance(exception, BaseException) or not isinstance(loop, asyncio.AbstractEventLoop):
        return
    caller = stacks.outside_probe(_getframe(1))
    reporter = caller.f_code.co_name if caller else ""
    if (future is not None and not isinstance(exception, Exception)) or reporter == "_log_on_exception":
        return
    if _reports_on_purpose(caller):
        return
    error = _by_future.get(id(future))
    if error is None or not _is_still_about(error, exception):
        error = _passed_on(exception) or _new_error(exception)
    how = format.IN_CALLBACK if future is None else format.NOT_HIDDEN
    error.hidden = (0, format.BY_SHUTDOWN if reporter == "_cancel_all_tasks" else how)
    handler = loop.get_exception_handler()
    error.fate = format.READ if handler is not None and _is_users_function(handler) else format.LOGGED
    error.write()


def _is_still_about(error: _Error, exception: BaseException) -> bool:
    """Once an error is settled, its future and exception may go, and leave both their ids to others."""
    return error.exception == id(exception) and (
        error.fate == format.UNREAD
        or (error.fate == format.READ and error.value == describe_error(exception))
    )


def _reports_on_purpose(caller: FrameType | None) -> bool:
    """Whether code outside asyncio has the exception in hand, and calls the handler as its way to log it."""
    # A loop's subclass, or a wrapper, only passes the call on.
    while caller is not None and caller.f_code.co_name == "call_exception_handler":
        caller = stacks.outside_probe(caller.f_back)
    return (
        caller is not None
        # A compiled loop and a dying future have no frame, so any line can seem to be their caller.
        and "call_exception_handler" in caller.f_code.co_names
        and sites.owners[caller.f_code.co_filename] != sites.ASYNCIO
        and caller.f_code.co_name not in ("_cancel_all_tasks", "_cancel_tasks")
    )


def _is_users_function(function: Any) -> bool:
    site = sites.callable_site(function)
    return any(known[0] == site and known[4] == sites.USER for known, _ in reversed(sites.defined))
