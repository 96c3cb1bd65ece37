"""Putting all the hooks in, running plans under them, and taking them out."""

import asyncio
import signal
import sys
import threading
from collections.abc import Callable
from time import monotonic as real_monotonic
from types import FrameType
from typing import Any, NoReturn

from aiowhy_probe import after_import
from aiowhy_probe.timing import loop_hooks, plan, set_order, survey, thread_hooks, time_hooks
from aiowhy_probe.timing.patches import Patches
from aiowhy_probe.timing.plan import Outcome, Plan
from aiowhy_probe.timing.run import Run, Surroundings


class Control:
    is_installed = False

    def __init__(self, end: Callable[[Run], NoReturn], on_loop: Callable[[], None] = lambda: None) -> None:
        """`end` stops a run that hangs. `on_loop` hears of the first loop of each run."""
        self._end = end
        self._on_loop = on_loop
        self._patches = Patches()
        self._has_alarm = False

    def install(self, like: Plan, owns_process: bool) -> None:
        """Get ready for plans with the same needs as `like`."""
        patches = self._patches
        patches.set(Control, "is_installed", True)
        self._take_alarm(like)
        self.surroundings = around = Surroundings()
        time_hooks.install(patches, around, moves_clocks=like.clock != plan.REAL)
        thread_hooks.install(patches, around)
        loop_hooks.install(patches, around, self._on_loop)
        if like.set_order is not None:
            set_order.install(patches, around, all_loops_are_new=owns_process)
        if not like.keep_uvloop:
            patches.on_undo(after_import.call("uvloop", self._replace_uvloop))

    def uninstall(self) -> None:
        self.surroundings.run = None
        self._patches.undo()
        self.surroundings.rewind_timers()

    def begin(self, told: Plan) -> Run:
        run = self.surroundings.run = Run(told, self.surroundings, self._end)
        if self._has_alarm and told.real_limit:
            # It repeats, since the program may hang again while it cleans up.
            signal.setitimer(signal.ITIMER_REAL, told.real_limit, 1.0)
        return run

    def finish(self, run: Run) -> Outcome:
        if self._has_alarm:
            signal.setitimer(signal.ITIMER_REAL, 0)
        self.surroundings.run = None
        return run.finish()

    def _take_alarm(self, like: Plan) -> None:
        """Only a signal gets through to a step that never ends."""
        is_main = threading.current_thread() is threading.main_thread()
        self._has_alarm = sys.platform != "win32" and is_main and like.real_limit is not None
        if not self._has_alarm:
            return
        left, interval = signal.setitimer(signal.ITIMER_REAL, 0)
        handler = signal.signal(signal.SIGALRM, self._on_alarm)
        taken = real_monotonic()

        def give_back() -> None:
            self._has_alarm = False
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, handler or signal.SIG_DFL)
            if left:
                signal.setitimer(signal.ITIMER_REAL, max(left - (real_monotonic() - taken), 0.001), interval)

        self._patches.on_undo(give_back)

    def _on_alarm(self, number: int, frame: FrameType | None) -> None:
        run = self.surroundings.run
        if run is not None:
            run.hang(plan.ENDLESS, survey.site_of_stack(frame))

    def _replace_uvloop(self, uvloop: Any) -> None:
        """uvloop polls and keeps time in C, out of reach. The program gets the stock loop under its name."""
        around = self.surroundings

        class Loop(asyncio.SelectorEventLoop):
            def __init__(self) -> None:
                super().__init__()
                around.replaced_uvloop = True

        self._patches.set(uvloop, "Loop", Loop)
