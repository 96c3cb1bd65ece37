"""Where a paused task stands in the user's code, and what it waits for."""

import asyncio
from collections.abc import Iterable
from gc import get_referents
from types import AsyncGeneratorType, CodeType, CoroutineType, FrameType, GeneratorType, SimpleNamespace
from typing import Any

from aiowhy_probe import format, journal, sites
from aiowhy_probe.format import EVENT, FUTURE, LOCK, YIELD
from aiowhy_probe.hooks import watches
from aiowhy_probe.hooks.task_types import TASK_TYPES
from aiowhy_probe.lanes import is_stock
from aiowhy_probe.sites import LIBRARY, USER, known_code, library_files, owners, sites_of

# Objects that stand between a coroutine and the one that it awaits, and offer no attribute for it.
_GO_BETWEENS = frozenset(
    {"coroutine_wrapper", "async_generator_asend", "async_generator_athrow", "anext_awaitable"}
)
_Future = asyncio.Future
_Gathering = asyncio.tasks._GatheringFuture  # type: ignore[attr-defined]
_FutureIter = next((form for form in object.__subclasses__() if form.__name__ == "FutureIter"), None)

_BARE_YIELD = vars(asyncio.tasks)["__sleep0"].__code__
_PLAIN_WAITS: dict[int, list[Any]] = {
    format.SLEEP: [asyncio.sleep],
    format.EVENT: [asyncio.Event.wait],
    format.QUEUE_GET: [asyncio.Queue.get],
    format.QUEUE_PUT: [asyncio.Queue.put],
    format.LOCK: [asyncio.Lock.acquire],
    format.SEMAPHORE: [asyncio.Semaphore.acquire],
    format.EXECUTOR: [asyncio.to_thread],
    format.SOCKET: [
        getattr(asyncio.StreamReader, name) for name in ("read", "readline", "readuntil", "readexactly")
    ],
}
# By the id of their code, the coroutines that only ever wait for one thing, with nothing more to note.
_plain_wait = {
    id(function.__code__): wait
    for wait, functions in _PLAIN_WAITS.items()
    for function in functions
    if is_stock(function)
}.get
_FOR_TASKS = frozenset({format.TASK_GROUP, format.WAIT, format.TASK})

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
    if type(link) is CoroutineType:
        return link.cr_frame
    frame: FrameType | None = link.gi_frame if type(link) is GeneratorType else link.ag_frame
    return frame


def user_sites(coroutine: Any) -> list[int]:
    """The user's lines at which a coroutine is paused, outermost first."""
    frames = filter(None, map(frame_of, await_chain(coroutine)))
    return [sites.frame_site(frame) for frame in frames if owners[frame.f_code.co_filename] == USER]


def pause_of(link: Any, waiter: Any, step: int) -> tuple[int, int]:
    """The user's innermost line, and the kind of wait. `waiter` is the future that it awaits, if any."""
    chain: list[Any] = []
    while type(link) is CoroutineType:
        chain.append(link)
        link = link.cr_await
    if type(link) is not _FutureIter and (type(link) is not GeneratorType or link.gi_code is not _BARE_YIELD):
        chain += map(_as_coroutine, await_chain(link))
    site = wait = 0
    inner = None
    chain.reverse()
    for link in chain:
        code = link.cr_code
        if code.co_filename not in library_files or wait == EVENT:
            own = known_code(id(code)) or sites_of(code)
            if own.owner == USER:
                pause = own.pauses[link.cr_frame.f_lasti]
                if not pause.site:
                    pause = _learn_pause(own, link.cr_frame.f_lasti, inner)
                site = pause.site
                break
            # The outermost wait is the one that the user asked for, but a lock is worth knowing inside any.
            if own.wait and wait != LOCK and (own.owner != LIBRARY or wait == EVENT):
                wait, waiting_in = own.wait, link
        inner = code
    if waiter is None:
        return site, YIELD
    if not wait:
        return site, FUTURE if type(waiter) is _Future else _wait_for_future(waiter, step)
    if wait in _FOR_TASKS:
        _note_target(wait, waiting_in.cr_frame.f_locals, step)
    return site, wait


def _learn_pause(own: sites.CodeSites, offset: int, inner: CodeType | None) -> sites.Pause:
    wait = _plain_wait(id(inner), 0)
    pause = own.pauses[offset] = sites.Pause(own[offset], inner if wait else None, wait)
    return pause


def _as_coroutine(link: Any) -> Any:
    """A generator, under a coroutine's names for its parts."""
    if type(link) is CoroutineType:
        return link
    frame = frame_of(link)
    return SimpleNamespace(cr_code=frame.f_code if frame else _BARE_YIELD, cr_frame=frame)


def _wait_for_future(waiter: Any, step: int) -> int:
    if isinstance(waiter, TASK_TYPES):
        _add_tasks(_pack_tasks(step, watches.adopt(waiter).serial, 1))
        return format.TASK
    if type(waiter) is _Gathering:
        _note_tasks(waiter._children, step)
        return format.GATHER
    return format.FUTURE


def _note_target(wait: int, variables: Any, step: int) -> None:
    if wait == format.TASK:
        _note_tasks([variables.get("fut")], step)
    elif wait == format.TASK_GROUP:
        _note_tasks(getattr(variables.get("self"), "_tasks", ()), step)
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
