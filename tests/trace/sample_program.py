"""The program behind the sample trace: two processes, and a little of everything."""

import asyncio
import os


async def brew(kettle, drink):
    async with kettle:
        print(drink, "started")
        await asyncio.sleep(0.02)
    if drink == "cocoa":
        raise ValueError("no milk")


async def stir():
    for _ in range(100):
        await asyncio.sleep(0)


async def main():
    kettle = asyncio.Lock()
    drinks = [asyncio.create_task(brew(kettle, drink), name=drink) for drink in ("tea", "cocoa")]
    await asyncio.gather(*drinks, return_exceptions=True)
    try:
        await asyncio.wait_for(asyncio.create_task(asyncio.sleep(60), name="nap"), 0.3)
    except TimeoutError:
        print("समय is up")


if __name__ == "__main__":
    asyncio.run(main())
    if os.fork():
        os.wait()
    else:
        asyncio.run(stir())
