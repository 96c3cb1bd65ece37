"""Telling of a deadlock while the program still hangs.

The probe says when the trace is worth reading, so that watching a healthy program costs next to nothing.
"""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from aiowhy.errors import AiowhyError
from aiowhy.rules import RULES, Finding, Settings, find

if TYPE_CHECKING:
    from aiowhy.model import Model

Tell = Callable[["Model", list[Finding]], None]

# What the probe saw reaches the trace with its next flush.
_FLUSH_SECONDS = 0.35
# A program that raises alarm after alarm pays at most this share of a core for their reading.
_CPU_SHARE = 0.02


class DeadlockWatch:
    """Call it now and then. `alerts` is the file to which the probe adds a byte."""

    def __init__(self, trace: Path, alerts: str, settings: Settings, tell: Tell) -> None:
        self.alerts = alerts
        self._trace, self._tell = trace, tell
        self._settings = replace(settings, ignore=settings.ignore | (set(RULES) - {"deadlock"}))
        self._answered = 0
        self._pending: tuple[int, float] | None = None
        self._rested_at = 0.0
        self._told: set[tuple[str, int]] = set()

    def __call__(self) -> None:
        now = time.monotonic()
        # The program can remove either file, and still has to be seen to its end.
        with suppress(OSError, AiowhyError):
            if self._pending is None:
                if now >= self._rested_at and (alerts := os.path.getsize(self.alerts)) > self._answered:
                    self._pending = (alerts, now + _FLUSH_SECONDS)
            elif now >= self._pending[1]:
                self._answered, self._pending = self._pending[0], None
                self._read()

    def _read(self) -> None:
        from aiowhy.model import load_model

        began = time.process_time()
        model = load_model(self._trace)
        fresh = [each for each in find(model, self._settings) if (each.file, each.line) not in self._told]
        self._rested_at = time.monotonic() + (time.process_time() - began) / _CPU_SHARE
        if fresh:
            self._told.update((each.file, each.line) for each in fresh)
            self._tell(model, fresh)


@contextmanager
def watching(trace: Path, settings: Settings, tell: Tell) -> Iterator[DeadlockWatch]:
    descriptor, alerts = tempfile.mkstemp(prefix="aiowhy-")
    os.close(descriptor)
    try:
        yield DeadlockWatch(trace, alerts, settings, tell)
    finally:
        with suppress(OSError):
            os.remove(alerts)
