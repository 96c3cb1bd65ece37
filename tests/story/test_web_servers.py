"""Real servers on 127.0.0.1, read as their authors would."""

import signal
import sys

import httpx
import pytest

import aiowhy
from support import free_port, is_listening, wait_until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="stops the server with SIGINT")

FASTAPI = """
import asyncio
from fastapi import Depends, FastAPI
api = FastAPI()
async def price():
    await asyncio.sleep(0.001)
async def session():
    await asyncio.sleep(0)
@api.get("/basket")
async def basket(_=Depends(session)):
    await asyncio.gather(price(), price())
    print("basket priced")
@api.get("/health")
async def health():
    return "ok"
@api.get("/report")
def report():
    return "ok"
"""
AIOHTTP = """
import asyncio, sys
from aiohttp import web
async def price():
    await asyncio.sleep(0.001)
async def basket(request):
    await asyncio.gather(price(), price())
    print("basket priced")
    return web.Response()
async def health(request):
    return web.Response()
@web.middleware
async def timing(request, handler):
    await asyncio.sleep(0)
    return await handler(request)
class Shop:
    async def report(self, request):
        return web.Response()
app = web.Application(middlewares=[timing])
app.add_routes([web.get("/basket", basket), web.get("/health", health), web.get("/report", Shop().report)])
web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), loop=__import__(sys.argv[2]).new_event_loop())
"""
ROUNDS = 20


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
@pytest.mark.parametrize("framework", ["fastapi", "aiohttp"])
def test_requests_are_named_after_handlers(project, framework, loop):
    port = free_port()
    project.write(FASTAPI if framework == "fastapi" else AIOHTTP)
    uvicorn = ["-m", "uvicorn", "app:api", "--port", port, "--loop", loop, "--log-level", "error"]
    with project.start(
        "run", "-o", "trace", *(uvicorn if framework == "fastapi" else ["app.py", port, loop])
    ) as server:
        try:
            wait_until(lambda: is_listening(port))
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client:
                for path in ["/basket", "/health", "/report"] * ROUNDS:
                    client.get(path).raise_for_status()
        finally:
            server.send_signal(signal.SIGINT)
        _, report = server.communicate()

    counts = {words[0]: words[1] for words in map(str.split, report.splitlines()) if len(words) > 1}
    synchronous = "report" if framework == "fastapi" else "Shop.report"
    assert [counts[name] for name in ("basket", "health", synchronous, "price")] == ["20", "20", "20", "40"]
    assert "run_asgi" not in report

    recording = aiowhy.load(project.folder / "trace")
    labels = {task["id"]: task["label"] for task in recording.tasks}
    priced = [labels[step["task"]] for step in recording.steps if "basket priced" in step["output"]]
    assert priced == [f"basket #{number + 1}" for number in range(ROUNDS)]
    assert "unknown" not in {step["cause"]["kind"] for step in recording.steps}
    assert "the last that it gathered" in " ".join(recording.why("basket priced").split())
    requests = [task for task in recording.tasks if task["label"].startswith("health")]
    assert {task["created"]["line"] for task in requests} == {None}


def test_a_request_behind_middleware_is_named_once(tell):
    told = tell("""
        import fastapi, httpx
        api = fastapi.FastAPI()
        @api.middleware("http")
        async def inner(request, call_next):
            return await call_next(request)
        @api.middleware("http")
        async def outer(request, call_next):
            return await call_next(request)
        async def session():
            await asyncio.sleep(0)
        @api.get("/")
        async def basket(_=fastapi.Depends(session)):
            print("in the handler")
        async def main():
            import socket, uvicorn
            listener = socket.create_server(("127.0.0.1", 0))
            server = uvicorn.Server(uvicorn.Config(api, log_level="error"))
            serving = asyncio.create_task(server.serve([listener]))
            async with httpx.AsyncClient(trust_env=False) as client:
                await client.get(f"http://127.0.0.1:{listener.getsockname()[1]}/")
            server.should_exit = True
            await serving
        asyncio.run(main())
    """)
    outer, inner, basket = map(told.task, ("outer", "inner", "basket"))
    assert (inner["parent"], basket["parent"]) == (outer["id"], inner["id"])
    assert told.printing("in the handler")["task"] == basket["id"]
