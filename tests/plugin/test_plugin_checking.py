"""`pytest --aiowhy` on test suites that know nothing of aiowhy."""

import json
import re
import textwrap
from xml.etree import ElementTree

import pytest

WORK = """
    import asyncio, time

    async def forever():
        await asyncio.sleep(1000)

    async def fail():
        raise ValueError("vanished")

    async def leak():
        task = asyncio.create_task(forever())
        await asyncio.sleep(0)
        return task

    async def lose():
        asyncio.create_task(fail())
        await asyncio.sleep(0.01)

    async def forget():
        forever()

    async def block():
        other = asyncio.create_task(asyncio.sleep(0))
        time.sleep(0.3)
        await other

    async def cross(first, second):
        async with first:
            await asyncio.sleep(0)
            async with second:
                pass

    async def hang():
        a, b = asyncio.Lock(), asyncio.Lock()
        await asyncio.gather(cross(a, b), cross(b, a))

    async def strand():
        await asyncio.Event().wait()

    async def clean():
        await asyncio.gather(asyncio.sleep(0), asyncio.sleep(0.001))
"""
RULES = {
    "leak": "abandoned-task",
    "lose": "lost-exception",
    "forget": "never-awaited",
    "block": "blocked-loop",
    "hang": "deadlock",
    "strand": "deadlock",
    "clean": None,
}
# How each framework begins a file, and what it writes before a test.
STYLES = {
    "pytest-asyncio": ("", "@pytest.mark.asyncio\nasync def test_{0}():\n    await work.{0}()\n"),
    "anyio": (
        "@pytest.fixture\ndef anyio_backend():\n    return 'asyncio'\n",
        "@pytest.mark.anyio\nasync def test_{0}():\n    await work.{0}()\n",
    ),
    "unittest": (
        "class Test(unittest.IsolatedAsyncioTestCase):\n",
        "    async def test_{0}(self):\n        await work.{0}()\n",
    ),
    "asyncio.run": ("", "def test_{0}():\n    asyncio.run(work.{0}())\n"),
}
IMPORTS = "import asyncio, time, unittest, pytest, pytest_asyncio, work\n"


class Outcome:
    def __init__(self, result, report):
        self.status, self.text = result.returncode, result.stdout + result.stderr
        self.names, self.failures, self.errors = set(), {}, {}
        for case in ElementTree.parse(report).iter("testcase") if report.exists() else ():
            name = case.get("name").removeprefix("test_")
            self.names.add(name)
            self.failures.update((name, each.text) for each in case.iter("failure"))
            self.errors.update((name, each.text) for each in case.iter("error"))
        self.summary = result.stdout.strip().rpartition("\n")[2]


@pytest.fixture
def run(project):
    project.write(WORK, "work.py")
    project.write("[pytest]\nasyncio_default_fixture_loop_scope = function\n", "pytest.ini")

    def run(source, *options):
        project.write(IMPORTS + textwrap.dedent(source), "test_it.py")
        result = project.python("-m", "pytest", "--aiowhy", "--junitxml=report.xml", "-q", *options)
        assert "INTERNALERROR" not in result.stdout
        assert "could not check" not in result.stdout
        return Outcome(result, project.folder / "report.xml")

    return run


def rules_in(failures):
    return {name: re.match(r"aiowhy: ([\w-]+) at ", text)[1] for name, text in failures.items()}


@pytest.mark.parametrize(
    ("style", "options"), [*((style, []) for style in STYLES), ("pytest-asyncio", ["-n", "2"])]
)
def test_each_fault_fails_its_own_test(run, style, options):
    head, test = STYLES[style]
    outcome = run(head + "".join(map(test.format, RULES)), *options)
    expected = {name: rule for name, rule in RULES.items() if rule}
    if style == "anyio":
        # Its runner raises what asyncio logs, and the finding then follows that traceback.
        assert "vanished" in outcome.failures.pop("lose")
        assert f"aiowhy: {expected.pop('lose')} at work.py" in outcome.text
    assert rules_in(outcome.failures) == expected, outcome.text
    assert not outcome.errors
    assert outcome.summary.startswith("6 failed, 1 passed")
    assert "task = asyncio.create_task(forever())" in outcome.failures["leak"]


def test_a_failing_test_keeps_its_traceback_and_gets_the_end_of_its_story(run):
    outcome = run("""
        @pytest.mark.asyncio
        async def test_wrong():
            for number in range(30):
                await asyncio.sleep(0)
            await asyncio.create_task(work.clean(), name="helper")
            await work.leak()
            assert 1 == 2
    """)
    assert "assert 1 == 2" in outcome.failures["wrong"]
    assert "abandoned-task" in outcome.text
    story = outcome.text.partition("the end of the story")[2]
    assert "helper, which it awaited, returned" in story
    assert "earlier steps left out" in story


def test_async_fixtures_are_part_of_their_test(run):
    outcome = run("""
        @pytest_asyncio.fixture
        async def tidy():
            task = await work.leak()
            yield
            task.cancel()
        @pytest_asyncio.fixture
        async def untidy():
            yield await work.leak()
        @pytest.mark.asyncio
        async def test_tidy(tidy): pass
        @pytest.mark.asyncio
        async def test_untidy(untidy): pass
    """)
    assert rules_in(outcome.failures) == {"untidy": "abandoned-task"}


SHARED_LOOPS = {
    "pytest-asyncio": """
        pytestmark = pytest.mark.asyncio(loop_scope="module")
        shared = pytest_asyncio.fixture(scope="module", loop_scope="module", autouse=True)
    """,
    "anyio": """
        pytestmark = pytest.mark.anyio
        shared = pytest.fixture(scope="module", autouse=True)
        @pytest.fixture(scope="module")
        def anyio_backend():
            return "asyncio"
    """,
}


@pytest.mark.parametrize(
    ("style", "options"), [("pytest-asyncio", []), ("anyio", []), ("pytest-asyncio", ["-n", "1"])]
)
def test_on_a_shared_loop_the_test_that_started_the_work_fails(run, style, options):
    outcome = run(
        SHARED_LOOPS[style].rstrip(" ")
        + """
        kept = []
        @shared
        async def service():
            kept.append(asyncio.create_task(work.forever()))
            yield
            for task in kept:
                task.cancel()
        async def fail_later(signal):
            await signal.wait()
            raise ValueError
        async def test_first(): await work.clean()
        async def test_lends(): kept.append(asyncio.create_task(work.forever()))
        async def test_leaks(): await work.leak()
        async def test_leaks_too(): await work.leak()
        async def test_loses(): await work.lose()
        async def test_arms():
            global signal
            asyncio.create_task(fail_later(signal := asyncio.Event()))
        async def test_fires():
            signal.set()
            await work.clean()
        async def test_blocks(): await work.block()
        async def test_last(): await work.clean()
        """,
        *options,
    )
    expected = {
        "leaks": "abandoned-task",
        "leaks_too": "abandoned-task",
        "loses": "lost-exception",
        "arms": "lost-exception",
        "blocks": "blocked-loop",
    }
    failed = len(outcome.failures)
    if style == "anyio":
        # Its runner raises what asyncio logs, in whichever test is running. One task runs all of its tests.
        assert "vanished" in outcome.failures.pop("loses")
        assert "ValueError" in outcome.failures.pop("fires")
        assert f"aiowhy: {expected.pop('loses')} at work.py" in outcome.text
    assert rules_in(outcome.failures) == expected, outcome.text
    assert "test_first" not in outcome.failures["blocks"]
    assert not outcome.errors
    assert outcome.summary.startswith(f"{failed} failed, {9 - failed} passed")


@pytest.mark.parametrize("style", SHARED_LOOPS)
def test_a_wider_fixtures_leak_is_an_error_of_its_teardown(run, style):
    outcome = run(
        SHARED_LOOPS[style].rstrip(" ")
        + """
        @shared
        async def service():
            yield await work.leak()
        async def test_first(): pass
        async def test_last(): pass
        """
    )
    assert (outcome.failures, rules_in(outcome.errors)) == ({}, {"last": "abandoned-task"})


def test_the_marker_exempts_a_test_or_a_rule(run):
    outcome = run("""
        @pytest.mark.aiowhy_ignore
        def test_all(): asyncio.run(work.leak())
        @pytest.mark.aiowhy_ignore("abandoned-task")
        class TestRule:
            def test_that(self): asyncio.run(work.leak())
            def test_other(self): asyncio.run(work.lose())
        @pytest.mark.aiowhy_ignore("abandoned")
        def test_misspelt(): pass
        @pytest.mark.xfail
        def test_expected():
            asyncio.run(work.leak())
            assert False
    """)
    assert rules_in(outcome.failures) == {"other": "lost-exception"}
    assert list(outcome.errors) == ["misspelt"]
    assert "unknown rule 'abandoned'" in outcome.errors["misspelt"]


def test_a_test_that_is_expected_to_fail_is_not_judged_when_it_passes(run):
    outcome = run("""
        @pytest.mark.xfail(strict=False)
        def test_it(): asyncio.run(work.leak())
    """)
    assert outcome.status == 0
    assert outcome.summary.startswith("1 xpassed")


def test_the_projects_settings_hold(run, project):
    project.write('[tool.aiowhy]\nignore = ["abandoned-task"]', "pyproject.toml")
    assert run("def test_it(): asyncio.run(work.leak())").status == 0
    project.write('[tool.aiowhy]\nignored = ["abandoned-task"]', "pyproject.toml")
    outcome = run("def test_it(): pass")
    assert outcome.status == pytest.ExitCode.USAGE_ERROR
    assert "unknown key 'ignored'" in outcome.text


def test_time_in_the_debugger_blocks_no_loop(run, project):
    project.write(
        """
        import time
        class Patient:
            def __init__(self, **options): pass
            def reset(self): pass
            def set_trace(self, frame): time.sleep(0.3)
        """,
        "patient.py",
    )
    source = """
        @pytest.mark.asyncio
        async def test_it():
            other = asyncio.create_task(work.clean())
            breakpoint()
            await other
    """
    assert run(source, "--pdbcls=patient:Patient").status == 0


def test_another_plugin_can_still_run_the_tests_its_own_way(run, project):
    project.write(
        """
        from _pytest.runner import runtestprotocol
        def pytest_runtest_protocol(item, nextitem):
            print("my way")
            runtestprotocol(item, nextitem=nextitem)
            return True
        """,
        "own_way.py",
    )
    outcome = run("def test_it(): asyncio.run(work.leak())", "-p", "own_way")
    assert "my way" in outcome.text
    assert rules_in(outcome.errors) == {"it": "abandoned-task"}


def test_without_the_flag_nothing_is_loaded_or_changed(project):
    project.write(
        """
        import asyncio, json, sys
        def test_it():
            assert asyncio.BaseEventLoop.call_soon.__code__.co_filename == asyncio.base_events.__file__
            with open("modules.json", "w") as file:
                loaded = [name for name in sys.modules if name.startswith(("aiowhy", "numpy", "rich"))]
                json.dump(loaded, file)
        """,
        "test_it.py",
    )
    assert project.python("-m", "pytest").returncode == 0
    assert sorted(json.loads((project.folder / "modules.json").read_text())) == [
        "aiowhy",
        "aiowhy.pytest_plugin",
    ]


def test_a_suite_without_asyncio_loads_no_analysis(run):
    assert (
        run("import sys\ndef test_a(): print(1)\ndef test_b(): assert 'numpy' not in sys.modules").status == 0
    )
