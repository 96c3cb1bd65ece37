"""Seeing which line of the user's hands a job to an executor. A job's traceback does not show it."""

import weakref
from sys import _getframe
from typing import Any

from aiowhy_probe import sites, stacks
from aiowhy_probe.hooks import patching

# By the id of a job's future: the site, and the reference whose end removes the entry.
_submitted: dict[int, tuple[int, object]] = {}
# By the id of a loop, during the call. A quick job can fail before its future is handed back.
_submitting: dict[int, int] = {}


def hook_submitting(loop_type: Any) -> None:
    original = loop_type.run_in_executor

    def run_in_executor(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        site = 0
        try:
            if stacks.is_users(_getframe().f_back):
                site = _submitting[id(self)] = sites.user_site(_getframe(1))
        except Exception as error:
            patching.fault(error)
        try:
            future = original(self, *args, **kwargs)
        except BaseException as error:
            patching.drop_frames(error)
            raise
        finally:
            _submitting.pop(id(self), None)
        if site:
            key = id(future)
            _submitted[key] = site, weakref.ref(future, lambda _: _submitted.pop(key, None))
        return future

    patching.replace(loop_type, "run_in_executor", run_in_executor)


def site_of(future: Any) -> int:
    """The line that submitted the job of this future, or 0."""
    known = _submitted.get(id(future))
    return known[0] if known else _submitting.get(id(future._loop), 0)
