"""The tasks that are alive, known by serial number and held only weakly."""

import weakref
from itertools import count
from types import CodeType, CoroutineType
from typing import Any

from aiowhy_probe import clock, format, journal, lanes, sites
from aiowhy_probe.hooks import failures, patching
from aiowhy_probe.lanes import NO_LANE, Lane
from aiowhy_probe.sites import USER, known_code

_serials = count(1)
_add_task, _pack_task = journal.tables["tasks"].add, journal.tables["tasks"].pack


class Watch(weakref.ref[Any]):
    __slots__ = ("handler", "key", "last_step", "name", "origin", "pauses", "request", "serial", "unsettled")

    key: int
    serial: int
    # `CodeSites.pauses` of its coroutine, when that is the user's.
    pauses: list[sites.Pause] | None
    # How many more steps need a closer look: for a better name, or because it may never start.
    unsettled: int
    # The request that it serves, only during such a step.
    request: Any
    name: str | None
    handler: int
    # Its row in `tasks` and its latest in `steps`, for keyframes.
    origin: bytes
    last_step: bytes


by_id: dict[int, Watch] = {}
# The ids of tasks that were collected. Closing a coroutine can cancel a future, and so bring its task back.
_collected_ids: set[int] = set()
_MOST_COLLECTED_IDS = 100_000

# How many steps a library's task gets to reach the user's code that it is named after.
NAMING_STEPS = 6
# Where `cancel` cannot be hooked, any task may have been cancelled before its first step.
_UNSEEN_CANCEL_STEPS = 0 if patching.TESTED_PYTHON else 1


def watch_task(task: Any, coroutine: Any, loop: int, maker: Lane, time: float, site: int, via: int) -> Watch:
    """Note a new task of `loop`, which the open step of `maker` has made."""
    watch = Watch(task, _collected)
    watch.key = key = id(task)
    watch.serial = serial = next(_serials)
    watch.name = watch.pauses = watch.request = None
    watch.handler = 0
    watch.last_step = b""
    watch.unsettled = NAMING_STEPS
    if type(coroutine) is CoroutineType:
        own = known_code(id(coroutine.cr_code)) or sites.sites_of(coroutine.cr_code)
        entry = own.entry
        if coroutine.__qualname__ is not own.name:
            entry = sites.renamed_site(own, coroutine.__qualname__)
        if own.owner == USER:
            watch.pauses, watch.unsettled = own.pauses, _UNSEEN_CANCEL_STEPS
        elif own.name == "run.<locals>.wrapper" and coroutine.cr_frame:
            # uvloop.run() wraps the coroutine that it is given.
            entry = _unusual_entry(coroutine.cr_frame.f_locals.get("main", coroutine))
    else:
        entry = _unusual_entry(coroutine)
    watch.origin = row = _pack_task(
        serial, maker.step, maker.step and maker.actor, time, entry, site, via, loop
    )
    _add_task(row)
    by_id[key] = watch
    return watch


def _unusual_entry(coroutine: Any) -> int:
    code = getattr(coroutine, "cr_code", None) or getattr(coroutine, "gi_code", None)
    if not isinstance(code, CodeType):
        return sites.named_site(type(coroutine).__qualname__)
    return sites.renamed_site(sites.sites_of(code), getattr(coroutine, "__qualname__", code.co_qualname))


def adopt(task: Any) -> Watch:
    """The watch of a task whose creation may not have been seen."""
    watch = by_id.get(id(task))
    if watch is None:
        watch = watch_task(task, task.get_coro(), lanes.lane_of(task.get_loop()).id, NO_LANE, 0.0, 0, 0)
        watch.unsettled = NAMING_STEPS
        note_name(task, watch)
    return watch


def _collected(watch: Watch) -> None:
    try:
        if by_id.get(watch.key) is watch:
            del by_id[watch.key]
            if len(_collected_ids) > _MOST_COLLECTED_IDS:
                _collected_ids.clear()
            _collected_ids.add(watch.key)
            journal.tables["collected"].put(watch.serial, lanes.current_step(), clock.now())
    except Exception as error:
        patching.fault(error)


def was_collected(task: Any) -> bool:
    """Whether the record of this task has ended, though it may yet be cancelled and take a step."""
    return id(task) in _collected_ids and id(task) not in by_id


def forget() -> None:
    """All but the tasks in the middle of a step, whose rows are still to come."""
    stepping = lanes.actors_left_in_step()
    kept = {watch.key: watch for watch in list(by_id.values()) if watch.serial in stepping}
    by_id.clear()
    by_id.update(kept)
    _collected_ids.clear()


def note_name(task: Any, watch: Watch) -> None:
    name = task.get_name()
    if not (name[:5] == "Task-" and name[5:].isdigit()) and name != watch.name:
        watch.name = name
        journal.tables["names"].put_value(str(name), watch.serial)


def note_names() -> None:
    """Where `set_name` cannot be hooked, names are read when a task ends, and here."""
    for watch in [] if patching.TESTED_PYTHON else list(by_id.values()):
        if (task := watch()) is not None:
            note_name(task, watch)


def finish(task: Any, watch: Watch, step: int) -> int:
    """Stop watching a task that is done, and say how it ended. Its exception stays unretrieved."""
    by_id.pop(watch.key, None)
    if not patching.TESTED_PYTHON:
        note_name(task, watch)
    if task.cancelled():
        return format.CANCELLED
    if task._exception is None:
        return format.RETURNED
    failures.note_failure(task, watch.serial, step)
    return format.RAISED


def keyframe() -> dict[str, tuple[bytes, list[object]]]:
    """The rows that say who each live task is and where it waits."""
    alive = list(by_id.values())
    named = [watch for watch in alive if watch.name is not None]
    pack_name, pack_handler = journal.tables["names"].pack, journal.tables["handlers"].pack
    return {
        "live_tasks": (b"".join([watch.origin for watch in alive]), []),
        "last_steps": (b"".join([watch.last_step for watch in alive]), []),
        "names": (
            b"".join([pack_name(watch.serial) for watch in named]),
            [str(watch.name) for watch in named],
        ),
        "handlers": (b"".join([pack_handler(w.serial, w.handler) for w in alive if w.handler]), []),
    }
