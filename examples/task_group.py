import asyncio


async def wash_up():
    print("washing up")


async def cook(group):
    print("cooking")
    group.create_task(wash_up())


async def main():
    async with asyncio.TaskGroup() as group:
        group.create_task(cook(group))


asyncio.run(main())
