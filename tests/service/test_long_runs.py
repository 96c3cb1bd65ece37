"""The flight recorder, flat memory, and traces that are still growing."""

import subprocess
import sys
import time

import numpy as np
import pytest

from aiowhy.model import Model, load_model
from aiowhy.model.kinds import End
from aiowhy.trace.reader import read_trace
from aiowhy.trace.tail import Tail
from support import wait_until

CHURN = """
    import asyncio, sys

    async def janitor(lock):
        async with lock:
            await asyncio.sleep(1000)

    async def latecomer(lock):
        await lock.acquire()

    async def brief():
        await asyncio.sleep(0)

    async def main():
        lock = asyncio.Lock()
        tasks = [asyncio.create_task(janitor(lock), name="old hand"), asyncio.create_task(latecomer(lock))]
        while rounds := int(await asyncio.to_thread(input)):
            for _ in range(rounds):
                await asyncio.gather(*(brief() for _ in range(100)))
            print("churned", rounds, flush=True)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)

    if __name__ == "__main__":
        asyncio.run(main())
"""


def assert_old_hand_is_known(model):
    (task,) = model.tasks.named("old hand")
    assert model.sites[model.tasks.coroutine[task]].function == "janitor"
    assert model.tasks.name(model.tasks.parent[task]) == "main"
    assert "create_task(janitor" in model.sites.code(model.tasks.site[task])
    assert model.sites.code(model.steps.site[model.tasks.first_step[task]]) == "await asyncio.sleep(1000)"


@pytest.mark.parametrize("keep", [50_000, 400_000])
def test_the_oldest_goes_and_long_lived_tasks_keep_their_names(project, keep):
    project.write(CHURN)
    with project.start("run", "-q", "-o", "t", "--keep", keep, "app.py", stdin=subprocess.PIPE) as run:
        print(600, file=run.stdin, flush=True)
        run.stdout.readline()
        # On a busy machine one flush can fill so small a ring. It must not also hold the old hand's end.
        wait_until(lambda: load_model(project.folder / "t").output.lines)
        run.communicate("0\n")
    assert keep / 2 < (project.folder / "t").stat().st_size <= keep
    model = load_model(project.folder / "t")
    (missing,) = model.missing
    assert missing.startswith("The oldest part of the run was dropped")
    (record,) = read_trace(project.folder / "t").records
    dropped = record.column("steps", "step").max() - record.rows("steps")
    assert f"At least {dropped:,} steps" in missing
    assert_old_hand_is_known(model)
    assert [line.text for line in model.output.lines] == ["churned 600"]
    assert len(model.tasks.named("brief")) > 0.8 * len(model.tasks) > 100
    assert project.json("check")["findings"] == []


@pytest.mark.parametrize("keep", ["50KB", "70KB", "100KB"])
def test_one_flush_that_is_larger_than_the_ring(project, keep):
    source = """
        import asyncio
        from aiowhy_probe import ticker
        async def brief():
            await asyncio.sleep(0)
        async def main():
            ticker.stop()
            for _ in range(300):
                await asyncio.gather(*(brief() for _ in range(100)))
        asyncio.run(main())
    """
    project.record(source, "-o", "t", "--keep", keep)
    model = load_model(project.folder / "t")
    assert len(model.tasks.named("brief")) > 0.8 * len(model.tasks) > 500
    assert (model.tasks.end == End.RETURNED).all()


def test_an_idle_process_is_not_pushed_out_by_a_busy_one(project):
    project.write(CHURN)
    project.write(
        """
        import subprocess, sys
        idle = subprocess.Popen([sys.executable, "app.py"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        idle.stdin.write(b"1\\n"), idle.stdin.flush(), idle.stdout.readline()
        subprocess.run([sys.executable, "app.py"], input=b"300\\n0\\n")
        print(idle.pid, flush=True)
        input()
        idle.communicate(b"0\\n")
        """,
        "both.py",
    )
    with project.start("run", "-q", "-o", "t", "--keep", "100KB", "both.py", stdin=subprocess.PIPE) as run:
        run.stdout.readline()
        idle = int(run.stdout.readline())

        def has_written_anew():
            """An older keyframe of its may still be there, as the next thing to be written over."""
            model = load_model(project.folder / "t")
            middle = np.median(model.steps.start[~model.steps.carried])
            return any(each.pid == idle and each.last_time > middle for each in model.processes)

        wait_until(has_written_anew)
        run.communicate("\n")
    model = load_model(project.folder / "t")
    loops = model.tasks.loop[model.tasks.named("old hand")]
    assert idle in [model.processes[model.loops[loop].process].pid for loop in loops]


def test_keyframes_add_nothing_to_a_whole_record(project):
    project.write(CHURN)
    project.aiowhy("run", "-q", "-o", "t", "--keep", "4MB", "app.py", input="700\n0\n")
    model = load_model(project.folder / "t")
    assert model.complete
    assert not model.steps.carried.any()
    assert np.isin(model.steps.task, model.tasks.named("brief")).sum() == 2 * 70_000
    assert (project.folder / "t").stat().st_size <= 16 * len(model.steps)


@pytest.mark.parametrize("keep", ["1GB", "200KB"])
def test_the_tail_follows_a_growing_trace(project, keep):
    project.write(CHURN)
    with project.start("run", "-q", "-o", "t", "--keep", keep, "app.py", stdin=subprocess.PIPE) as run:
        wait_until((project.folder / "t").exists)
        tail = Tail(project.folder / "t", seconds=0.5)

        def read_until(text):
            model = Model(tail.read())
            return model if text in [line.text for line in model.output.lines] else None

        for rounds in (1, 2, 900, 3):
            print(rounds, file=run.stdin, flush=True)
            assert run.stdout.readline() == f"churned {rounds}\n"
            if rounds == 900:
                time.sleep(1)
            else:
                model = wait_until(lambda: read_until(f"churned {rounds}"))  # noqa: B023
                assert model.trace.skipped == (rounds == 3)
                assert not model.trace.records[0].lost_between
                assert_old_hand_is_known(model)
        assert not model.trace.exit
        run.communicate("0\n")
    assert tail.grew()
    assert tail.read().exit["status"] == 0
    assert not tail.grew()
    assert tail.read().records[0].rows("steps") < read_trace(project.folder / "t").records[0].rows("steps")


def test_the_tail_notices_a_new_run_at_the_same_path(project):
    tail = Tail(project.folder / "t")
    project.write(CHURN)
    for rounds in (1, 20):
        project.aiowhy("run", "-q", "-o", "t", "app.py", input=f"{rounds}\n0\n")
        assert [line.text for line in Model(tail.read()).output.lines] == [f"churned {rounds}"]


def test_commands_read_a_trace_that_is_growing(project):
    project.write("""
        import asyncio
        async def main():
            while True:
                print("tick")
                await asyncio.sleep(0.01)
        asyncio.run(main())
    """)
    with project.start("run", "-q", "-o", "t", "app.py", stdout=subprocess.DEVNULL) as run:
        try:
            wait_until(
                lambda: (project.folder / "t").exists() and load_model(project.folder / "t").output.lines
            )
            (missing,) = project.json("show")["missing"]
            results = [project.aiowhy(*words) for words in (["show"], ["why", "tick"], ["check"], ["slow"])]
        finally:
            run.terminate()
    assert "still running" in missing
    assert [(result.returncode, result.stderr) for result in results] == [(0, "")] * 4


def test_a_trace_too_large_for_memory_is_read_from_its_newest_part(project):
    project.write(CHURN)
    project.aiowhy("run", "-q", "-o", "t", "--keep", "4MB", "app.py", input="700\n0\n")
    project.environment["AIOWHY_MEMORY"] = "20MB"
    result = project.aiowhy("show")
    assert "AIOWHY_MEMORY" in result.stdout
    assert "janitor" in result.stdout
    assert "70,003 tasks" not in result.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")
@pytest.mark.parametrize(
    ("work", "rounds"),
    [
        ("await asyncio.gather(*(asyncio.sleep(0) for _ in range(500)))", 60),
        ("print('x' * 100_000)", 500),
        ("for _ in range(300): print('a', 'line')", 300),
    ],
)
def test_memory_stays_flat(project, work, rounds):
    project.write(f"""
        import asyncio, sys
        async def main():
            for _ in range(4):
                for _ in range({rounds}):
                    {work}
                print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0], file=sys.stderr)
        asyncio.run(main())
    """)
    result = project.aiowhy(
        "run",
        "-q",
        "--keep",
        "2MB",
        "app.py",
        capture_output=False,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )
    first, *_, last = map(int, result.stderr.split())
    assert last - first < 25_000
