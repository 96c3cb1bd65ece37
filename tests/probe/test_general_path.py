"""Where the lean hooks do not fit, recording takes the general path and gives the same answers."""

import json

import pytest

from support import PYTHON, VERSION, imports_aiowhy

PROGRAM = """
import asyncio, json, sys

async def holder(lock):
    async with lock:
        await asyncio.sleep(0.01)

async def main():
    lock, queue = asyncio.Lock(), asyncio.Queue()
    first = asyncio.create_task(holder(lock), name="first")
    second = asyncio.create_task(holder(lock))
    asyncio.create_task(holder(lock)).cancel()
    asyncio.get_running_loop().call_soon(queue.put_nowait, 1)
    await queue.get()
    await asyncio.sleep(0)
    await asyncio.gather(first, second)

loop_factory = None
{setup}
import aiowhy
with aiowhy.record() as recording, asyncio.Runner(loop_factory=loop_factory) as runner:
    runner.run(main())
fields = ("name", "coroutine", "parent", "start", "end")
tasks = [[*map(task.get, fields), task["parent"] and task["created"]["line"]] for task in recording.tasks]
steps = [[step["task"], step["cause"]["kind"], step["cause"]["step"]] for step in recording.steps]
print(json.dumps([recording.complete, tasks, steps]))
"""

SETUPS = {
    "an untested Python": 'sys.abiflags = "t"',
    "a loop that overrides what the lean one skips": """
class loop_factory(asyncio.SelectorEventLoop):
    def time(self):
        return super().time() + 1000
""",
    "another tool's hook on every handle": """
run = asyncio.Handle._run
asyncio.Handle._run = lambda handle: run(handle)
""",
    "tasks written in Python": "asyncio.Task = asyncio.tasks.Task = asyncio.tasks._PyTask",
}


def recorded(project, setup):
    result = project.python(project.write(PROGRAM.format(setup=setup)))
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@imports_aiowhy
@pytest.mark.parametrize("setup", SETUPS)
def test_same_as_the_lean_path(project, setup):
    complete, tasks, steps = lean = recorded(project, "")
    assert complete
    assert [task[3] for task in tasks] == ["lazy", "lazy", "lazy", "never"]
    assert {step[1] for step in steps} >= {"created", "yielded", "queue", "lock", "timer", "task-done"}
    assert recorded(project, SETUPS[setup]) == lean


def test_a_later_hook_on_handles_still_sees_every_one(project):
    program = project.write("""
        import asyncio
        seen, run = [], asyncio.Handle._run
        asyncio.Handle._run = lambda handle: seen.append(1) or run(handle)

        async def main():
            for _ in range(5):
                await asyncio.sleep(0)

        asyncio.run(main())
        print(len(seen))
    """)
    assert project.record(program).stdout == project.python(program).stdout
    assert len(project.json("show")["steps"]) == 6


def test_the_handle_of_a_step_can_be_cancelled(project):
    program = project.write("""
        import asyncio

        async def child():
            print("ran")

        async def main():
            task = asyncio.create_task(child())
            asyncio.get_running_loop()._ready[-1].cancel()
            await asyncio.sleep(0)
            print(task.done())

        asyncio.new_event_loop().run_until_complete(main())
    """)
    assert project.record(program).stdout == project.python(program).stdout == "False\n"


def test_timers_due_together_keep_their_order_among_many_cancelled_ones(project):
    program = project.write("""
        import asyncio, random

        async def main():
            loop, choice = asyncio.get_running_loop(), random.Random(1)
            due = loop.time() + 3600
            timers = []
            for turn in range(6):
                timers += [loop.call_at(due, print, turn, n) for n in range(90)]
                for timer in choice.sample(timers, 70):
                    timer.cancel()
                await asyncio.sleep(0)
                print([timer._args for timer in loop._scheduled])

        asyncio.run(main())
    """)
    plain = project.python(program).stdout
    assert len(plain.splitlines()) == 6
    assert project.record(program).stdout == plain


def test_a_timer_that_is_due_on_a_frozen_clock(project):
    program = project.write("""
        import asyncio, time

        async def main():
            time.monotonic = lambda: 1.7e9
            asyncio.get_running_loop().call_later(0, print, "fired")
            for turn in range(3):
                await asyncio.sleep(0)
                print(turn)

        asyncio.run(main())
    """)
    assert project.record(program).stdout == project.python(program).stdout != ""


def test_debug_mode_switched_on_and_off_while_running(project):
    program = project.write("""
        import asyncio

        async def main():
            loop = asyncio.get_running_loop()
            for debug in (False, True, False):
                loop.set_debug(debug)
                print(*("created at" in repr(each) for each in (loop.call_soon(int), loop.call_at(0, int))))
                await asyncio.create_task(asyncio.sleep(0))

        asyncio.run(main())
    """)
    assert project.record(program).stdout == "False False\nTrue True\nFalse False\n"
    assert [task["end"] for task in project.json("show")["tasks"]] == ["returned"] * 4


@pytest.mark.skipif(VERSION < (3, 15), reason="new in Python 3.15")
@pytest.mark.parametrize("mode", ["normal", "all"])
def test_lazy_imports(project, mode):
    program = project.write("""
        import sys
        lazy import asyncio
        lazy import wave

        async def main():
            await asyncio.create_task(asyncio.sleep(0))
            print(sys.get_lazy_imports(), "wave" in sys.modules)

        print("asyncio" in sys.modules)
        asyncio.run(main())
    """)
    result = project.aiowhy("run", "-q", PYTHON, "-X", f"lazy_imports={mode}", program)
    assert (result.stdout, result.stderr) == (f"False\n{mode} False\n", "")
    assert [task["end"] for task in project.json("show")["tasks"]] == ["returned"] * 2


@pytest.mark.parametrize("broken", ["sites.CodeSites.__getitem__", "hooks.watches._add_task", "sites._site"])
def test_a_fault_in_the_probe_ends_only_the_recording(project, broken):
    result = project.record(f"""
        import asyncio, aiowhy_probe

        async def child():
            await asyncio.sleep(0)
            asyncio.get_running_loop().call_soon(lambda: print("callback"))
            await asyncio.sleep(0)
            return "done"

        async def main():
            await asyncio.sleep(0)
            aiowhy_probe.{broken} = None
            print(await asyncio.create_task(child()))

        asyncio.run(main())
    """)
    assert (result.returncode, result.stdout, result.stderr) == (0, "callback\ndone\n", "")
    assert not project.json("show")["complete"]
