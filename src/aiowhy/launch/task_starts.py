"""Which Pythons can start tasks eagerly."""

import platform
import sys
from collections.abc import Sequence

from aiowhy.errors import AiowhyError


def require_eager_tasks(python: str) -> None:
    """`python` is a version, as in `3.11.6`."""
    if python.startswith("3.11."):
        raise AiowhyError(f"eager tasks need Python 3.12 or newer, and the program runs on {python}")


def require_eager_tasks_for(command: Sequence[str]) -> None:
    """Refuse before the program starts, where its Python is known by then."""
    if command[0] == sys.executable:
        require_eager_tasks(platform.python_version())
