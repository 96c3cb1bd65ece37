"""Seeing a worker of `multiprocessing.Pool` finish a job.

Leaving `with Pool()` kills the workers once the last result is in, so each job's record is written first.
"""

import sys
from collections.abc import Callable

from aiowhy_probe.hooks import patching


def watch_results(before_result: Callable[[], None]) -> None:
    multiprocessing = sys.modules.get("multiprocessing")
    if (
        "multiprocessing.pool" not in sys.modules
        or not multiprocessing
        or not multiprocessing.parent_process()
    ):
        return
    queue_type = getattr(sys.modules.get("multiprocessing.queues"), "SimpleQueue", None)
    if queue_type and patching.undo and not hasattr(queue_type.put, "__wrapped__"):
        patching.before(queue_type, "put", lambda *_: before_result())
