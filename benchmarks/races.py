"""Races with their corrected twins, and correct programs that lean on asyncio's order.

Each race takes `fixed`. Both forms pass under the usual timing. All are model-written and model-labelled.
"""

import asyncio
import contextlib
import socket
import sys
import threading
import time


def work(seconds):
    return asyncio.to_thread(time.sleep, seconds)


async def lost_update(fixed):
    """A slow thread job lets a second purchase in between a read and its write."""
    stamps = 0
    lock = asyncio.Lock() if fixed else contextlib.nullcontext()

    async def buy(after):
        nonlocal stamps
        await asyncio.sleep(after)
        async with lock:
            seen = stamps
            await work(0.01)
            stamps = seen + 1

    await asyncio.gather(buy(0), buy(0.08))
    assert stamps == 2


async def three_of_ten(fixed):
    """Ten uploads end in order. The index breaks only if three separate pairs all swap."""
    order = []

    async def upload(number):
        await asyncio.sleep(0.02 * number)
        await work(0.005)
        order.append(number)

    await asyncio.gather(*map(upload, range(10)))
    at = (sorted(order) if fixed else order).index
    assert not (at(1) > at(2) and at(4) > at(5) and at(7) > at(8))


async def chain_of_ten(fixed):
    """The same, where four of the ten must end in reverse."""
    order = []

    async def upload(number):
        await asyncio.sleep(0.02 * number)
        await work(0.005)
        order.append(number)

    await asyncio.gather(*map(upload, range(10)))
    at = (sorted(order) if fixed else order).index
    assert not at(2) > at(3) > at(5) > at(6)


async def three_of_ten_on_timers(fixed):
    """Three ordering constraints with nothing but timers: only slow steps can bring them about."""
    order = []

    async def stage(number):
        await asyncio.sleep(0.05 * number)
        for _ in range(2):
            await asyncio.sleep(0.01)
        order.append(number)

    async def check(number):
        await asyncio.sleep(0.05 * number + 0.04)
        order.append(-number)

    await asyncio.gather(*map(stage, range(1, 6)), *map(check, range(1, 6)))
    assert fixed or not all(order.index(-number) < order.index(number) for number in (1, 3, 5))


async def late_reply(fixed):
    """A reply that misses its timeout is taken for the answer to the next question."""
    near, far = socket.socketpair()
    reader, writer = await asyncio.open_connection(sock=near)

    async def echo():
        lines, back = await asyncio.open_connection(sock=far)
        async for line in lines:
            await asyncio.sleep(0.01)
            back.write(line)
        back.close()

    async def ask(question):
        writer.write(question)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(0.1):
                while (reply := await reader.readline()) != question and fixed:
                    pass
                return reply
        return question

    server = asyncio.create_task(echo())
    replies = [await ask(b"a\n"), await ask(b"b\n")]
    writer.write_eof()
    await server
    writer.close()
    assert replies == [b"a\n", b"b\n"]


async def two_connections(fixed):
    """A value is written on one connection, and read on another without waiting for the receipt."""
    store = {}

    async def serve(reader, writer):
        if await reader.readline() == b"put\n":
            store["key"] = b"value"
        writer.write(store.get("key", b"missing"))
        writer.close()

    async def request(line):
        reader, writer = await asyncio.open_connection("127.0.0.1", server.sockets[0].getsockname()[1])
        writer.write(line)
        with contextlib.closing(writer):
            return await reader.read()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        put = asyncio.create_task(request(b"put\n"))
        await (put if fixed else asyncio.sleep(0.1))
        value = await request(b"get\n")
        await put
    assert value == b"value"


async def thread_before_listener(fixed):
    """A thread's news is dropped if it comes before the task has subscribed."""
    loop, listeners, backlog = asyncio.get_running_loop(), [], []

    def sensor():
        time.sleep(0.1)
        loop.call_soon_threadsafe(lambda: listeners[0].set_result(1) if listeners else backlog.append(1))

    thread = threading.Thread(target=sensor)
    thread.start()
    await work(0.01)
    listeners.append(loop.create_future())
    try:
        if not (fixed and backlog):
            await asyncio.wait_for(listeners[0], 2)
    finally:
        thread.join()


async def cancel_at_bad_await(fixed):
    """Of a transfer's five awaits, only a cancellation at the fourth loses money."""
    accounts = {"from": 10, "to": 0}

    async def transfer():
        for _ in range(3):
            await asyncio.sleep(0.01)
        accounts["from"] -= 10
        try:
            await asyncio.sleep(0.01)
        except asyncio.CancelledError:
            accounts["from"] += 10 * fixed
            raise
        accounts["to"] += 10
        await asyncio.sleep(0.01)

    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(transfer(), 0.3)
    assert sum(accounts.values()) == 10


async def retry_pays_twice(fixed):
    """Two things must be late: the first try past its timeout, and then the retry past the first."""
    paid = []

    async def pay(attempt):
        await work(0.01)
        paid.append(attempt)

    first = asyncio.create_task(pay("first"))
    if not (await asyncio.wait([first], timeout=0.1))[0]:
        await pay("retry")
    await first
    assert fixed or paid != ["first", "retry"]


async def slow_child(fixed):
    """A child process is given a fixed time instead of being waited for."""
    child = await asyncio.create_subprocess_exec(sys.executable, "-S", "-c", "")
    await (child.wait() if fixed else asyncio.sleep(0.4))
    status = child.returncode
    await child.wait()
    assert status == 0


RACES = [
    lost_update,
    three_of_ten,
    chain_of_ten,
    three_of_ten_on_timers,
    late_reply,
    two_connections,
    thread_before_listener,
    cancel_at_bad_await,
    retry_pays_twice,
    slow_child,
]


async def start_order():
    started = []

    async def start(number):
        started.append(number)
        await asyncio.sleep(0.01)

    await asyncio.gather(*map(start, range(5)))
    assert started == sorted(started)


async def lock_fairness():
    lock, served = asyncio.Lock(), []

    async def visit(number):
        async with lock:
            await asyncio.sleep(0.01)
            served.append(number)

    await asyncio.gather(*map(visit, range(5)))
    assert served == sorted(served)


async def queue_order():
    queue = asyncio.Queue()
    await asyncio.gather(*map(queue.put, range(5)), asyncio.sleep(0.01))
    assert [queue.get_nowait() for _ in range(5)] == list(range(5))


async def short_sleep_first():
    woke = []

    async def nap(seconds):
        await asyncio.sleep(seconds)
        woke.append(seconds)

    await asyncio.gather(nap(0.01), nap(0.011), nap(0.05))
    assert woke == sorted(woke)


async def one_yield_starts_a_task():
    ready = asyncio.Event()

    async def prepare():
        ready.set()
        await asyncio.sleep(0.01)

    task = asyncio.create_task(prepare())
    await asyncio.sleep(0)
    assert ready.is_set()
    await task


async def generous_timeout():
    async with asyncio.timeout(1):
        for _ in range(20):
            await work(0.001)


CORRECT = [
    start_order,
    lock_fairness,
    queue_order,
    short_sleep_first,
    one_yield_starts_a_task,
    generous_timeout,
]
