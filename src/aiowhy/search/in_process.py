"""Running something again and again in this process."""

import gc
import random
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn, Self

from aiowhy.errors import AiowhyError
from aiowhy.search.runner import NetworkError, Runner
from aiowhy_probe import network_guard
from aiowhy_probe.timing.control import Control
from aiowhy_probe.timing.plan import Outcome, Plan
from aiowhy_probe.timing.run import Run

if TYPE_CHECKING:
    from aiowhy.model import Model


class Stopped(SystemExit):
    """Ends a run from within. asyncio lets only this kind of exception out of a task."""


class InProcessRunner(Runner):
    """Its hooks are in place during the `with` block."""

    def __init__(self, attempt: Callable[[], object], network_way_out: str | None) -> None:
        """`attempt` makes one run, and raises if that fails. Without a way out, the network is open."""
        self._attempt = attempt
        self._way_out = network_way_out
        self._control = Control(end=_stop)
        self._refusal: AiowhyError | None = None
        self.current: Run | None = None
        # Whether a run that has started no loop yet is guarded too.
        self.guards_from_start = True

    def __enter__(self) -> Self:
        if Control.is_installed:
            raise AiowhyError("this process is being explored already, and searches cannot be nested")
        self._random_state = random.getstate()
        # A recording that is going on leaves the search out.
        recorder = sys.modules.get("aiowhy_probe.recorder")
        self._resume = recorder and recorder.set_aside()
        self._control.install(Plan(real_limit=1.0), owns_process=False)
        network_guard.guard(self._on_outside if self._way_out else None)
        return self

    def __exit__(self, *_: object) -> None:
        network_guard.guard(None)
        self._control.uninstall()
        random.setstate(self._random_state)
        if self._resume:
            self._resume()

    def _on_outside(self, host: str) -> None:
        if self.current is not None and (self.guards_from_start or self.current.polls):
            self.refuse(NetworkError(host, self._way_out or ""))

    def refuse(self, error: AiowhyError) -> NoReturn:
        """End the run and the search, however the program handles exceptions."""
        self._refusal = error
        raise Stopped

    def run(self, plan: Plan) -> Outcome:
        return self.run_with(plan, self._attempt)

    def run_with(self, plan: Plan, attempt: Callable[[], object]) -> Outcome:
        run = self.current = self._control.begin(plan)
        try:
            attempt()
        except KeyboardInterrupt:
            raise
        except SystemExit as leaving:
            if leaving.code:
                run.note_error(leaving)
        except BaseException as error:
            run.note_error(error)
        finally:
            self.current = None
            outcome = self._control.finish(run)
        if self._refusal is not None:
            raise self._refusal
        return outcome

    def record(self, plan: Plan) -> tuple[Outcome, Model]:
        from aiowhy.model import Model
        from aiowhy.trace.reader import parse_trace
        from aiowhy_probe import recorder
        from aiowhy_probe.framing import whole_file
        from aiowhy_probe.writer import Writer

        segments: list[bytes] = []

        def recorded_attempt() -> None:
            writer = Writer(segments.append)
            recorder.attach(writer)
            try:
                self._attempt()
            finally:
                gc.collect()
                recorder.detach(writer)

        # What earlier runs left behind must not be collected in this one.
        gc.collect()
        outcome = self.run_with(plan, recorded_attempt)
        return outcome, Model(parse_trace(whole_file(segments), "the recording"))


def _stop(run: Run) -> NoReturn:
    raise Stopped
