"""Callbacks, timers and sockets take the same turns, and keep their contexts."""

import asyncio
import contextvars
import socket

colour = contextvars.ContextVar("colour", default="none")


def say(text):
    print(text, colour.get())


async def main():
    loop = asyncio.get_running_loop()
    near, far = socket.socketpair()
    with near, far:
        far.send(b"x")
        loop.add_reader(near, lambda: (say("readable"), loop.remove_reader(near)))
        loop.add_writer(near, lambda: (say("writable"), loop.remove_writer(near)))
        # Enough cancelled timers for asyncio to rebuild its heap, which can reorder equal deadlines.
        timers = [loop.call_at(1 + number % 3, say, f"timer {number}") for number in range(300)]
        for timer in timers[5:280]:
            timer.cancel()
        colour.set("red")
        loop.call_soon(say, "soon")
        loop.call_soon(say, "elsewhere", context=contextvars.Context())
        late = []
        loop.call_soon(lambda: late[0].cancel())
        late.append(loop.call_soon(say, "cancelled in its own batch"))
        loop.call_soon_threadsafe(say, "threadsafe")
        await asyncio.sleep(0.01)
