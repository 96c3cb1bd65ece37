"""Seeing tasks fail."""

from types import TracebackType
from typing import Any

from aiowhy_probe import journal, sites

_LONGEST_MESSAGE = 2000
_DEEPEST_TRACEBACK = 60


def note_failure(task: Any, serial: int, step: int) -> None:
    """The task has just raised, in this step. Its exception stays unretrieved."""
    journal.tables["failures"].put_value(describe_error(task._exception), serial, step)


def describe_error(error: BaseException) -> dict[str, object]:
    frames = []
    place: TracebackType | None = error.__traceback__
    while place is not None:
        frames.append(sites.sites_of(place.tb_frame.f_code)[place.tb_lasti])
        place = place.tb_next
    try:
        message = str(error)[:_LONGEST_MESSAGE] if journal.keep_text else ""
    except Exception:
        message = ""
    return {"type": type(error).__name__, "message": message, "traceback": frames[-_DEEPEST_TRACEBACK:]}
