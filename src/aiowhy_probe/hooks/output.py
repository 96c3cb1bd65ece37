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
LONGEST_WRITE = 1 << 16
# With this much text waiting, the printing thread writes it out itself, so that memory stays flat.
_BACKLOG = 1 << 21
_ROW_WEIGHT = 32

_table = journal.tables["output"]
_hooked: weakref.WeakSet[Any] = weakref.WeakSet()
_on_backlog: Callable[[], None]
_waiting = 0
_last_logged: tuple[int, float] | None = None


def install(on_backlog: Callable[[], None]) -> None:
    global _on_backlog
    _on_backlog = on_backlog
    patching.undo.append(_unhook_streams)
    _hook_logging()


def hook_streams() -> None:
    """Hook the standard streams as they are now. Test runners and notebooks put in their own."""
    for stream, kind in ((sys.stdout, format.STDOUT), (sys.stderr, format.STDERR)):
        # Any other object is likely to pass its text on to a stream that is hooked already.
        is_text_stream = isinstance(stream, io.TextIOWrapper) or type(stream).__name__ == "OutStream"
        if journal.keep_text and is_text_stream and "write" not in vars(stream):
            vars(stream)["write"] = _noting_write(stream.write, kind)
            _hooked.add(stream)


def _unhook_streams() -> None:
    for stream in list(_hooked):
        if getattr(getattr(stream.write, "__code__", None), "co_filename", "") == sites.HOOK_FILE:
            del stream.write
    _hooked.clear()


def _noting_write(original: Callable[[str], int], kind: int) -> Callable[[str], int]:
    @patching.unseen
    def write(text: str, /) -> int:
        try:
            written = original(text)
        except BaseException as error:
            patching.drop_frames(error)
            raise
        try:
            if text and patching.undo:
                _note(text, 0 if text == "\n" else sites.user_site(_getframe().f_back), kind)
        except Exception as error:
            patching.fault(error)
        return written

    return write


def _note(text: str, site: int, kind: int) -> None:
    global _waiting
    if len(text) > LONGEST_WRITE:
        journal.note("clipped", characters=len(text) - LONGEST_WRITE)
        text = text[:LONGEST_WRITE] + ("…\n" if text.endswith("\n") else "…")
    lane = lanes.running.get(get_ident())
    # On a compiled loop, protocol callbacks run between steps. Minus the lane tells the reader so.
    step = (lane.open[0] or -lane.id) if lane else 0
    _table.put_value(text, step, clock.now(), site, kind)
    _waiting += len(text) + _ROW_WEIGHT
    if _waiting > _BACKLOG:
        _waiting = 0
        _on_backlog()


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
            _note_log(self, record, text)
        except Exception as error:
            patching.fault(error)
        return text

    if journal.keep_text:
        patching.replace(logging.Handler, "format", hook)


def _note_log(handler: Any, record: Any, text: object) -> None:
    global _last_logged
    if _is_console(handler) or not isinstance(text, str) or not isinstance(record, logging.LogRecord):
        return
    # Each handler formats the same record.
    identity, previous = (id(record), record.created), _last_logged
    _last_logged = identity
    if identity != previous and not _reaches_console(record):
        _note(text + "\n", sites.user_site(_getframe(2)), format.LOG)


def _is_console(handler: Any) -> bool:
    return isinstance(stream := getattr(handler, "stream", None), io.TextIOBase) and stream in _hooked


def _reaches_console(record: logging.LogRecord) -> bool:
    logger: Any = logging.root.manager.loggerDict.get(record.name, logging.root)
    while isinstance(logger, logging.Logger):
        if any(_is_console(handler) and record.levelno >= handler.level for handler in logger.handlers):
            return True
        logger = logger.parent if logger.propagate else None
    return False
