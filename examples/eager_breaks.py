import asyncio

tickets = {}


async def prepare(item):
    print(f"{item} is for table {tickets[item]}")


async def main():
    task = asyncio.create_task(prepare("tea"))
    tickets["tea"] = 4
    await task


asyncio.run(main())
