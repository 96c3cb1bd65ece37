"""A stand-in for a loop's `create_task`, which builds a plain task past the hook in its constructor."""

import asyncio
from asyncio import tasks
from operator import attrgetter
from sys import _getframe
from types import CoroutineType, WrapperDescriptorType
from typing import Any

from aiowhy_probe import clock, sites
from aiowhy_probe.hooks import patching, watches
from aiowhy_probe.hooks.task_types import TASK_TYPES
from aiowhy_probe.hooks.watches import watch_task
from aiowhy_probe.sites import user_and_entry_sites

_Task = TASK_TYPES[0]
_MODULE_CREATE_TASK = tasks.create_task.__code__


def install(loop_type: Any) -> None:
    """For asyncio's loop or uvloop's. Call after `tasks`, whose hook takes what is not plain."""
    stock, initialize, new_task = loop_type.create_task, _Task.__init__.__wrapped__, _Task.__new__
    if type(initialize) is not WrapperDescriptorType:
        return
    # uvloop has no frame to be the way in, and names a task only after it has taken a number.
    compiled = loop_type is not asyncio.BaseEventLoop
    factory_of = loop_type.get_task_factory if compiled else attrgetter("_task_factory")
    way_in = 0 if compiled else sites.callable_site(stock)
    usual_way_in = sites.sites_of(_MODULE_CREATE_TASK).entry
    is_plain = frozenset({"name", "context"}).issuperset

    def create_task(self: Any, coro: Any, **arguments: Any) -> Any:
        lane = self._aiowhy_lane
        try:
            if (
                not lane.is_lean()
                or factory_of(self) is not None
                or type(coro) is not CoroutineType
                or tasks.Task is not _Task
                or (
                    arguments
                    and (not is_plain(arguments) or (compiled and arguments.get("name") is not None))
                )
            ):
                return stock(self, coro, **arguments)
            task = new_task(_Task)
            if arguments:
                initialize(task, coro, loop=self, **arguments)
            else:
                initialize(task, coro, loop=self)
            try:
                caller: Any = _getframe(1)
                if caller.f_code is _MODULE_CREATE_TASK:
                    site, via = user_and_entry_sites(caller.f_back, usual_way_in)
                else:
                    site, via = user_and_entry_sites(caller, way_in)
                watch = watch_task(task, coro, lane.id, lane, clock.now(), site, via)
                if arguments and arguments.get("name") is not None:
                    watches.note_name(task, watch)
            except Exception as error:
                patching.fault(error)
            return task
        except BaseException as error:
            patching.drop_frames(error)
            raise

    patching.replace(loop_type, "create_task", create_task)
