"""A task that nothing holds is collected by the very next step."""

import asyncio
import gc


async def orphan(name, wait):
    try:
        await wait()
    finally:
        print(name, "closed")


async def collect():
    gc.collect()
    print("collected")


async def main():
    loop = asyncio.get_running_loop()
    loop.set_exception_handler(lambda *_: None)
    for name, wait in (("future", loop.create_future), ("event", lambda: asyncio.Event().wait())):
        asyncio.create_task(orphan(name, wait))
        await asyncio.create_task(collect())


gc.disable()
