"""asyncio's own warnings and log."""

import asyncio
import gc
import os
import warnings

# The order in which a collection finalizes depends on the collections before it.
gc.disable()


async def fail():
    raise ValueError("nobody looks")


async def forgetful():
    warnings.warn("blames its caller", stacklevel=2)
    kept = fail()
    await asyncio.sleep(0)
    return bool(kept)


async def hand_back():
    warnings.warn("blames the loop", stacklevel=3)
    return asyncio.sleep(0)


async def leak(returned):
    file = open(os.devnull)
    await asyncio.sleep(0)
    return file if returned else None


async def main():
    loop = asyncio.get_running_loop()
    asyncio.create_task(fail())
    loop.call_soon(int, "no number")
    await asyncio.create_task(forgetful())
    asyncio.ensure_future(asyncio.Event().wait())
    loop.create_future().set_exception(KeyError("nor here"))
    await asyncio.sleep(0)
    gc.collect()
    asyncio.create_task(hand_back())
    await asyncio.sleep(0)
    loop.call_soon(id, forgetful())
    loop.call_later(0, divmod, 1, 0)
    await asyncio.sleep(0.01)
    warnings.simplefilter("always", ResourceWarning)
    for returned in (False, True, True):
        asyncio.create_task(leak(returned))
    loop.call_soon(id, open(os.devnull))
    for _ in range(4):
        await asyncio.sleep(0)
