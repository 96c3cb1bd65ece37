"""Workers, children and threads all go into one trace."""

import subprocess
import sys
import urllib.request
from collections import Counter

import pytest

from aiowhy.model import load_model
from support import free_port, is_listening, wait_until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="forks")

JOB = """
    import multiprocessing, os, subprocess, sys, threading
    from concurrent.futures import ProcessPoolExecutor

    async def work(name):
        import asyncio
        await asyncio.sleep(0)
        print(f"{name} in {os.getpid()}\\n", end="", flush=True)

    def job(name):
        import asyncio
        asyncio.run(work(name))

    if __name__ == "__main__":
"""
WAYS = {
    "process": """
        children = [context.Process(target=job, args=(name,)) for name in "abcd"]
        [child.start() for child in children]
        [child.join() for child in children]
    """,
    "pool": """
        with context.Pool(2) as pool:
            pool.map(job, "abcd", 1)
    """,
    "executor": """
        job("parent")
        with ProcessPoolExecutor(2, context) as pool:
            list(pool.map(job, "abcd"))
    """,
}


def assert_all_recorded(project, result):
    """Every printed line is in a step of the process that printed it."""
    assert (result.returncode, result.stderr) == (0, "")
    shown = project.json("show")
    assert shown["missing"] == []
    printed = [
        (line, shown["loops"][step["loop"]]["pid"]) for step in shown["steps"] for line in step["output"]
    ]
    assert sorted(printed) == sorted((line, int(line.split()[-1])) for line in result.stdout.splitlines())
    assert printed
    return shown


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_multiprocessing(project, method, way):
    result = project.record(f"{JOB}        context = multiprocessing.get_context({method!r}){WAYS[way]}")
    shown = assert_all_recorded(project, result)
    assert [task["end"] for task in shown["tasks"]] == ["returned"] * len(result.stdout.splitlines())


def test_subprocesses_at_once(project):
    result = project.record(f"""{JOB}
        command = [sys.executable, "-c", "import app; app.job('child')"]
        children = [subprocess.Popen(command) for _ in range(6)]
        job("parent")
        [child.wait() for child in children]
    """)
    shown = assert_all_recorded(project, result)
    assert len(shown["processes"]) == 7
    story = project.aiowhy("show").stdout
    assert all(f"pid {process['pid']}" in story for process in shown["processes"])


def test_a_fork_from_inside_a_running_loop(project):
    result = project.record(f"""{JOB}
        import asyncio
        async def main():
            await work("before")
            with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
                await asyncio.get_running_loop().run_in_executor(pool, job, "child")
            await work("after")
        asyncio.run(main())
    """)
    shown = assert_all_recorded(project, result)
    assert [task["coroutine"] for task in shown["tasks"]] == ["main", "work"]


def test_forks_beside_a_busy_loop_in_another_thread(project):
    result = project.record(f"""{JOB}
        import asyncio, warnings
        warnings.simplefilter("ignore")
        done = threading.Event()
        async def spin():
            while not done.is_set():
                await asyncio.sleep(0.0001)
        threading.Thread(target=asyncio.run, args=(spin(),)).start()
        for _ in range(10):
            if not os.fork():
                job("child")
                sys.exit()
            os.wait()
        done.set()
    """)
    assert len(assert_all_recorded(project, result)["processes"]) == 11


def test_a_daemon_that_closes_every_descriptor(project):
    result = project.record(f"""{JOB}
        # Often, so that some of the closing meets a write.
        for turn in range(40):
            job(f"turn-{{turn}}")
            os.closerange(3, 1000)
            files = [open(f"file{{number}}", "a") for number in range(250)]
            job(f"again-{{turn}}")
            [file.close() for file in files]
    """)
    assert_all_recorded(project, result)
    assert {path.stat().st_size for path in project.folder.glob("file*")} == {0}


def test_a_program_that_replaces_itself(project):
    result = project.record(f"""{JOB}
        job("old")
        os.execv(sys.executable, [sys.executable, "-c", "import app; app.job('new')"])
    """)
    assert_all_recorded(project, result)


def test_threads_are_told_apart(project):
    result = project.record(f"""{JOB}
        threads = [threading.Thread(target=job, args=(name,), name=name) for name in ("left", "right")]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
    """)
    shown = assert_all_recorded(project, result)
    for step in shown["steps"]:
        assert all(line.startswith(shown["loops"][step["loop"]]["thread"]) for line in step["output"])


SERVERS = {
    "uvicorn": "uvicorn app:api --workers 2 --port {port}",
    "uvicorn-asyncio": "uvicorn app:api --workers 2 --port {port} --loop asyncio",
    "gunicorn": "gunicorn app:api -w 2 -k uvicorn.workers.UvicornWorker -b 127.0.0.1:{port}",
    "preload": "gunicorn app:api -w 2 -k uvicorn.workers.UvicornWorker -b 127.0.0.1:{port} --preload",
}


@pytest.mark.parametrize("server", SERVERS)
def test_server_workers(project, server):
    project.write("""
        import asyncio, contextlib, os, pathlib
        from fastapi import FastAPI

        @contextlib.asynccontextmanager
        async def lifespan(_):
            pathlib.Path(f"worker-{os.getpid()}").touch()
            yield

        api = FastAPI(lifespan=lifespan)

        @api.get("/")
        async def whoami():
            await asyncio.sleep(0)
            return os.getpid()
    """)
    port = free_port()
    # gunicorn keeps a control socket in the home folder.
    project.environment["HOME"] = project.environment["XDG_RUNTIME_DIR"] = str(project.folder)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    words = SERVERS[server].format(port=port).split()
    with project.start("run", "-q", "-o", "t", *words, stdout=subprocess.DEVNULL) as run:
        try:
            wait_until(lambda: len(list(project.folder.glob("worker-*"))) == 2 and is_listening(port))
            served = Counter(int(direct.open(f"http://127.0.0.1:{port}/").read()) for _ in range(40))
        finally:
            run.terminate()
            run.communicate()
    model = load_model(project.folder / "t")
    assert model.missing == []
    workers = {int(path.name.split("-")[1]) for path in project.folder.glob("worker-*")}
    assert workers <= {process.pid for process in model.processes}
    loops = model.tasks.loop[model.tasks.named("whoami")]
    assert Counter(model.processes[model.loops[loop].process].pid for loop in loops) == served
