"""The two ways in which a queued callback carries its cause."""

import asyncio
from functools import cache
from typing import Any

from aiowhy_probe import clock, journal
from aiowhy_probe.lanes import Lane

_add_dropped, _pack_dropped = journal.tables["dropped_timers"].add, journal.tables["dropped_timers"].pack

# The arguments of a callback, the callback, and the lane, cause, since and source of its step.
# A tuple lets go of its last item first, so the callback goes before its arguments, as it does on uvloop.
Stamp = tuple[tuple[Any, ...], Any, Lane, int, float, int]


class Handle(asyncio.Handle):
    """The stock handle with room for its cause. It keeps the stock name, which its repr shows."""

    __slots__ = ("cause", "since")

    cause: int
    since: float

    # Its maker fills in the other slots. It is never made in debug mode.
    _source_traceback = None
    __init__ = object.__init__


class TimerHandle(asyncio.TimerHandle):
    """Likewise. Its cause is its own row of `timers`, until it has fired or been cancelled."""

    __slots__ = ("cause", "since")

    cause: int
    since: float

    __init__ = object.__init__

    def cancel(self) -> None:
        if self.cause:
            _add_dropped(_pack_dropped(self.cause, clock.now()))
            self.cause = 0
        asyncio.TimerHandle.cancel(self)


Handle.__module__ = TimerHandle.__module__ = asyncio.Handle.__module__

# The handle of a socket's reader is queued again and again. Its class says what it calls, and that I/O did.
reader_actors: dict[type, int] = {}


@cache
def reader_type(site: int) -> type:
    kind = type("Handle", (asyncio.Handle,), {"__slots__": (), "__module__": Handle.__module__})
    reader_actors[kind] = -site
    return kind


class Stamped:
    """A callback with its cause, for handles that we do not build. To all who look, it is the callback."""

    __slots__ = ("_stamp",)

    _stamp: Stamp

    def __call__(self, *args: Any) -> Any:
        """Replaced by the step runner while recording. The stock loop passes arguments, others do not."""
        return self._stamp[1](*(args or self._stamp[0]))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stamp[1], name)

    def __repr__(self) -> str:
        return repr(self._stamp[1])

    def __eq__(self, other: object) -> bool:
        return bool(self._stamp[1] == other)

    def __hash__(self) -> int:
        return hash(self._stamp[1])

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._stamp[1])


class StampedTimer(Stamped):
    """Every loop lets go of a cancelled timer's callback, which is how a cancellation is seen."""

    __slots__ = ("_pending",)

    _pending: int

    def __del__(self) -> None:
        if self._pending:
            _add_dropped(_pack_dropped(self._pending, clock.now()))
