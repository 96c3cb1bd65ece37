import asyncio


async def wipe_tables():
    print("tables wiped")


async def take_order(orders):
    print("order taken:", await orders.get())


async def main():
    orders = asyncio.Queue()
    wiping = asyncio.create_task(wipe_tables())
    await orders.put("tea")
    await take_order(orders)
    await asyncio.sleep(0)
    print("after sleep(0)")
    await wiping


asyncio.run(main())
