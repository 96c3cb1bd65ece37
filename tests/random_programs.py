"""Random asyncio programs, as source text, for Hypothesis.

Every program ends by itself and exits with 0. Unless `delays` is given, its timers are due either at once or
never, so it does the same on every run, however loaded the machine is. The exception is what follows the line
END: shutdown cancels in set order.
"""

from textwrap import indent

from hypothesis import strategies as st

from support import VERSION

END = "-- main returns"
# Due on the loop's next turn, whatever the clock says.
AT_ONCE = 1e-9
NEVER = 1000

_FUNCTIONS = 4
_DEEPEST = 2

_FRAME = """\
import asyncio
import contextlib
{imports}

def say(text):
    print(text)


def settle(future):
    if not future.done():
        future.set_result(None)


def keep(task):
    shared.tasks.append(task)
    return task


def other(index):
    "Some task but the current one."
    tasks = [task for task in shared.tasks if task is not asyncio.current_task()]
    return tasks[index % len(tasks)] if tasks else shared.futures[0]


def may_lead_to(task, goal):
    while task is not None and task is not goal and not shared.has_children.get(task):
        task = shared.awaiting.get(task)
    return task is not None


async def join(task):
    "Cancelling a ring of tasks that await one another would recurse without end."
    me = asyncio.current_task()
    if not may_lead_to(task, me):
        shared.awaiting[me] = task
        try:
            await task
        finally:
            del shared.awaiting[me]


@contextlib.contextmanager
def with_children():
    me = asyncio.current_task()
    shared.has_children[me] = shared.has_children.get(me, 0) + 1
    try:
        yield
    finally:
        shared.has_children[me] -= 1


def sweep():
    "asyncio itself can swallow a cancellation, and shutdown would then wait for ever."
    for task in asyncio.all_tasks():
        if "shutdown" not in repr(task.get_coro()):
            task.cancel()
    shared.loop.call_later(0.2, sweep)


class Shared:
    def __init__(self):
        self.loop = asyncio.get_running_loop()
        self.locks = [asyncio.Lock(), asyncio.Lock()]
        self.semaphore = asyncio.Semaphore(2)
        self.events = [asyncio.Event(), asyncio.Event()]
        self.condition = asyncio.Condition()
        self.barrier = asyncio.Barrier(2)
        self.queue = asyncio.Queue(1)
        self.futures = [self.loop.create_future(), self.loop.create_future()]
        self.tasks = []
        self.awaiting = {{}}
        self.has_children = {{}}
        self.closing = False


{functions}

async def main():
    global shared
    shared = Shared()
{setup}
    for start in {starts}:
        keep(asyncio.create_task(start()))
    for _ in range({turns}):
        await asyncio.sleep({turn})
    shared.closing = True
    shared.loop.call_later(0.2, sweep)
    print({end!r})


{run}
"""

_CATCH = """\
try:
{}
except (Exception, asyncio.CancelledError) as error:
    if shared.closing:
        raise
    print("caught", type(error).__name__)"""


def _simple(draw, delay):
    which, index = draw(st.integers(0, 1)), draw(st.integers(0, 7))
    waits = [
        "await asyncio.sleep(0)",
        f"await asyncio.sleep({delay})",
        f"await shared.events[{which}].wait()",
        "await shared.queue.get()",
        "await shared.queue.put(0)",
        "await shared.barrier.wait()",
        "async with shared.condition:\n    await shared.condition.wait()",
        f"await shared.futures[{which}]",
        f"await join(other({index}))",
    ]
    wakes = [
        f"shared.events[{which}].set()",
        "async with shared.condition:\n    shared.condition.notify_all()",
        f"settle(shared.futures[{which}])",
        f"other({index}).cancel()",
        'shared.loop.call_soon(say, "soon")',
        f"shared.loop.call_soon(lambda: settle(shared.futures[{which}]))",
        f"shared.loop.call_later({delay}, lambda: shared.events[{which}].set())",
        f"shared.loop.call_soon(lambda: other({index}).cancel())",
        'shared.loop.call_soon(say, "withdrawn").cancel()',
        f'other({index}).add_done_callback(lambda _: say("done"))',
    ]
    return draw(st.sampled_from([*waits, *wakes, *waits[:2], 'raise ValueError("planted")']))


def _with_child(draw, level, delay, eager):
    """Functions start only later ones, so that every program is finite."""
    first, second = (f"f{draw(st.integers(level + 1, _FUNCTIONS - 1))}()" for _ in range(2))
    spawns = [
        f"keep(asyncio.create_task({first}))",
        f'keep(shared.loop.create_task({first}, name="named"))',
        f"keep(asyncio.ensure_future({first}))",
        f"keep(asyncio.Task({first}))",
        f"await {first}",
        f"await asyncio.shield(keep(asyncio.ensure_future({first})))",
        f"await asyncio.wait([keep(asyncio.create_task({first}))], timeout={delay})",
    ]
    if eager:
        spawns.append(f"keep(asyncio.Task({first}, loop=shared.loop, eager_start=True))")
    parents = [
        f"await keep(asyncio.create_task({first}))",
        f"await asyncio.gather({first}, {second})",
        f"await asyncio.gather({first}, {second}, return_exceptions=True)",
        f"await asyncio.wait_for({first}, {delay})",
        # A group cancels several children in set order, so it gets only one.
        f"async with asyncio.TaskGroup() as group:\n    group.create_task({first})\n    await {second}",
    ]
    return draw(st.sampled_from([*spawns, *(f"with with_children():\n{_inner(line)}" for line in parents)]))


def _inner(block):
    return indent(block, "    ")


def _block(draw, level, depth, delays, eager):
    statements = []
    for _ in range(draw(st.integers(1, 4 - depth))):
        delay = draw(st.sampled_from([*delays, *delays, NEVER]))
        shapes = ["simple"] * 3 + ["child"] * 2 * (level < _FUNCTIONS - 1) + ["scope"] * (depth < _DEEPEST)
        match draw(st.sampled_from(shapes)):
            case "simple":
                statements.append(_simple(draw, delay))
            case "child":
                statements.append(_with_child(draw, level, delay, eager))
            case "scope":
                scopes = [
                    _CATCH,
                    "async with shared.locks[0]:\n    await asyncio.sleep(0)\n{}",
                    "async with shared.locks[1]:\n{}",
                    "async with shared.semaphore:\n    await asyncio.sleep(0)\n{}",
                    f"async with asyncio.timeout({delay}):\n{{}}",
                ]
                body = _inner(_block(draw, level, depth + 1, delays, eager))
                statements.append(draw(st.sampled_from(scopes)).format(body))
        statements.append("print(LINE)")
    return "\n".join(statements)


@st.composite
def programs(draw, *, uvloop=False, delays=(AT_ONCE,), eager=VERSION >= (3, 12)):
    """A program's source. `delays` are the seconds that its sleeps, timers and timeouts choose from."""
    functions = [
        f'async def f{level}():\n    print("f{level} begins")\n'
        f"{_inner(_block(draw, level, 0, delays, eager))}\n"
        for level in range(_FUNCTIONS)
    ]
    # uvloop cannot run the eager factory on every Python.
    with_factory = eager and not uvloop and draw(st.integers(0, 3)) == 3
    starts = draw(st.lists(st.integers(0, _FUNCTIONS - 1), min_size=2, max_size=5))
    source = _FRAME.format(
        imports="import uvloop\n" if uvloop else "",
        functions="\n\n".join(functions),
        setup="    shared.loop.set_task_factory(asyncio.eager_task_factory)" if with_factory else "",
        starts=f"[{', '.join(f'f{level}' for level in starts)}]",
        turns=draw(st.sampled_from([20, 6, 2, 0])),
        turn=0 if delays == (AT_ONCE,) else max(delays),
        end=END,
        run=f"with asyncio.Runner(loop_factory={'uvloop.new_event_loop' if uvloop else None}) as runner:\n"
        "    runner.run(main())",
    )
    return "\n".join(
        line.replace("LINE", f'"line {number}"') for number, line in enumerate(source.split("\n"), 1)
    )


def settled_output(stdout):
    """The part of a program's output that is the same on every run."""
    return stdout[: stdout.index(END)]
