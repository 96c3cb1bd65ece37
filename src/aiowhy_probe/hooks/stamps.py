"""The two ways in which a queued callback carries its cause."""

import asyncio
from typing import Any

from aiowhy_probe import clock, journal
from aiowhy_probe.lanes import Lane

_add_dropped, _pack_dropped = journal.tables["dropped_timers"].add, journal.tables["dropped_timers"].pack


class Handle(asyncio.Handle):
    """The stock handle with room for its cause. It keeps the stock name, which its repr shows."""

    __slots__ = ("cause", "lane", "since")

    cause: int
    lane: Lane
    since: float


Handle.__module__ = asyncio.Handle.__module__


class Stamped:
    """A callback with its cause, for handles that we do not build. To all who look, it is the callback."""

    __slots__ = ("_args", "_callback", "_stamp")

    _args: tuple[Any, ...]
    _callback: Any
    # The lane, source, cause and the time since when it is runnable.
    _stamp: tuple[Lane, int, int, float]

    def __call__(self, *args: Any) -> Any:
        """Replaced by the step runner while recording. The stock loop passes the arguments, others do not."""
        return self._callback(*(args or self._args))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._callback, name)

    def __repr__(self) -> str:
        return repr(self._callback)

    def __eq__(self, other: object) -> bool:
        return bool(self._callback == other)

    def __hash__(self) -> int:
        return hash(self._callback)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._callback)


class StampedTimer(Stamped):
    """Every loop lets go of a cancelled timer's callback, which is how a cancellation is seen."""

    __slots__ = ("_pending",)

    _pending: int

    def __del__(self) -> None:
        if self._pending:
            _add_dropped(_pack_dropped(self._pending, clock.now()))


class EagerStart:
    """The call that builds an eager task, and so runs its first step."""

    __slots__ = ("arguments", "coroutine", "initialize", "task")

    def __init__(self, initialize: Any, task: Any, coroutine: Any, arguments: dict[str, Any]) -> None:
        self.initialize = initialize
        self.task = task
        self.coroutine = coroutine
        self.arguments = arguments
