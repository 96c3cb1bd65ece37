"""`aiowhy.explore`: the search, on an async function in the calling process."""

import asyncio
import inspect
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from aiowhy.errors import AiowhyError
from aiowhy.search import tokens
from aiowhy.search.in_process import InProcessRunner
from aiowhy.search.replaying import replay_in
from aiowhy.search.report import DEFAULT_MAX_DELAY, DEFAULT_RUNS, DEFAULT_TIMEOUT, Report, Settings
from aiowhy.search.searching import search
from aiowhy_probe.timing.plan import VIRTUAL, Outcome, Plan
from aiowhy_probe.timing.quick_loop import QuickRunner


class FunctionRunner(InProcessRunner):
    def __init__(self, function: Callable[[], Any], network_way_out: str | None) -> None:
        super().__init__(lambda: asyncio.run(self._call()), network_way_out)
        self._function = function
        self._quick = QuickRunner()

    def _call(self) -> Coroutine[Any, Any, object]:
        coroutine = self._function()
        if not asyncio.iscoroutine(coroutine):
            kind = type(coroutine).__name__
            self.refuse(AiowhyError(f"explore takes an async function, and this one returned {kind}"))
        return coroutine

    def run(self, plan: Plan) -> Outcome:
        if plan.clock != VIRTUAL or not self._quick.is_usable:
            return self.run_faithfully(plan)
        return self.run_with(plan, self._run_quickly)

    def _run_quickly(self) -> None:
        assert self.current is not None
        self._quick.run(self.current, self._call())

    def run_faithfully(self, plan: Plan) -> Outcome:
        return super().run(plan)


def explore(
    function: Callable[[], Coroutine[Any, Any, object]],
    runs: int = DEFAULT_RUNS,
    *,
    seed: int = 0,
    max_delay: float = DEFAULT_MAX_DELAY,
    sleep_as_io: bool = False,
    timeout: float = DEFAULT_TIMEOUT,
    allow_network: bool = False,
    replay: str | None = None,
) -> Report:
    """Call `function` on a new loop under `runs` real timings, or until one makes it fail.

    It has to set up its own state. Use the result as in `assert not report.failure, report`.
    With `replay`, it runs once, under the timing of that token.
    """
    if not callable(function):
        if inspect.iscoroutine(function):
            function.close()
        raise AiowhyError("explore takes an async function, as in explore(main), and calls it for each run")
    settings = Settings(runs, seed, max_delay, sleep_as_io, timeout)
    token = tokens.decode(replay) if replay is not None else None

    def work() -> Report:
        with FunctionRunner(function, None if allow_network else "allow_network=True lifts that") as runner:
            return replay_in(runner, token, settings) if token else search(runner, settings)

    if asyncio._get_running_loop() is None:
        report = work()
    else:
        # As in a notebook. A thread cannot run two loops.
        with ThreadPoolExecutor(1) as pool:
            report = pool.submit(work).result()
    if report.gave_up:
        raise AiowhyError(report.gave_up)
    return report
