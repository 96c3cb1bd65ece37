"""Passing signals on to the program, each exactly once."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from types import FrameType
from typing import Any, Self

_PASSED_ON = ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGBREAK")
# A service manager signals the processes of a service one by one.
_SPREAD = 0.01


class _Witness:
    """An idle process beside the program, which dies of any signal that was sent to all of us.

    Ctrl-C, `kill %1` and systemd reach the program by themselves, and `kill PID` does not. A handler cannot
    tell which it was, and a second SIGINT makes many programs skip their clean-up.
    """

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        # Without one, every signal is passed on.
        with suppress(OSError):
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", "ulimit -c 0; exec cat"],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env={"PATH": os.pathsep.join([os.defpath, *os.get_exec_path()])},
            )

    def dismiss(self) -> int:
        """End it, and give the signal that had reached it, or 0."""
        if self._process is None:
            return 0
        self._process.communicate()
        return max(-self._process.returncode, 0)


class Relay:
    """While its `with` block runs, signals for this process go to the program instead."""

    def __init__(self) -> None:
        self.received: list[int] = []
        self._waiting: list[int] = []
        self._program: subprocess.Popen[bytes] | None = None
        self._witness: _Witness | None = None
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        for number in (getattr(signal, name) for name in _PASSED_ON if hasattr(signal, name)):
            # A signal that is ignored here, as under nohup, must stay ignored in the program.
            if signal.getsignal(number) != signal.SIG_IGN:
                self._previous[number] = signal.signal(number, self._receive)
        return self

    def __exit__(self, *_: object) -> None:
        witness, self._witness = self._witness, None
        if witness:
            witness.dismiss()
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def connect(self, program: subprocess.Popen[bytes]) -> None:
        # Windows sends these to every process of a console, and in no other way.
        if sys.platform != "win32":
            self._program = program
            self._witness = _Witness()
            self._pass_on()

    def _receive(self, number: int, frame: FrameType | None) -> None:
        self.received.append(number)
        self._waiting.append(number)
        self._pass_on()

    def _pass_on(self) -> None:
        # While the witness is taken, a handler that interrupts this one only adds to the queue.
        while self._waiting and self._witness and self._program:
            witness, self._witness = self._witness, None
            time.sleep(_SPREAD)
            numbers = self._waiting[:]
            del self._waiting[: len(numbers)]
            shared = witness.dismiss()
            successor = _Witness()
            for number in numbers:
                if number != shared or not _is_in_our_group(self._program):
                    self._program.send_signal(number)
            self._witness = successor


def _is_in_our_group(program: subprocess.Popen[bytes]) -> bool:
    try:
        return sys.platform == "win32" or os.getpgid(program.pid) == os.getpgrp()
    except OSError:
        return False
