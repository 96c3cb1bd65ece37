"""A run that is a whole process: it begins before the program's first line, and reports at exit."""

import atexit
import gc
import json
import os
import random
import sys
from contextlib import suppress
from typing import NoReturn

from aiowhy_probe.timing import claim, loop_hooks, plan, threads
from aiowhy_probe.timing.control import Control
from aiowhy_probe.timing.plan import Plan
from aiowhy_probe.timing.run import Run

_stock_exit = os._exit


class _Padding:
    pass


def _padding(seed: int) -> list[object]:
    """Objects of every small size, with gaps between them."""
    draw = random.Random(seed)
    made = [(object(), _Padding(), bytes(draw.randrange(480))) for _ in range(3000)]
    draw.shuffle(made)
    return list(made[:1500])


class Process:
    def __init__(self, like: Plan) -> None:
        self._control = Control(end=self._end, on_loop=claim)
        self._control.install(like, owns_process=True)
        self._run: Run | None = None
        self._report_to: str | None = None
        os._exit = self._leave

    def begin(self, told: Plan, report_to: str | None) -> Run:
        self._report_to = report_to
        # Where objects lie decides the order of their sets, and that would repeat from run to run.
        self._padding = _padding(told.set_order) if told.set_order else None
        self._run = self._control.begin(told)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._let_go)
        return self._run

    def report(self) -> None:
        run, self._run = self._run, None
        if run is None:
            return
        # Python leaves an uncaught exception here, and pytest that of a failed test.
        if (error := getattr(sys, "last_value", None)) is not None:
            run.note_error(error)
        if run.failed:
            # asyncio tells of an exception that nobody retrieved when its task is collected.
            gc.collect()
        for loop in run.pollers:
            if not loop.is_closed():
                run.signals.update(loop_hooks.pending_tasks(loop))
        outcome = self._control.finish(run)
        outcome.debugged = threads.has_debugger()
        # A launcher that only imports asyncio leaves the report to the process that runs a loop.
        if self._report_to and (outcome.polls or outcome.ending != plan.PASSED):
            with suppress(OSError), open(self._report_to, "a") as file:
                file.write(json.dumps(outcome.as_json()) + "\n")

    def report_at_exit(self) -> None:
        self.report()
        self._control.uninstall()

    def _leave(self, status: int) -> NoReturn:
        self.report()
        _stock_exit(status)

    def _let_go(self) -> None:
        """In a child that the program forks."""
        if self._run is not None and self._run.polls:
            self._run = None
            self._control.uninstall()

    def _end(self, run: Run) -> NoReturn:
        self.report()
        if recorder := sys.modules.get("aiowhy_probe.recorder"):
            recorder.journal.note("hung")
            recorder.close_all()
        exit_now(plan.HUNG_STATUS)


def exit_now(status: int) -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    _stock_exit(status)


def run_as_told(setting: str) -> None:
    told = json.loads(setting)
    process = Process(like := Plan.from_json(told["plan"]))
    process.begin(like, told.get("outcome"))
    atexit.register(process.report_at_exit)
