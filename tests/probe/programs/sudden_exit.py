"""An exit from the middle of a batch leaves the rest of it to shutdown."""

import asyncio
import sys


async def leave():
    await asyncio.sleep(0)
    sys.exit(3)


async def main():
    asyncio.get_running_loop().call_soon(print, "before")
    leaving = asyncio.create_task(leave())
    await asyncio.sleep(0)
    asyncio.get_running_loop().call_soon(print, "after")
    try:
        await leaving
    finally:
        print("cleaned up")
