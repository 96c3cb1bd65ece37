"""Every way to make a task, and every way to get a loop."""

import pytest

from support import VERSION, needs_eager

CHILD = """
async def child():
    print("child ran")
    await asyncio.sleep(0)
async def main():
    loop = asyncio.get_running_loop()
    {}
    {}
    await asyncio.sleep(0.01)
"""
FACTORY = "loop.set_task_factory(lambda loop, coro, **options: {}(coro, loop=loop))"


@pytest.mark.parametrize(
    ("before", "making"),
    [
        ("pass", "await asyncio.create_task(child())"),
        ("pass", "await loop.create_task(child())"),
        ("pass", "await asyncio.ensure_future(child())"),
        ("pass", "await asyncio.gather(child())"),
        ("pass", "await asyncio.shield(child())"),
        ("pass", "await asyncio.Task(child())"),
        ("pass", "await next(iter(asyncio.as_completed([child()])))"),
        ("async with asyncio.TaskGroup() as group:", "    group.create_task(child())"),
        (FACTORY.format("asyncio.Task"), "await asyncio.create_task(child())"),
        (FACTORY.format("type('Own', (asyncio.Task,), {})"), "await asyncio.create_task(child())"),
        (FACTORY.format("asyncio.tasks._PyTask"), "await asyncio.create_task(child())"),
    ],
)
def test_lazy_ways(tell_main, before, making):
    told = tell_main(CHILD.format(before, making))
    task = told.task("child")
    assert (task["coroutine"], task["start"], task["end"]) == ("child", "lazy", "returned")
    assert task["parent"] == told.task("main")["id"]
    assert task["created"]["line"] == (7 if "factory" in before else 8)
    assert told.printing("child ran")["cause"] == {"kind": "created", "step": 1}
    assert len(told.tasks) == 2


def test_wait_for_makes_a_task_only_on_311(tell_main):
    told = tell_main(CHILD.format("pass", "await asyncio.wait_for(child(), 100)"))
    runner = "child" if VERSION < (3, 12) else "main"
    assert told.printing("child ran")["task"] == told.task(runner)["id"]


def test_run_coroutine_threadsafe(tell_main):
    making = "await asyncio.to_thread(lambda: asyncio.run_coroutine_threadsafe(child(), loop).result())"
    told = tell_main(CHILD.format("pass", making))
    assert (told.task("child")["parent"], told.task("child")["created"]["line"]) == (None, 8)
    assert "another thread at line 8 submitted it" in told.why("child ran")


@needs_eager
@pytest.mark.parametrize(
    ("before", "making"),
    [
        ("loop.set_task_factory(asyncio.eager_task_factory)", "await asyncio.create_task(child())"),
        ("loop.set_task_factory(asyncio.eager_task_factory)", "await asyncio.gather(child())"),
        ("pass", "await asyncio.Task(child(), loop=loop, eager_start=True)"),
        pytest.param(
            "pass",
            "await asyncio.create_task(child(), eager_start=True)",
            marks=pytest.mark.skipif(VERSION < (3, 14), reason="new in Python 3.14"),
        ),
    ],
)
def test_eager_ways(tell, before, making):
    told = tell(CHILD.format(before, making) + "asyncio.run(main())")
    task, step = told.task("child"), told.printing("child ran")
    assert (task["start"], task["end"], task["created"]["line"]) == ("eager", "returned", 8)
    assert (step["inside"], step["cause"]) == (1, {"kind": "created", "step": 1})


def test_names(tell_main):
    told = tell_main("""
        class Shop:
            async def serve(self):
                await asyncio.sleep(0)
        async def main():
            async def inner():
                pass
            renamed = asyncio.create_task(Shop().serve())
            await asyncio.sleep(0)
            renamed.set_name("late name")
            await asyncio.gather(asyncio.create_task(Shop().serve(), name="till"), inner(), Shop().serve())
    """)
    assert [(task["name"], task["coroutine"]) for task in told.tasks[1:]] == [
        ("late name", "Shop.serve"),
        ("till", "Shop.serve"),
        ("inner", "main.<locals>.inner"),
        ("Shop.serve", "Shop.serve"),
    ]


LOOPS = {
    "run": "asyncio.run(main())",
    "debug": "asyncio.run(main(), debug=True)",
    "runner": "with asyncio.Runner() as runner: runner.run(main())",
    "new": "asyncio.new_event_loop().run_until_complete(main())",
    "selector": "asyncio.SelectorEventLoop().run_until_complete(main())",
    "subclass": "type('Own', (asyncio.SelectorEventLoop,), {})().run_until_complete(main())",
    "forever": "loop = asyncio.new_event_loop()\n"
    "loop.create_task(main()).add_done_callback(lambda _: loop.stop())\nloop.run_forever()",
    "thread": "import threading\nthreading.Thread(target=lambda: asyncio.run(main())).start()",
    "uvloop": "import uvloop\nuvloop.run(main())",
    "uvloop-factory": "import uvloop\n"
    "with asyncio.Runner(loop_factory=uvloop.Loop) as runner: runner.run(main())",
    "uvloop-policy": "import uvloop\n"
    "asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())\nasyncio.run(main())",
    "anyio": "import anyio\nanyio.run(main)",
    "tornado": "import tornado.ioloop\ntornado.ioloop.IOLoop().run_sync(main)",
    "nest_asyncio": "import nest_asyncio\nnest_asyncio.apply()\nasyncio.run(main())",
}


@pytest.mark.parametrize("way", LOOPS)
def test_ways_to_get_a_loop(tell, way):
    if way.startswith("uvloop"):
        pytest.importorskip("uvloop")
    told = tell(CHILD.format("await asyncio.create_task(child())", "print('child done')") + LOOPS[way])
    child = told.task("child")
    assert (child["start"], child["end"], child["created"]["line"]) == ("lazy", "returned", 7)
    cause = told.printing("child done")["cause"]
    assert (cause["kind"], told.step(cause["step"])["task"]) == ("task-done", child["id"])
    assert told.task("main")["id"] == child["parent"]
    assert "unknown" not in told.story


def test_loops_in_turn(tell):
    told = tell("""
        async def main(word):
            print(word)
        print("before")
        asyncio.run(main("first"))
        print("between")
        asyncio.run(main("second"))
    """)
    assert [(step["loop"], step["output"]) for step in told.steps] == [(0, ["first"]), (1, ["second"])]
    assert told.recording.to_json()["output_outside_steps"] == ["before", "between"]
    assert "was printed before the loop ran" in told.why("before")
    assert "was printed after the loop had stopped" in told.why("between")
    assert "asyncio.run() started it" in told.why("second")


def test_loops_in_threads_keep_their_own_causes(tell):
    told = tell("""
        import sys, threading
        sys.setswitchinterval(1e-5)
        async def consume(queue):
            for _ in range(300):
                await queue.get()
        async def main():
            queue = asyncio.Queue(1)
            task = asyncio.create_task(consume(queue))
            for _ in range(300):
                await queue.put(0)
            await task
        for _ in range(3):
            threading.Thread(target=lambda: asyncio.run(main())).start()
    """)
    steps = {step["id"]: step for step in told.steps}
    woken = [step for step in told.steps if step["cause"]["kind"] == "queue"]
    assert len(woken) == 3 * 2 * 299
    for step in woken:
        waker = steps[step["cause"]["step"]]
        assert waker["loop"] == step["loop"]
        assert waker["task"] != step["task"]


def test_one_loop_calling_into_another(tell):
    told = tell("""
        import threading
        async def remote():
            print("over there")
            paused.wait()
        async def main():
            asyncio.get_running_loop().call_soon(paused.set)
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(remote(), other))
            print("back here")
        paused = threading.Event()
        other = asyncio.new_event_loop()
        threading.Thread(target=other.run_forever, name="Other", daemon=True).start()
        while not other.is_running():
            pass
        asyncio.run(main())
    """)
    assert told.printing("over there")["cause"] == {"kind": "created", "step": 1}
    assert "main submitted remote at line 8, from another loop" in told.why("over there")
    assert told.printing("back here")["cause"]["kind"] == "thread"
    assert "in Other" in told.story


def test_generated_code_is_not_the_users(tell):
    told = tell("""
        import dataclasses, functools
        @dataclasses.dataclass
        class Job:
            named: object = dataclasses.field(default_factory=functools.partial(print, "made"))
        LIBRARY = "async def serve(handler):\\n for _ in range(20): await asyncio.sleep(0)\\n await handler()"
        exec(compile(LIBRARY, "serve", "exec"))
        async def handle():
            await asyncio.sleep(0)
        async def main():
            Job()
            await asyncio.create_task(serve(handle))
        asyncio.run(main())
    """)
    assert "“made” at line 11" in told.why("made")
    assert told.task("handle")["coroutine"] == "serve"
