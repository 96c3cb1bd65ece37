"""Real sockets, threads, children and libraries: races are found, and no false deadlock or timeout."""

import textwrap

import pytest

HEAD = "import asyncio, queue, subprocess, sys, threading, time\n"

CORRECT = {
    "aiohttp": """
        from aiohttp import ClientSession, web

        async def hello(request):
            await asyncio.sleep(0.01)
            return web.Response(text="x" * 300_000)

        async def main():
            app = web.Application()
            app.router.add_get("/", hello)
            runner = web.AppRunner(app)
            await runner.setup()
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            async with ClientSession() as session, asyncio.timeout(5):
                async def get():
                    async with session.get(f"http://127.0.0.1:{runner.addresses[0][1]}/") as response:
                        assert len(await response.text()) == 300_000
                await asyncio.gather(get(), get())
            await asyncio.sleep(3600)
            await runner.cleanup()
    """,
    "aiosqlite": """
        import aiosqlite

        async def main():
            async with aiosqlite.connect(":memory:") as db, asyncio.timeout(2):
                await db.execute("create table t (n)")
                await asyncio.gather(*(db.execute("insert into t values (?)", (n,)) for n in range(3)))
                assert await db.execute_fetchall("select count(*) from t") == [(3,)]
    """,
    "anyio": """
        import anyio

        async def main():
            send, receive = anyio.create_memory_object_stream(1)
            async def produce():
                with send:
                    await send.send(await anyio.to_thread.run_sync(pow, 2, 3))
                    await anyio.sleep(600)
            async with anyio.create_task_group() as group:
                group.start_soon(produce)
                with anyio.fail_after(700), receive:
                    assert [item async for item in receive] == [8]
    """,
    "thread that waits on a task": """
        async def main():
            loop = asyncio.get_running_loop()
            def ask():
                return asyncio.run_coroutine_threadsafe(asyncio.sleep(600, 7), loop).result(timeout=700)
            assert await asyncio.wait_for(asyncio.to_thread(ask), 800) == 7
    """,
    "thread that computes": """
        async def main():
            assert await asyncio.wait_for(asyncio.to_thread(sum, range(500_000)), 20)
    """,
    "pool of interpreters": """
        import concurrent.futures as pools

        async def main():
            with getattr(pools, "InterpreterPoolExecutor", pools.ThreadPoolExecutor)(1) as pool:
                await asyncio.wait_for(asyncio.get_running_loop().run_in_executor(pool, time.sleep, 0.01), 60)
    """,
    "thread on a queue and a timer": """
        async def main():
            items = queue.Queue()
            threading.Timer(60, items.put, [1]).start()
            assert await asyncio.wait_for(asyncio.to_thread(items.get, timeout=100), 90) == 1
    """,
    "thread in a timed wait of its own": """
        async def main():
            lock = threading.Lock()
            lock.acquire()
            assert not await asyncio.wait_for(asyncio.to_thread(lock.acquire, timeout=0.02), 20)
    """,
    "subprocess": """
        async def main():
            child = await asyncio.create_subprocess_exec(sys.executable, "-Sc", "print(1)", stdout=-1)
            assert (await asyncio.wait_for(child.communicate(), 20))[0].strip() == b"1"
    """,
    "server in a child that is started before the loop": """
        SERVER = '''if 1:
            import asyncio
            async def serve(reader, writer):
                await asyncio.sleep(0.02)
                writer.write(b"hi")
                writer.close()
            async def main():
                server = await asyncio.start_server(serve, "127.0.0.1", 0)
                print(server.sockets[0].getsockname()[1], flush=True)
                await server.serve_forever()
            asyncio.run(main())
        '''
        child = subprocess.Popen([sys.executable, "-c", SERVER], stdout=subprocess.PIPE)
        port = int(child.stdout.readline())

        async def main():
            reader, writer = await asyncio.open_connection("localhost", port)
            assert await asyncio.wait_for(reader.read(), 20) == b"hi"
            writer.close()
            child.kill()
    """,
    "process pool": """
        from concurrent.futures import ProcessPoolExecutor

        async def main():
            with ProcessPoolExecutor(1) as pool:
                job = asyncio.get_running_loop().run_in_executor(pool, pow, 2, 3)
                assert await asyncio.wait_for(job, 60) == 8
    """,
    "loop in a second thread": """
        async def main():
            other = asyncio.new_event_loop()
            thread = threading.Thread(target=other.run_forever)
            thread.start()
            job = asyncio.run_coroutine_threadsafe(asyncio.sleep(100, 1), other)
            assert await asyncio.wait_for(asyncio.wrap_future(job), 200) == 1
            other.call_soon_threadsafe(other.stop)
            thread.join()
            other.close()
    """,
    "signal": """
        import os, signal

        async def main():
            arrived = asyncio.Event()
            asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, arrived.set)
            threading.Timer(5, os.kill, [os.getpid(), signal.SIGUSR1]).start()
            await arrived.wait()
    """,
    "every clock": """
        from datetime import datetime
        from time import perf_counter

        async def main():
            clocks = [time.time, time.monotonic, perf_counter, lambda: datetime.now().timestamp()]
            before = [clock() for clock in clocks]
            await asyncio.sleep(3600)
            assert all(3599 < clock() - then < 3660 for clock, then in zip(clocks, before))
    """,
    "yielding until a thread is done": """
        async def main():
            job = asyncio.ensure_future(asyncio.to_thread(time.sleep, 0.01))
            while not job.done():
                await asyncio.sleep(0)
    """,
    "yielding until a timer fires": """
        async def main():
            nap = asyncio.ensure_future(asyncio.sleep(0.05))
            while not nap.done():
                await asyncio.sleep(0)
    """,
    "watching the clock": """
        async def main():
            end = time.monotonic() + 0.01
            while time.monotonic() < end:
                pass
            await asyncio.sleep(0.01)
    """,
    "uvloop": """
        import uvloop

        async def main():
            await asyncio.gather(asyncio.sleep(3600), asyncio.to_thread(int))

        uvloop.run(main())
    """,
}
SLOW = ("server in a child that is started before the loop", "process pool", "subprocess")


def write(project, body):
    return project.write(
        f"{HEAD}{textwrap.dedent(body)}\nif __name__ == '__main__':\n    asyncio.run(main())\n"
    )


@pytest.mark.parametrize("name", CORRECT)
def test_no_false_alarm(project, name):
    runs = 6 if name in SLOW else 30
    report = project.json("explore", "--runs", runs, write(project, CORRECT[name]))
    assert (report["failure"], report["unconfirmed"], report["runs"]) == (None, None, runs)
    assert [note for note in report["notes"] if "--sleep-as-io" not in note and "uvloop" not in note] == []


@pytest.mark.parametrize("name", CORRECT)
def test_fast_forward(project, name):
    result = project.aiowhy("run", "-q", "--fast-forward", "--timeout", 50, write(project, CORRECT[name]))
    assert (result.returncode, result.stderr) == (0, "")


RACES = {
    "aiosqlite": """
        import aiosqlite

        async def add(db, after):
            await asyncio.sleep(after)
            [(seen,)] = await db.execute_fetchall("select n from t")
            await db.execute("update t set n = ?", (seen + 1,))

        async def main():
            async with aiosqlite.connect(":memory:") as db:
                await db.execute("create table t as select 0 as n")
                await asyncio.gather(add(db, 0), add(db, 0.1))
                assert await db.execute_fetchall("select n from t") == [(2,)]
    """,
    "aiohttp": """
        from aiohttp import ClientSession, web

        async def main():
            seen = []
            async def note(request):
                seen.append(request.path)
                return web.Response()
            runner = web.ServerRunner(web.Server(note))
            await runner.setup()
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            async with ClientSession(f"http://127.0.0.1:{runner.addresses[0][1]}") as session:
                async def post(path, after):
                    await asyncio.sleep(after)
                    await session.post(path)
                await asyncio.gather(post("/open", 0), post("/close", 0.15))
            await runner.cleanup()
            assert seen == ["/open", "/close"]
    """,
}


@pytest.mark.parametrize("name", RACES)
def test_a_race_through_a_library_is_found(project, name):
    program = write(project, RACES[name])
    failure = project.json("explore", program)["failure"]
    assert failure["confirmed"]
    assert len(failure["delays"]) == 1
    assert "reproduced: AssertionError" in project.aiowhy("replay", "-q", failure["token"], program).stderr
