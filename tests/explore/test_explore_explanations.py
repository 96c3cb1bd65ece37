"""The words in which a failing timing is told."""

import textwrap

import pytest

PROGRAMS = {
    "a job that is a task by itself": (
        """
        job = asyncio.create_task(asyncio.to_thread(time.sleep, 0.01))
        await asyncio.sleep(0.2)
        job.result()
        """,
        ["the thread job at line 3", "`main` then runs while `to_thread` still waits for a thread"],
    ),
    "a deadlock inside a task group": (
        """
        async def visit(first, second, after):
            await asyncio.sleep(after)
            async with first:
                await asyncio.to_thread(time.sleep, 0.01)
                async with second: pass
        one, two = asyncio.Lock(), asyncio.Lock()
        async with asyncio.TaskGroup() as group:
            group.create_task(visit(one, two, 0))
            group.create_task(visit(two, one, 0.2))
        """,
        ["deadlock at app.py:7: visit #1 and visit #2", "the thread job at line 6"],
    ),
    "a thread that outlives its loop": (
        """
        def feed(loop):
            time.sleep(0.01)
            loop.call_soon_threadsafe(print)
        threading.Thread(target=feed, args=[asyncio.get_running_loop()]).start()
        await asyncio.sleep(0.2)
        """,
        ["a thread raised RuntimeError: Event loop is closed (app.py:5)"],
    ),
    "a path that only a timeout leads to": (
        """
        try:
            async with asyncio.timeout(0.1):
                await asyncio.to_thread(time.sleep, 0.01)
        except TimeoutError:
            async with asyncio.timeout(0.1):
                await asyncio.to_thread(time.sleep, 0.01)
        """,
        ["TimeoutError (app.py:7)", "the 100 ms timeout at line 4 then cancels `main` at line 5"],
    ),
    "a timeout in a wait that the passing run never has": (
        """
        job = asyncio.get_running_loop().run_in_executor(None, time.sleep, 0.01)
        await asyncio.sleep(0.1)
        try:
            async with asyncio.timeout(0.1):
                await job
        except TimeoutError: pass
        await asyncio.sleep(0.01)
        assert not job.cancelled()
        """,
        ["the 100 ms timeout at line 6 then cancels `main` at line 7"],
    ),
}


def write(project, body):
    main = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    return project.write(f"import asyncio, threading, time\nasync def main():\n{main}\nasyncio.run(main())\n")


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_users_lines_are_named(project, name):
    body, phrases = PROGRAMS[name]
    program = write(project, body)
    failure = project.json("explore", program)["failure"]
    assert [phrase for phrase in phrases if phrase not in failure["message"]] == [], failure["message"]
    assert "reproduced" in project.aiowhy("replay", "-q", failure["token"], program).stderr


def test_a_child_is_named_by_the_line_that_started_it(project):
    body = """
        child = await asyncio.create_subprocess_exec("true")
        await asyncio.wait_for(child.wait(), 2)
    """
    failure = project.json("explore", "--max-delay", 3, write(project, body))["failure"]
    assert "the child process at line 3 ends" in failure["message"]


@pytest.mark.parametrize(
    "thread",
    [
        "target=lambda: 1 / 0",
        "target=lambda: time.sleep(0.01) or loop.call_soon_threadsafe(int), daemon=True",
    ],
    ids=["always", "a daemon after the loop"],
)
def test_other_exceptions_in_threads_are_no_failure(project, thread):
    body = f"""
        loop = asyncio.get_running_loop()
        threading.Thread({thread}).start()
        threading.Timer(1, int).start()
        await asyncio.sleep(0.2)
    """
    report = project.json("explore", "--runs", 30, write(project, body))
    assert (report["failure"], report["unconfirmed"]) == (None, None)


@pytest.mark.parametrize(
    ("message", "told"),
    [
        ("no such job:\\n  tea", "no such job: ↵ tea"),
        ("assert 0\\n + where", "assert 0"),
        ("no tea\\nassert 0\\n + where", "no tea"),
    ],
)
def test_a_message_of_several_lines(project, message, told):
    failure = project.json("explore", write(project, f"raise AssertionError('{message}')"))["failure"]
    assert failure["message"].startswith(f"AssertionError: {told} (app.py:3)")


def test_a_step_that_begins_in_a_librarys_wrapper(project):
    pytest.importorskip("uvloop")
    program = project.write("""
        import asyncio, time, uvloop
        async def main():
            took = time.monotonic() - began
            await asyncio.sleep(0.01)
            assert took < 0.4
        began = time.monotonic()
        uvloop.run(main())
    """)
    assert (
        "the step of `main` from line 2"
        in project.json("explore", "--jobs", 1, program)["failure"]["message"]
    )
