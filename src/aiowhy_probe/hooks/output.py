"""Seeing what the program prints and logs."""

import io
import logging
import sys
import weakref
from _thread import get_ident
from collections.abc import Callable
from sys import _getframe
from typing import Any

from aiowhy_probe import clock, format, journal, lanes, sites
from aiowhy_probe.hooks import patching

# Of one write, at most this many characters are kept. The rest is counted.
LONGEST_WRITE = 1 << 22
# A longer write takes several rows, so that segments can be kept small.
_LONGEST_ROW = 1 << 13
# Writes that continue a line join its row, up to this length. That counts on the GIL.
_LONGEST_JOINED = 512 if patching.TESTED_PYTHON else 0
# With this much text waiting, the printing thread writes it out itself, so that memory stays flat.
_BACKLOG = 1 << 21
_ROW_WEIGHT = 100

# From a write, this many frames of `logging` lie up to `_log`. Jumping is much cheaper than walking them.
_EMIT, _LOG = (getattr(each, "__code__", None) for each in (logging.StreamHandler.emit, logging.Logger._log))
_LOG_DEPTH = 5

_pack = journal.tables["output"].pack
# Each packed row, then its text.
_pending: list[Any] = []
_hooked: weakref.WeakSet[Any] = weakref.WeakSet()
_on_backlog: Callable[[], None]
_waiting = 0
_last_logged: tuple[int, float] | None = None


def install(on_backlog: Callable[[], None]) -> None:
    global _on_backlog
    _on_backlog = on_backlog
    patching.undo.append(_unhook_streams)
    _hook_logging()


def take() -> tuple[bytes, list[object]]:
    """Remove and return the rows so far, with their texts."""
    global _waiting
    _waiting = 0
    # No call lies between the copy and the removal, so no other thread can add to the last row meanwhile.
    count = len(_pending)
    taken = _pending[:count]
    del _pending[:count]
    return b"".join(taken[::2]), taken[1::2]


def hook_streams() -> None:
    """Hook the standard streams as they are now. Test runners and notebooks put in their own."""
    for stream, kind in ((sys.stdout, format.STDOUT), (sys.stderr, format.STDERR)):
        # Any other object is likely to pass its text on to a stream that is hooked already.
        is_text_stream = isinstance(stream, io.TextIOWrapper) or type(stream).__name__ == "OutStream"
        if journal.keep_text and is_text_stream and "write" not in vars(stream):
            vars(stream)["write"] = _noting_write(stream, kind)
            _hooked.add(stream)


def _unhook_streams() -> None:
    for stream in list(_hooked):
        # A wrapper that the program has put round ours stays.
        if _is_hooked(stream) and not hasattr(stream.write, "__wrapped__"):
            del stream.write
    _hooked.clear()


def _is_hooked(stream: Any) -> bool:
    return getattr(getattr(stream, "write", None), "notes_output", False) is True


def _noting_write(stream: Any, kind: int) -> Callable[[str], int]:
    # Held weakly, so that a file which has served as stdout is still closed when the program drops it.
    original, held = type(stream).write, weakref.ref(stream)
    lane_of_thread, pending = lanes.running.get, _pending
    # The row of a line that has been begun, its step, and its length.
    row, row_step, row_size = b"", None, 0

    @patching.unseen
    def write(text: str, /) -> int:
        nonlocal row, row_step, row_size
        try:
            written: int = original(held(), text)
        except BaseException as error:
            patching.drop_frames(error)
            raise
        # `print` calls this for each argument, each separator and the line's end, so nothing here is a call
        # that can be spelled out.
        try:
            if type(text) is not str:
                text = str.__str__(text)
            size = len(text)
            if not size:
                return written
            lane = lane_of_thread(get_ident())
            step = (lane.step or lane.between) if lane else 0
            if step == row_step and pending and pending[-2] is row and size + row_size < _LONGEST_JOINED:
                pending[-1] += text
                row_size += size
            elif patching.undo:
                try:
                    frame = _getframe(1)
                    if frame.f_code is _EMIT and _getframe(_LOG_DEPTH).f_code is _LOG:
                        frame = _getframe(_LOG_DEPTH + 2)
                    site = sites.user_site(frame)
                except ValueError:
                    # Called by the interpreter itself, as for an uncaught exception.
                    site = 0
                row = _pack(step, clock.now(), site, kind)
                row_size = size
                _note(row, text)
            row_step = None if text[-1] == "\n" else step
        except Exception as error:
            patching.fault(error)
        return written

    vars(write)["notes_output"] = True
    return write


def _note(row: bytes, text: str) -> None:
    global _waiting
    size = len(text)
    if size <= _LONGEST_ROW:
        _pending.extend((row, text))
    else:
        _note_long(row, text)
    _waiting += size + _ROW_WEIGHT
    if _waiting > _BACKLOG:
        _clear_backlog()


def _note_long(row: bytes, text: str) -> None:
    if len(text) > LONGEST_WRITE:
        journal.note("clipped", characters=len(text) - LONGEST_WRITE)
        text = text[:LONGEST_WRITE] + ("…\n" if text.endswith("\n") else "…")
    for start in range(0, len(text), _LONGEST_ROW):
        _pending.extend((row, text[start : start + _LONGEST_ROW]))


def _clear_backlog() -> None:
    if lanes.any_ran:
        _on_backlog()
    else:
        # This may be a filter that only imports asyncio, and must not crowd the others out of the trace.
        journal.note("clipped", characters=sum(len(str(text)) for text in take()[1]))


def _hook_logging() -> None:
    """Catch log lines that go elsewhere than the standard streams. They are formatted only once."""
    original = logging.Handler.format

    def hook(self: Any, record: Any) -> str:
        try:
            text = original(self, record)
        except BaseException as error:
            patching.drop_frames(error)
            raise
        try:
            if not _is_hooked(getattr(self, "stream", None)):
                _note_log(record, text)
        except Exception as error:
            patching.fault(error)
        return text

    if journal.keep_text:
        patching.replace(logging.Handler, "format", hook)


def _note_log(record: Any, text: object) -> None:
    global _last_logged
    if not isinstance(text, str) or not isinstance(record, logging.LogRecord):
        return
    # Each handler formats the same record.
    identity, previous = (id(record), record.created), _last_logged
    _last_logged = identity
    if identity != previous and not _reaches_console(record):
        lane = lanes.current()
        row = _pack(lane.step or lane.between, clock.now(), sites.user_site(_getframe(2)), format.LOG)
        _note(row, text + "\n")


def _reaches_console(record: logging.LogRecord) -> bool:
    logger: Any = logging.root.manager.loggerDict.get(record.name, logging.root)
    while isinstance(logger, logging.Logger):
        for handler in logger.handlers:
            if record.levelno >= handler.level and _is_hooked(getattr(handler, "stream", None)):
                return True
        logger = logger.parent if logger.propagate else None
    return False
