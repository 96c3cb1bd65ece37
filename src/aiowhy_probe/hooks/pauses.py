"""Where a paused task stands in the user's code, and what it waits for."""

import asyncio
import os
import sys
from collections.abc import Iterable
from gc import get_referents
from types import AsyncGeneratorType, CodeType, CoroutineType, FrameType, GeneratorType
from typing import Any

from aiowhy_probe import format, journal, sites
from aiowhy_probe.hooks import watches
from aiowhy_probe.hooks.task_types import TASK_TYPES
from aiowhy_probe.sites import ASYNCIO, USER, owners

# The coroutines of asyncio that a task can be paused in, by module and name.
_WAITS = {
    "tasks.sleep": format.SLEEP,
    "tasks._wait": format.WAIT,
    "tasks.as_completed.<locals>._wait_for_one": format.WAIT,
    "tasks._AsCompletedIterator._wait_for_one": format.WAIT,
    "tasks._cancel_and_wait": format.TASK,
    "taskgroups.TaskGroup.__aexit__": format.TASK_GROUP,
    "taskgroups.TaskGroup._aexit": format.TASK_GROUP,
    "locks.Lock.acquire": format.LOCK,
    "locks.Semaphore.acquire": format.SEMAPHORE,
    "locks.Event.wait": format.EVENT,
    "locks.Condition.wait": format.CONDITION,
    "locks.Barrier.wait": format.BARRIER,
    "queues.Queue.get": format.QUEUE_GET,
    "queues.Queue.put": format.QUEUE_PUT,
    "queues.Queue.join": format.QUEUE_JOIN,
    "streams.StreamReader._wait_for_data": format.SOCKET,
    "streams.FlowControlMixin._drain_helper": format.SOCKET,
    "threads.to_thread": format.EXECUTOR,
    "base_events.BaseEventLoop.getaddrinfo": format.EXECUTOR,
    "subprocess.Process.wait": format.PROCESS,
}
if sys.version_info < (3, 12):
    _WAITS["tasks.wait_for"] = format.TASK

# Objects that stand between a coroutine and the one that it awaits, and offer no attribute for it.
_GO_BETWEENS = frozenset(
    {"coroutine_wrapper", "async_generator_asend", "async_generator_athrow", "anext_awaitable"}
)
_Future = asyncio.Future
_Gathering = asyncio.tasks._GatheringFuture  # type: ignore[attr-defined]
_FutureIter = next((form for form in object.__subclasses__() if form.__name__ == "FutureIter"), None)

# By the id of asyncio's code, which lives as long as the process.
_wait_by_code: dict[int, int] = {}
# The same, for the waits that need no closer look.
plain_waits: dict[int, int] = {}
_PLAIN = frozenset({format.SLEEP, format.EVENT, format.QUEUE_GET, format.QUEUE_PUT, format.QUEUE_JOIN})

_add_lock, _pack_lock = journal.tables["awaited_locks"].add, journal.tables["awaited_locks"].pack
_add_tasks, _pack_tasks = journal.tables["awaited_tasks"].add, journal.tables["awaited_tasks"].pack


def await_chain(link: Any) -> list[Any]:
    """A paused coroutine, the one that it awaits, and so on inward."""
    chain = []
    while True:
        while type(link) is CoroutineType:
            chain.append(link)
            link = link.cr_await
        form = type(link)
        if form is _FutureIter or link is None:
            return chain
        if form is GeneratorType:
            chain.append(link)
            link = link.gi_yieldfrom
        elif form is AsyncGeneratorType:
            chain.append(link)
            link = link.ag_await
        elif form.__name__ in _GO_BETWEENS:
            link = next(iter(get_referents(link)), None)
        else:
            return chain


def frame_of(link: Any) -> FrameType | None:
    form = type(link)
    frame: FrameType | None
    frame = (
        link.cr_frame if form is CoroutineType else link.gi_frame if form is GeneratorType else link.ag_frame
    )
    return frame


def user_sites(coroutine: Any) -> list[int]:
    """The user's lines at which a coroutine is paused, outermost first."""
    frames = filter(None, map(frame_of, await_chain(coroutine)))
    return [sites.frame_site(frame) for frame in frames if owners[frame.f_code.co_filename] == USER]


def pause_of(coroutine: Any, waiter: Any, step: int) -> tuple[int, int]:
    """The user's innermost line and the kind of wait. `waiter` is the awaited future, if any."""
    site = wait = 0
    waiting_in = None
    for link in reversed(await_chain(coroutine)):
        form = type(link)
        code = (
            link.cr_code if form is CoroutineType else link.gi_code if form is GeneratorType else link.ag_code
        )
        owner = owners[code.co_filename]
        if owner == USER:
            frame = link.cr_frame if form is CoroutineType else frame_of(link)
            site = sites.frame_site(frame) if frame else 0
            break
        # The outermost wait is the one that the user asked for, but a lock is worth knowing inside any other.
        if owner == ASYNCIO and waiter is not None and wait != format.LOCK:
            found = _wait_by_code.get(id(code))
            if found is None:
                found = _classify(code)
            if found:
                wait, waiting_in = found, link
    if waiter is None:
        return site, format.YIELD
    if waiting_in is None:
        return site, format.FUTURE if type(waiter) is _Future else _wait_for_future(waiter, step)
    if wait in _TARGETED:
        _note_target(wait, waiting_in.cr_frame.f_locals, step)
    return site, wait


_TARGETED = frozenset({format.LOCK, format.SEMAPHORE, format.TASK_GROUP, format.WAIT, format.TASK})


def _classify(code: CodeType) -> int:
    module = os.path.basename(code.co_filename).removesuffix(".py")
    wait = _WAITS.get(
        f"{module}.{code.co_qualname}", format.SOCKET if code.co_name.startswith("sock_") else 0
    )
    sites.sites_of(code)
    _wait_by_code[id(code)] = wait
    if wait in _PLAIN:
        plain_waits[id(code)] = wait
    return wait


def _wait_for_future(waiter: Any, step: int) -> int:
    if isinstance(waiter, TASK_TYPES):
        _add_tasks(_pack_tasks(step, watches.adopt(waiter).serial, 1))
        return format.TASK
    if type(waiter) is _Gathering:
        _note_tasks(waiter._children, step)
        return format.GATHER
    return format.FUTURE


def _note_target(wait: int, variables: Any, step: int) -> None:
    owner = variables.get("self")
    if wait in (format.LOCK, format.SEMAPHORE):
        _add_lock(_pack_lock(step, id(owner)))
    elif wait == format.TASK:
        _note_tasks([variables.get("fut")], step)
    elif wait == format.TASK_GROUP:
        _note_tasks(getattr(owner, "_tasks", ()), step)
    elif "fs" in variables:
        _note_tasks(variables["fs"], step)


def _note_tasks(futures: Iterable[Any], step: int) -> None:
    """Note the unfinished tasks among `futures`, as runs of serial numbers."""
    serials = sorted(
        [watch.serial for watch in map(watches.by_id.get, map(id, futures)) if watch is not None]
    )
    if serials and serials == list(range(serials[0], serials[0] + len(serials))):
        _add_tasks(_pack_tasks(step, serials[0], len(serials)))
    else:
        for serial in serials:
            _add_tasks(_pack_tasks(step, serial, 1))
