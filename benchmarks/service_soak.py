"""A FastAPI server on 127.0.0.1 under a steady load, recorded and not.

The two servers take the load in turns, so that a busy spell of the machine hits both.
"""

import asyncio
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from aiowhy.model import load_model
from aiowhy.trace.reader import MEMORY, read_trace
from benchmarks.measuring import AIOWHY, Command

HEADER = [
    "Soak on",
    "Requests",
    "Failed",
    "In the trace",
    "Steps lost",
    "Memory, after a fifth and at the end",
    "Throughput",
    "Requests a CPU second",
]

_CONNECTIONS = 20
_TURN_SECONDS = 1.0
_APP = """
import asyncio
from fastapi import FastAPI

# As in workloads.py, so that malloc treats both servers alike.
bytearray(8 << 20)
api = FastAPI()

@api.get("/items/{number}")
async def item(number: int) -> dict[str, int]:
    await asyncio.sleep(0)
    return {"number": number}
"""


class _Server:
    def __init__(self, prefix: Command, folder: Path, loop: str) -> None:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._port = listener.getsockname()[1]
        options = ["--host", "127.0.0.1", "--port", str(self._port), "--loop", loop, "--log-level", "warning"]
        self._process = subprocess.Popen([*prefix, "-m", "uvicorn", "soaked:api", *options], cwd=folder)
        self.served = self.failed = 0
        self.memory: list[int] = []

    def wait_until_up(self) -> None:
        while self._process.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self._port)):
                return
            time.sleep(0.1)
        raise RuntimeError("the server did not start")

    def _family(self) -> list[psutil.Process]:
        process = psutil.Process(self._process.pid)
        return [process, *process.children(recursive=True)]

    def cpu(self) -> float:
        return sum(sum(member.cpu_times()[:2]) for member in self._family())

    async def take_turn(self) -> None:
        deadline = time.monotonic() + _TURN_SECONDS
        await asyncio.gather(*(self._call_until(deadline) for _ in range(_CONNECTIONS)))
        self.memory.append(sum(member.memory_info().rss for member in self._family()))

    async def _call_until(self, deadline: float) -> None:
        """A bare client, so that the server is what limits the rate."""
        try:
            async with asyncio.timeout(30):
                reader, writer = await asyncio.open_connection("127.0.0.1", self._port)
                while time.monotonic() < deadline:
                    writer.write(b"GET /items/7 HTTP/1.1\r\nHost: localhost\r\n\r\n")
                    reply = await reader.readuntil(b"}")
                    is_right = reply.startswith(b"HTTP/1.1 200") and reply.endswith(b'{"number":7}')
                    self.served += is_right
                    self.failed += not is_right
                writer.close()
                await writer.wait_closed()
        except OSError, EOFError:
            self.failed += 1

    def stop(self) -> None:
        self._process.terminate()
        self._process.wait()


def soak(folder: Path, loop: str, seconds: float) -> list[str]:
    (folder / "soaked.py").write_text(_APP)
    trace = folder / "soak"
    plain = _Server([sys.executable], folder, loop)
    recorded = _Server([*AIOWHY, "run", "-q", "-o", trace], folder, loop)
    servers = (plain, recorded)
    try:
        for server in servers:
            server.wait_until_up()
        before = [server.cpu() for server in servers]
        for _ in range(max(round(seconds / _TURN_SECONDS), 1)):
            for server in servers:
                asyncio.run(server.take_turn())
        rates = [server.served / (server.cpu() - cpu) for server, cpu in zip(servers, before, strict=True)]
    finally:
        for server in servers:
            server.stop()
    early, late = recorded.memory[len(recorded.memory) // 5], recorded.memory[-1]
    return [
        f"{loop}, {seconds:g} s",
        f"{recorded.served:,}",
        f"{recorded.failed:,}",
        *_account(trace),
        f"{early / 1e6:.0f} MB, {late / 1e6:.0f} MB",
        f"{recorded.served / plain.served:.0%}",
        f"{rates[1] / rates[0]:.0%}",
    ]


def _account(trace: Path) -> list[str]:
    """The requests that the trace holds, and the gaps in the probe's own numbering of steps."""
    os.environ.setdefault(MEMORY, "16GB")
    (record,) = read_trace(trace).records
    numbers = record.column("steps", "step")
    lost = int(numbers.max()) - len(np.unique(numbers))
    model = load_model(trace)
    return [f"{len(model.tasks.named('item')):,}", " ".join([f"{lost:,}", *model.missing])]
