"""Task names, factories and what asyncio shows of its own objects."""

import asyncio
import inspect
import threading


async def child():
    await asyncio.sleep(0)
    return asyncio.current_task().get_name()


async def main():
    loop = asyncio.get_running_loop()
    print(loop.get_task_factory(), [thread.name for thread in threading.enumerate()])
    tasks = [asyncio.create_task(child()), loop.create_task(child(), name="given"), asyncio.Task(child())]
    tasks[2].set_name(7)
    print([type(task) is asyncio.Task for task in tasks], tasks[0], await asyncio.gather(*tasks))
    handle, timer = loop.call_soon(print, "soon"), loop.call_later(3600, print, "never")
    print(handle, repr(timer).split(" when=")[0], timer.cancelled())
    timer.cancel()
    print(timer.cancelled())
    await asyncio.sleep(0)
    lock = asyncio.Lock()
    async with lock:
        print(lock.locked(), sorted(vars(lock)), inspect.iscoroutinefunction(lock.acquire))
    print(inspect.signature(asyncio.BaseEventLoop.call_soon), asyncio.BaseEventLoop.create_task.__doc__)
