"""Seeing signals handled, and exits that skip `atexit`."""

import _signal  # type: ignore[import-not-found]
import os
import signal
from _thread import get_ident
from collections.abc import Callable
from typing import Any

from aiowhy_probe import clock, journal, lanes
from aiowhy_probe.hooks import patching

# The main thread's ident, once for each Python signal handler that is running.
handling: list[int] = []

_set_handler, _get_handler = _signal.signal, _signal.getsignal


class _Handler:
    """A program's signal handler. `signal.getsignal` still gives the program's own."""

    def __init__(self, handler: Callable[..., Any]) -> None:
        self.handler = handler

    @patching.unseen
    def __call__(self, number: int, frame: Any) -> Any:
        thread = get_ident()
        lane = lanes.running.get(thread) or lanes.Lane(0)
        journal.tables["signals"].put(lane.step, clock.now(), number)
        own_thread = lane.own_thread
        lane.claim(0)
        handling.append(thread)
        try:
            return self.handler(number, frame)
        except BaseException as error:
            patching.raised_by_signal = id(error)
            patching.drop_frames(error)
            raise
        finally:
            handling.pop()
            lane.claim(own_thread and lane.thread)


def _unwrapped(handler: Any) -> Any:
    return handler.handler if type(handler) is _Handler else handler


def install(on_exit: Callable[[bool], None]) -> None:
    def set_handler(number: int, handler: Any, /) -> Any:
        if callable(handler) and handler is not signal.default_int_handler:
            handler = _Handler(handler)
        try:
            return _unwrapped(_set_handler(number, handler))
        except BaseException as error:
            patching.drop_frames(error)
            raise

    def get_handler(number: int, /) -> Any:
        return _unwrapped(_get_handler(number))

    def before_raising(number: Any = 0, *_: Any) -> None:
        # A server that has shut down cleanly raises the signal again, to end with the right status.
        if number in (signal.SIGTERM, signal.SIGINT) and _get_handler(number) == signal.SIG_DFL:
            on_exit(True)

    def before_killing(pid: Any = 0, *_: Any) -> None:
        if pid == os.getpid():
            on_exit(False)

    patching.undo.append(_unwrap_handlers)
    patching.replace(_signal, "signal", set_handler)
    patching.replace(_signal, "getsignal", get_handler)
    patching.before(signal, "raise_signal", before_raising)
    patching.before(os, "kill", before_killing)
    for name in ("_exit", "abort"):
        patching.before(os, name, lambda *_: on_exit(False))
    for name in ("execv", "execve"):
        patching.before(os, name, lambda *_: on_exit(not lanes.running))
    # They are pickled by module and name, as in `pool.submit(os._exit, 1)`.
    for function in (os.kill, os._exit, os.abort, os.execv, os.execve):
        function.__module__ = "os"
    signal.raise_signal.__module__ = "signal"


def _unwrap_handlers() -> None:
    for number in range(1, signal.NSIG):
        if type(handler := _get_handler(number)) is _Handler:
            try:
                _set_handler(number, handler.handler)
            except ValueError:
                # Only the main thread may. The wrapper does no harm where it is.
                return
