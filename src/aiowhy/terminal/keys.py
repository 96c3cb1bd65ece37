"""Reading single keys from a terminal."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def keyboard() -> Iterator[Callable[[float], str]]:
    """Gives a function that waits up to so many seconds for a key, and returns it or an empty string."""
    if not sys.stdin.isatty():
        yield _no_key
    elif sys.platform == "win32":
        import msvcrt

        def poll(seconds: float) -> str:
            deadline = time.monotonic() + seconds
            while not msvcrt.kbhit() and time.monotonic() < deadline:
                time.sleep(0.05)
            return msvcrt.getwch() if msvcrt.kbhit() else ""

        yield poll
    else:
        import select
        import termios
        import tty

        def read(seconds: float) -> str:
            # A terminal that has gone reads as empty for ever, which must not spin.
            return chr((os.read(0, 1) or b"q")[0]) if select.select([0], [], [], seconds)[0] else ""

        before = termios.tcgetattr(0)
        tty.setcbreak(0)
        try:
            yield read
        finally:
            termios.tcsetattr(0, termios.TCSADRAIN, before)


def _no_key(seconds: float) -> str:
    time.sleep(seconds)
    return ""
