"""`pytest --aiowhy-explore` and its marker."""

import re

import pytest

TESTS = """
    import asyncio, sys, time, unittest
    import pytest

    log = []

    @pytest.fixture(scope="module")
    def shop():
        log.append("open")
        yield
        with open("closed", "a") as file:
            file.write(",".join(log))

    @pytest.fixture
    def card(shop):
        return {"stamps": 0}

    async def buy(card, after):
        await asyncio.sleep(after)
        seen = card["stamps"]
        await asyncio.to_thread(time.sleep, 0.01)
        card["stamps"] = seen + 1

    async def race(card):
        await asyncio.gather(buy(card, 0), buy(card, 0.2))
        assert card["stamps"] == 2

    @pytest.fixture
    def anyio_backend():
        return "asyncio"

    @pytest.mark.asyncio
    async def test_race_asyncio(card):
        await race(card)

    @pytest.mark.anyio
    async def test_race_anyio(card):
        await race(card)

    def test_race_plain(card):
        asyncio.run(race(card))

    class TestUnit(unittest.IsolatedAsyncioTestCase):
        async def test_race_unittest(self):
            await race({"stamps": 0})

    class TestClass:
        @pytest.mark.asyncio
        async def test_fine(self, card):
            assert not hasattr(self, "used")
            self.used = True
            await buy(card, 3600)
            assert card["stamps"] == 1

    @pytest.mark.aiowhy_ignore("explore")
    def test_exempt(card):
        asyncio.run(race(card))

    def test_without_a_loop():
        log.append("once")

    @pytest.mark.asyncio
    async def test_skipped():
        pytest.skip()

    @pytest.mark.xfail
    @pytest.mark.asyncio
    async def test_expected_to_fail():
        assert False
"""


def run_pytest(project, source, *options):
    project.write(source, "test_it.py")
    return project.python("-m", "pytest", "-q", "-p", "no:cacheprovider", *options)


@pytest.mark.parametrize("options", [[], ["-n", "1"], ["--aiowhy"]], ids=["alone", "xdist", "checking"])
def test_races_fail_and_the_rest_is_as_usual(project, options):
    result = run_pytest(project, TESTS, "--aiowhy-explore=30", *options)
    assert "4 failed, 3 passed, 1 skipped, 1 xfailed" in result.stdout
    assert all("test_race" in name for name in re.findall(r"^FAILED (\S+)", result.stdout, re.MULTILINE))
    assert result.stdout.count("It fails if the thread job at line 20 takes") == 4
    assert "1 test passed every timing tried, in 30 runs" in result.stdout
    assert (project.folder / "closed").read_text() == "open,once"


def test_a_token_replays_the_failure(project):
    found = run_pytest(project, TESTS, "--aiowhy-explore=30", "-k", "race_asyncio")
    words = re.search(r"Replay it: pytest (.*)", found.stdout)[1].split()
    assert "assert 1 == 2" in run_pytest(project, TESTS, *words).stdout
    repaired = run_pytest(project, TESTS.replace("== 2", "> 0"), *words)
    assert repaired.returncode == 0
    assert "diverged" in repaired.stdout


def test_the_marker_needs_no_option(project):
    marked = TESTS.replace(
        "def test_race_plain", "@pytest.mark.aiowhy_explore(runs=30)\n    def test_race_plain"
    )
    result = run_pytest(project, marked, "-k", "race", "--strict-markers")
    assert "1 failed, 3 passed" in result.stdout


ODD_TESTS = """
    import asyncio, sys
    import pytest

    pytestmark = pytest.mark.asyncio
    calls = []

    async def test_hangs():
        await asyncio.Event().wait()

    async def test_always_fails():
        assert await asyncio.sleep(0.01, 1) == 2

    async def test_calls_out():
        sys.audit("socket.connect", None, ("shop.invalid", 443))

    @pytest.mark.aiowhy_explore(walks=3)
    async def test_badly_marked():
        pass

    async def test_passes_once():
        calls.append(await asyncio.sleep(0.01))
        assert len(calls) == 1

    @pytest.mark.asyncio(loop_scope="module")
    @pytest.mark.parametrize("number", [1, 2])
    async def test_shares_a_loop(number):
        await asyncio.wait_for(asyncio.to_thread(int), 100)
        await asyncio.sleep(1000)
        calls.append(asyncio.get_running_loop().call_later(5, int))

    @pytest.mark.aiowhy_ignore
    @pytest.mark.asyncio(loop_scope="module")
    async def test_its_timers_are_back_on_the_real_clock():
        assert calls[-1].when() - asyncio.get_running_loop().time() < 6
"""


def test_odd_tests(project):
    result = run_pytest(project, ODD_TESTS, "--aiowhy-explore=10")
    assert "4 failed, 4 passed" in result.stdout
    for text in (
        "deadlock",
        "assert 1 == 2",
        "--aiowhy-allow-network",
        "takes runs",
        "leave something behind",
    ):
        assert text in result.stdout


def test_a_bad_option(project):
    result = run_pytest(project, TESTS, "--aiowhy-explore=-1")
    assert result.returncode == pytest.ExitCode.USAGE_ERROR
    assert "runs must be" in result.stderr


WIDER_FIXTURE = """
    import asyncio, socket, time
    import pytest, pytest_asyncio

    @pytest_asyncio.fixture(scope="module", loop_scope="module")
    async def shop():
        async def serve():
            while order := await orders.get():
                await asyncio.to_thread(time.sleep, 0.01)
                order.set()
        orders = asyncio.Queue()
        server = asyncio.create_task(serve())
        near, far = socket.socketpair()
        reader, writer = await asyncio.open_connection(sock=near)
        yield orders, reader, far
        orders.put_nowait(None)
        await server
        writer.close(), far.close()

    async def is_in_time(awaitable):
        task = asyncio.ensure_future(awaitable)
        done, _ = await asyncio.wait([task], timeout=0.4)
        await task
        return done

    @pytest.mark.asyncio(loop_scope="module")
    async def test_task(shop):
        shop[0].put_nowait(order := asyncio.Event())
        assert await is_in_time(order.wait())

    @pytest.mark.asyncio(loop_scope="module")
    async def test_socket(shop):
        shop[2].send(b"x")
        assert await is_in_time(shop[1].read(1))
"""


def test_the_tasks_and_sockets_of_a_wider_fixture_are_delayed(project):
    result = run_pytest(project, WIDER_FIXTURE, "--aiowhy-explore=30")
    assert "fails if the thread job" in result.stdout
    assert "fails if data" in result.stdout
