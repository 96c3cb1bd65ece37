"""Seeing a child of `multiprocessing` send a result.

Leaving `with Pool()` kills the workers once the last result is in, so each job's record is written first.
"""

import sys
from collections.abc import Callable

from aiowhy_probe.hooks import patching


def watch_results(before_result: Callable[[], None]) -> None:
    process = sys.modules.get("multiprocessing.process")
    connection = getattr(sys.modules.get("multiprocessing.connection"), "_ConnectionBase", None)
    is_child = process is not None and process.parent_process() is not None
    if is_child and connection and patching.undo and not hasattr(connection.send_bytes, "__wrapped__"):
        patching.before(connection, "send_bytes", lambda *_: before_result())
