import asyncio
import time

stock = {"scones": 10}


async def sell(count):
    left = stock["scones"]
    await asyncio.to_thread(time.sleep, 0.01)
    stock["scones"] = left - count


async def latecomer():
    await asyncio.sleep(0.05)
    await sell(2)


async def main():
    await asyncio.gather(sell(1), latecomer())
    assert stock["scones"] == 7, stock


asyncio.run(main())
