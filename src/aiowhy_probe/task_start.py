"""Making lazy or eager start the default for every task of a program.

A call that passes `eager_start` itself keeps what it asked for: there the program has made its choice.
"""

import asyncio
import sys
from typing import Any

from aiowhy_probe import after_import
from aiowhy_probe.hooks.patching import drop_frames, patch, unseen

LAZY, EAGER = "lazy", "eager"


def force(setting: str) -> None:
    """`lazy` or `eager`. After `eager`, further lines may name the only coroutines that start that way."""
    mode, *only = setting.split("\n")
    if sys.version_info >= (3, 12):
        _force_on(asyncio.BaseEventLoop, mode, only)
        after_import.call("uvloop", lambda uvloop: _force_on(uvloop.Loop, mode, only))
    elif mode == EAGER:
        print("aiowhy: eager tasks need Python 3.12 or newer, so tasks start lazily here", file=sys.stderr)


def _force_on(loop_type: Any, mode: str, only: list[str]) -> None:
    """Tasks are built here and not by a task factory, which uvloop ignores on some versions of Python."""
    if loop_type is not asyncio.BaseEventLoop and issubclass(loop_type, asyncio.BaseEventLoop):
        return
    stock_create, own_factory = loop_type.create_task, loop_type.get_task_factory
    eager_factory = vars(asyncio)["eager_task_factory"]

    def constructor_of(factory: Any) -> Any:
        """What builds the tasks, or None if that is a factory of the program's own."""
        if factory is None:
            return asyncio.Task
        is_standard = getattr(factory, "__code__", None) is eager_factory.__code__
        return factory.__closure__[0].cell_contents if is_standard else None

    @unseen
    def create_task(self: Any, coro: Any, **options: Any) -> Any:
        eager = mode == EAGER and (not only or _name_of(coro) in only)
        factory = own_factory(self)
        constructor = constructor_of(factory)
        try:
            if self.is_closed() or options.get("eager_start") is not None or not (eager or factory):
                return stock_create(self, coro, **options)
            if constructor is None:
                return _through_factory(eager, lambda: stock_create(self, coro, **options))
            # As with asyncio's own factory, the name comes after the first step until 3.14.
            name = options.pop("name", None) if sys.version_info < (3, 14) else None
            task = constructor(coro, loop=self, **{**options, "eager_start": eager})
            if name is not None:
                task.set_name(name)
            return task
        except BaseException as error:
            drop_frames(error)
            raise
        finally:
            # The traceback of an eager step's exception keeps this frame.
            task = coro = None

    def get_task_factory(self: Any) -> Any:
        """anyio asks, to keep its own tasks lazy under an eager factory."""
        return own_factory(self) or (eager_factory if mode == EAGER else None)

    loop_type.create_task = create_task
    loop_type.get_task_factory = get_task_factory


def _name_of(coroutine: Any) -> str:
    code = getattr(coroutine, "cr_code", None)
    return code.co_qualname if code else type(coroutine).__qualname__


def _through_factory(eager: bool, create: Any) -> Any:
    """Let the program's factory build the task, and change how that task starts."""
    undo: list[Any] = []
    initialize = asyncio.Task.__init__

    @unseen
    def __init__(self: Any, *args: Any, **options: Any) -> None:
        while undo:
            undo.pop()()
        initialize(self, *args, **{**options, "eager_start": eager})

    patch(asyncio.Task, "__init__", __init__, undo)
    try:
        return create()
    finally:
        while undo:
            undo.pop()()
