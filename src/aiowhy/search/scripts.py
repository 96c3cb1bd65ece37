"""Running a program many times, on several cores, each time from a fresh state."""

import json
import os
import queue
import re
import select
import subprocess
import sys
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aiowhy.search import processes
from aiowhy.search.processes import GRACE, Desk
from aiowhy.search.runner import Runner
from aiowhy_probe.timing.plan import PASSED, VIRTUAL, Outcome, Plan

if TYPE_CHECKING:
    from aiowhy.model import Model

_START_LIMIT = 60.0
_PYTHON = re.compile(r"python[\d.]*t?")


class ForkServer:
    """The supervisor's end of `aiowhy_probe.timing.fork_server`."""

    def __init__(self, desk: Desk) -> None:
        pipe = subprocess.PIPE
        self._process = processes.start(
            desk.command, desk.settings(None), stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, bufsize=0
        )
        self.is_ready = self._reply(_START_LIMIT) == {"refused": False}

    def ask(self, request: dict[str, Any], limit: float | None) -> dict[str, Any]:
        """The reply, which is empty if none came in time."""
        assert self._process.stdin is not None
        data = memoryview(json.dumps(request).encode() + b"\n")
        try:
            while data:
                data = data[self._process.stdin.write(data) :]
        except OSError:
            return {}
        return self._reply(limit)

    def _reply(self, limit: float | None) -> dict[str, Any]:
        assert self._process.stdout is not None
        if not select.select([self._process.stdout], [], [], limit)[0]:
            return {}
        try:
            reply = json.loads(self._process.stdout.read(4096))
        except ValueError:
            return {}
        return reply if isinstance(reply, dict) else {}

    def close(self) -> None:
        with self._process:
            processes.end(self._process)


class ScriptRunner(Runner):
    def __init__(self, command: Sequence[str], folder: Path, jobs: int, allow_network: bool) -> None:
        self.jobs = jobs
        self._folder = folder
        self._desks = [Desk(folder / str(number), command, allow_network) for number in range(jobs)]
        self._idle: queue.LifoQueue[Desk] = queue.LifoQueue()
        for desk in reversed(self._desks):
            self._idle.put(desk)
        self._servers: dict[Desk, ForkServer] = {}
        self._forks = hasattr(os, "fork") and sys.platform != "darwin" and _starts_python(command)
        # What each server imports ahead. None until a first run has shown what the program imports.
        self._libraries: list[str] | None = None
        self._pool = ThreadPoolExecutor(jobs)
        self._recordings = 0
        self._has_run = False

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._forks = False
        for server in list(self._servers.values()):
            server.close()

    def run(self, plan: Plan) -> Outcome:
        desk = self._idle.get()
        try:
            server = self._server_of(desk) if plan.clock == VIRTUAL else None
            outcome = server and self._fork(server, desk, plan)
            if outcome and not (outcome.polls or self._has_run or outcome.ending != PASSED):
                # The command may be a launcher, whose child runs the loop.
                self._forks, outcome = False, None
            self._has_run = True
            return outcome or desk.run(plan)
        finally:
            self._idle.put(desk)

    def run_faithfully(self, plan: Plan) -> Outcome:
        return self._desks[0].run(plan)

    def record(self, plan: Plan) -> tuple[Outcome, Model]:
        self._recordings += 1
        return self._desks[0].record(plan, self._folder / f"{self._recordings}.aiowhy")

    def run_each(self, plans: Sequence[Plan]) -> Generator[Outcome]:
        if self.jobs == 1:
            yield from super().run_each(plans)
            return
        pending = [self._pool.submit(self.run, plan) for plan in plans]
        try:
            for future in pending:
                yield future.result()
        except GeneratorExit:
            wait([future for future in pending if not future.cancel()])
            raise

    def _server_of(self, desk: Desk) -> ForkServer | None:
        while self._forks and desk not in self._servers:
            self._servers[desk] = server = ForkServer(desk)
            if not server.is_ready:
                self._forks = False
                self._drop(desk)
            elif self._libraries:
                self._preload(desk)
        return self._servers.get(desk) if self._forks else None

    def _preload(self, desk: Desk) -> None:
        if self._servers[desk].ask({"preload": self._libraries}, _START_LIMIT) != {"refused": False}:
            self._libraries = []
            self._drop(desk)

    def _drop(self, desk: Desk) -> None:
        self._servers.pop(desk).close()

    def _fork(self, server: ForkServer, desk: Desk, plan: Plan) -> Outcome:
        request = {"plan": plan.as_json(), "outcome": str(desk.outcome), "output": str(desk.output)}
        listing = self._folder / "libraries"
        if self._libraries is None:
            request["libraries"] = str(listing)
        status = server.ask(request, plan.real_limit and plan.real_limit + GRACE).get("status")
        if status is None:
            self._drop(desk)
        elif self._libraries is None:
            self._libraries = json.loads(listing.read_bytes()) if listing.exists() else []
            self._preload(desk)
        return desk.collect(plan, status, desk.output)


def _starts_python(command: Sequence[str]) -> bool:
    """Whether the command's own process is the interpreter, and not a shell or a launcher."""
    if _PYTHON.fullmatch(os.path.basename(command[0])):
        return True
    try:
        with open(command[0], "rb") as script:
            first = script.readline(256)
    except OSError:
        return False
    return first.startswith(b"#!") and b"python" in first
