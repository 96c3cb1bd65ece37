"""Seeing how long a timeout was asked to be.

Its timer is set a moment after its deadline is worked out. By then uvloop's clock may have gone on by a whole
millisecond, and the user's 50 ms would read as 49.
"""

import asyncio
from types import MethodType
from typing import Any

from aiowhy_probe import clock
from aiowhy_probe.hooks import patching

_Timeout = asyncio.Timeout
# The latest timeout's deadline by its loop's clock, and when it began and is due by the probe's.
_latest: tuple[object, tuple[float, float] | None] = None, None


def install() -> None:
    original = asyncio.timeouts.timeout

    def timeout(*args: Any, **kwargs: Any) -> Any:
        global _latest
        try:
            scope: Any = original(*args, **kwargs)
        except BaseException as error:
            patching.drop_frames(error)
            raise
        delay = args[0] if args else kwargs.get("delay")
        if type(scope) is _Timeout and (type(delay) is float or type(delay) is int) and delay > 0:
            began = clock.now()
            _latest = scope._when, (began, began + delay)  # type: ignore[attr-defined]
        return scope

    is_exported = asyncio.timeout is original
    patching.replace(asyncio.timeouts, "timeout", timeout)
    if is_exported:
        patching.patch(asyncio, "timeout", timeout)


def span_of(callback: MethodType) -> tuple[float, float] | None:
    """When it began and is due, if this is a timer's callback for the latest timeout, as first set."""
    scope: Any = callback.__self__
    deadline, span = _latest
    return span if type(scope) is _Timeout and scope._when is deadline else None  # type: ignore[attr-defined]
