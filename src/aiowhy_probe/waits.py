"""What a task waits for, told from the asyncio coroutine in which it is paused."""

import os
import sys
from types import CodeType

from aiowhy_probe import format

# The coroutines of asyncio that a task can be paused in, by module and name.
_WAITS = {
    "tasks.sleep": format.SLEEP,
    "tasks._wait": format.WAIT,
    "tasks.as_completed.<locals>._wait_for_one": format.WAIT,
    "tasks._AsCompletedIterator._wait_for_one": format.WAIT,
    "tasks._cancel_and_wait": format.TASK,
    "taskgroups.TaskGroup.__aexit__": format.TASK_GROUP,
    "taskgroups.TaskGroup._aexit": format.TASK_GROUP,
    "locks.Lock.acquire": format.LOCK,
    "locks.Semaphore.acquire": format.SEMAPHORE,
    "locks.Event.wait": format.EVENT,
    "locks.Condition.wait": format.CONDITION,
    "locks.Barrier.wait": format.BARRIER,
    "queues.Queue.get": format.QUEUE_GET,
    "queues.Queue.put": format.QUEUE_PUT,
    "queues.Queue.join": format.QUEUE_JOIN,
    "streams.StreamReader._wait_for_data": format.SOCKET,
    "streams.FlowControlMixin._drain_helper": format.SOCKET,
    "threads.to_thread": format.EXECUTOR,
    "base_events.BaseEventLoop.getaddrinfo": format.EXECUTOR,
    "subprocess.Process.wait": format.PROCESS,
}
if sys.version_info < (3, 12):
    _WAITS["tasks.wait_for"] = format.TASK
# By name. These count only where the wait inside them is for an event.
LIBRARY_WAITS = {"AsyncIOBackend.run_sync_in_worker_thread": format.FREE_THREAD}


def wait_in(code: CodeType) -> int:
    """The state of a task that is paused in this code of asyncio's, or 0 if that says nothing."""
    module = os.path.basename(code.co_filename).removesuffix(".py")
    return _WAITS.get(
        f"{module}.{code.co_qualname}", format.SOCKET if code.co_name.startswith("sock_") else 0
    )
