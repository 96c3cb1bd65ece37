"""Objects are let go of at the same point, with the collector off."""

import asyncio
import gc
import weakref

gc.disable()


class Loud:
    def __init__(self, name):
        self.name = name

    def __del__(self):
        print("freed", self.name)

    def __call__(self, argument):
        pass


async def give(name):
    local = Loud(f"local of {name}")
    await asyncio.sleep(0)
    return Loud(local.name.replace("local", "result"))


async def fail(argument):
    await asyncio.sleep(0)
    raise ValueError


async def bystander():
    for turn in range(30):
        print("turn", turn)
        await asyncio.sleep(0)


async def main():
    loop = asyncio.get_running_loop()
    watching = asyncio.create_task(bystander())
    task = asyncio.create_task(give("awaited"))
    weakref.finalize(task, print, "task gone")
    await task
    del task
    print("awaited")
    asyncio.create_task(give("dropped"))
    loop.call_soon(Loud("callback"), Loud("argument"))
    loop.call_later(3600, Loud("cancelled timer's callback"), Loud("cancelled timer")).cancel()
    future = loop.create_future()
    loop.call_soon(future.set_result, Loud("future's result"))
    await future
    del future
    print("future dropped")
    try:
        await asyncio.create_task(fail(Loud("argument of failure")))
    except ValueError:
        print("caught")
    async with asyncio.Lock():
        await asyncio.gather(give("first"), give("second"))
    print("gathered")
    await watching
