"""`aiowhy compare` and `aiowhy run --tasks`."""

import pytest

from support import CASES, EXAMPLES, VERSION, case_facts, cases, needs_eager

FRAME = """
    import asyncio, logging, os, random, sys, time
    done = []

    async def child():
        done.append(1)

    async def main():
        task = asyncio.create_task(child())
        {}
        await task

    {}
"""
ORDER_OF_TASKS = "print([await t for t in {asyncio.create_task(asyncio.sleep(0, n)) for n in 'ab'}])"
ORDER_OF_OBJECTS = "made = [object() for _ in range(9)]; print([made.index(each) for each in set(made)])"


def program(project, line, start="asyncio.run(main())"):
    return project.write(FRAME.format(line, start))


def starts(project, *words):
    assert project.aiowhy("run", "-q", *words).returncode == 0
    return [
        task["start"] for task in project.json("show")["tasks"] if task["coroutine"] in ("child", "prepare")
    ]


@needs_eager
@pytest.mark.parametrize("case", cases("eager-sensitive"), ids=lambda case: case.name)
def test_a_case_is_told_from_its_twin(project, case):
    found = project.json("compare", case / "bug.py")
    assert found["verdict"] in ("fails-eager", "output-differs")
    assert found["line"] in case_facts(case)["lines"]
    assert project.json("compare", case / "fixed.py")["verdict"] == "same"


@needs_eager
def test_the_difference_is_explained(project):
    result = project.aiowhy("compare", "--html", "pair.html", CASES / "exam_marking" / "bug.py")
    assert result.returncode == 1
    assert "`mark #1` ran inside `create_task` at line 16, before line 17 stored it" in result.stdout
    assert "it started eagerly" in result.stdout
    assert "4 to 8 times" in result.stderr
    assert "before line 17 stored it" in (project.folder / "pair.html").read_text("utf-8")


@needs_eager
@pytest.mark.parametrize(
    ("line", "verdict"),
    [
        ("assert done", "fails-lazy"),
        ("sys.exit(3)", "fails-both"),
        ("done and await asyncio.Event().wait()", "fails-eager"),
        ("done and child()", "fails-eager"),
        ("print(time.time(), done)", "output-differs"),
        ("print(time.time()); print(len(done))", "output-differs"),
        ("print(time.time(), 'count', len(done))", "output-differs"),
        ("print(os.urandom(4).hex() + 'z', 'done' if done else 'pending')", "output-differs"),
        ("print(time.time()); print(int(os.environ['PYTHONHASHSEED']) < 4 and len(done))", "unstable"),
        ("print(open('count', 'ab').tell() % 2); open('count', 'a').write('x')", "unstable"),
        ("logging.warning(done)", "output-differs"),
        ("os.write(1, b'\\xff%d' % len(done))", "output-differs"),
        ("print(set('abcdefgh'))", "unstable"),
        ("print(random.random(), time.time())", "unstable"),
        (ORDER_OF_TASKS, "unstable"),
        (ORDER_OF_OBJECTS, "unstable"),
        ("assert random.random() < 0.5", "unstable"),
    ],
)
def test_verdicts(project, line, verdict):
    assert project.json("compare", program(project, line))["verdict"] == verdict


@needs_eager
def test_the_frames_of_a_printed_traceback_are_no_difference(project):
    source = project.write("""
        import asyncio, traceback

        async def child():
            traceback.print_stack()

        async def main():
            await asyncio.create_task(child())

        asyncio.run(main())
    """)
    assert project.json("compare", source)["verdict"] == "same"


@needs_eager
def test_it_says_when_no_task_was_eager(project):
    source = project.write("""
        import anyio

        async def main():
            async with anyio.create_task_group() as group:
                group.start_soon(anyio.sleep, 0)

        anyio.run(main)
    """)
    result = project.aiowhy("compare", source)
    assert result.returncode == 0
    assert "No task started eagerly" in result.stdout


@needs_eager
def test_on_uvloop(project):
    pytest.importorskip("uvloop")
    source = program(project, "assert not done", "import uvloop; uvloop.run(main())")
    found = project.json("compare", source)
    assert (found["verdict"], found["eager_tasks"]) == ("fails-eager", 1)


@needs_eager
def test_tasks_overrides_the_programs_own_factory(project):
    assert starts(project, "--tasks", "lazy", EXAMPLES / "eager_start.py") == ["lazy", "lazy"]
    assert starts(project, "--tasks", "eager", EXAMPLES / "await_order.py") == ["eager", "eager"]


@needs_eager
def test_tasks_works_through_a_custom_factory(project):
    source = project.write("""
        import asyncio

        class Mine(asyncio.Task):
            pass

        async def child():
            pass

        async def main():
            asyncio.get_running_loop().set_task_factory(lambda loop, coro, **kw: Mine(coro, loop=loop, **kw))
            task = asyncio.create_task(child(), name="kid")
            assert (type(task), task.get_name(), task.done()) == (Mine, "kid", True)

        asyncio.run(main())
    """)
    assert starts(project, "--tasks", "eager", source) == ["eager"]


@pytest.mark.skipif(VERSION >= (3, 12), reason="about Python 3.11")
@pytest.mark.parametrize(("command", "status"), [(["compare"], 2), (["run", "--tasks", "eager"], 0)])
def test_eager_tasks_need_python_3_12(project, command, status):
    result = project.aiowhy(*command, program(project, "print('ran')"))
    assert result.returncode == status
    assert "need Python 3.12" in result.stderr


AFTER_A_BYSTANDER = """
    import asyncio
    settings = {{"level": 1}}

    async def warm_up(): pass
    async def log(): await asyncio.sleep(0)
    async def tidy(): pass

    async def report(event):
        {}

    async def main():
        await asyncio.gather(warm_up(), log(), tidy())
        event = asyncio.Event()
        task = asyncio.create_task(report(event))
        {}

    asyncio.run(main())
"""


@needs_eager
@pytest.mark.parametrize(
    ("child", "parent", "later"),
    [
        (
            "level = settings['level']; await asyncio.sleep(0); print(level)",
            "other = 3; settings['level'] = 2; await task",
            "settings['level'] = 2",
        ),
        ("event.set(); event.clear()", "await event.wait()", "await event.wait()"),
    ],
)
def test_the_task_that_matters_is_blamed(project, child, parent, later):
    reason = project.json("compare", project.write(AFTER_A_BYSTANDER.format(child, parent)))["reason"]
    assert "`report` ran" in reason
    assert reason.endswith(f"at line 14, before line 15 ran: {later}")


@needs_eager
def test_the_repr_of_a_finished_task_is_no_difference(project):
    assert project.json("compare", program(project, "await task; print(task)"))["verdict"] == "same"


@needs_eager
def test_long_lines_are_quoted_where_they_differ(project):
    message = project.json("compare", program(project, "print('x' * 300, done)"))["message"]
    assert 'x []" where' in message
    assert 'x [1]".' in message


@needs_eager
def test_work_that_both_kinds_lose_is_mentioned(project):
    result = project.aiowhy("compare", program(project, "child()"))
    assert result.returncode == 0
    assert "both kinds of start have it: never-awaited" in result.stdout


@needs_eager
def test_one_line_that_fails_with_two_messages_is_explained(project):
    found = project.json("compare", program(project, "raise ValueError(len(done))"))
    assert found["verdict"] == "fails-both"
    assert "`child` ran" in found["reason"]


@needs_eager
def test_a_hang_on_uvloop_has_a_line(project):
    pytest.importorskip("uvloop")
    # The time limit is an alarm, which this brings forward.
    line = "asyncio.get_running_loop().call_soon(signal.setitimer, 0, 0.2); await asyncio.Event().wait()"
    source = program(project, line, "import signal, uvloop; uvloop.run(main())")
    assert "stopped at app.py:9" in project.json("compare", source)["message"]
