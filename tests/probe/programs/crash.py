"""A traceback through tasks, a group and a timeout."""

import asyncio


async def slow():
    async with asyncio.timeout(0):
        await asyncio.sleep(10)


async def main():
    async with asyncio.TaskGroup() as group:
        group.create_task(slow())
