"""Running a program under a chosen timing.

The ready queue stays FIFO and timers keep their order. All that a `Plan` can do is make something take
longer: a step, a thread, or the arrival of data. Each such place has a key that names it by who got there
and for the how-manieth time, so the same key means the same place in another run. The search lives
elsewhere: this package only carries out one plan and tells what happened.

AIOWHY_TIMING holds a JSON object: `plan` (the fields of a `Plan`) and `outcome` (a file to report to), or
`serve` (the supervisor's process id) to fork a run for each plan that the supervisor sends.
"""

import os
import sys
from typing import Any

import aiowhy_probe

_FOR_SERVER = '{"serve"'


def prepare(setting: str) -> None:
    """Runs as the interpreter starts, before any code of the program."""
    if setting.startswith(_FOR_SERVER):
        from aiowhy_probe.timing import fork_server

        fork_server.serve_when_ready(setting)
        return
    # The run has to begin before the program's first line, as a forked one does.
    import asyncio  # noqa: F401

    from aiowhy_probe.sites import USER, owners

    def on_event(event: str, args: tuple[Any, ...]) -> None:
        if event == "exec":
            file = getattr(args[0], "co_filename", "<")
            if not file.startswith("<") and owners[file] == USER:
                claim()

    sys.addaudithook(on_event)


def claim() -> None:
    """This process is no launcher: it runs the user's code, or a loop. Its children get the real clock."""
    os.environ.pop(aiowhy_probe.TIMING, None)


def arm(setting: str) -> None:
    """Runs when asyncio has been imported."""
    if not setting.startswith(_FOR_SERVER):
        from aiowhy_probe.timing import process

        process.run_as_told(setting)
