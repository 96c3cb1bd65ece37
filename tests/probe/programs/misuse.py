"""Wrong calls fail with the same exceptions."""

import asyncio
from contextlib import closing


async def main():
    loop = asyncio.get_running_loop()
    other = asyncio.new_event_loop()
    other.close()
    with closing(asyncio.sleep(0)) as coroutine:
        for attempt in (
            lambda: loop.create_task(5),
            lambda: loop.create_task(coroutine, colour="red"),
            lambda: other.create_task(coroutine),
            lambda: other.call_soon(print),
            lambda: other.call_later(1, print),
            lambda: loop.call_soon(),
            lambda: loop.call_at(None, print),
            lambda: loop.call_later("soon", print),
            lambda: asyncio.Task(),
            lambda: asyncio.current_task().set_name(),
            lambda: asyncio.Lock().release(),
            lambda: loop.run_forever(),
        ):
            try:
                attempt()
            except Exception as error:
                print(type(error).__name__, error if not isinstance(error, TypeError) else "")
    print(loop.create_task(coro=asyncio.sleep(0)).get_name())
    loop.call_at(when=0, callback=print).cancel()
    loop.call_soon(callback=print)
    await asyncio.sleep(0.001)
