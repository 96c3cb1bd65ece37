"""Runs a program again and again without starting Python again.

The server stops the interpreter just before the program's first line, imports the libraries that the program
will want, and forks for each plan. None of the program's own code runs in the server, so no run can see
another's state.

Requests come on stdin and replies go to stdout, one JSON line each.
"""

import json
import os
import sys
from typing import Any


def serve_when_ready(setting: str) -> None:
    # Under a launcher, the run is the whole command and not only this process.
    if json.loads(setting)["serve"] != os.getppid():
        os.write(1, b'{"refused": true}\n')
        os._exit(0)
    waiting = [True]

    def on_event(event: str, args: tuple[Any, ...]) -> None:
        if waiting and event in ("cpython.run_file", "cpython.run_module", "cpython.run_command"):
            waiting.clear()
            from aiowhy_probe.timing import forking

            forking.serve(event, args[0])

    # The program runs inside the hook, where tracing would otherwise be off.
    on_event.__cantrace__ = True  # type: ignore[attr-defined]
    sys.addaudithook(on_event)
