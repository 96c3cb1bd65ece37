"""Seeing a task awaited after it is done."""

from sys import _getframe
from typing import Any

from aiowhy_probe import clock, journal, lanes, sites
from aiowhy_probe.hooks import patching
from aiowhy_probe.hooks.task_types import HOOKED_TASK_TYPES


def install() -> None:
    for task_type in HOOKED_TASK_TYPES:
        _hook_await(task_type)


def _hook_await(task_type: Any) -> None:
    start_waiting = task_type.__await__

    def __await__(self: Any) -> Any:
        try:
            if self._state != "PENDING" and (site := sites.user_site(_getframe(1))):
                journal.tables["ready_awaits"].put(lanes.current_step(), clock.now(), site)
        except Exception as error:
            patching.fault(error)
        return start_waiting(self)

    patching.replace(task_type, "__await__", __await__)
