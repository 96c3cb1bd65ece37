"""A scheduling debugger for asyncio: when each task ran, and why.

A program can import it before pytest, which would warn of that without this word: PYTEST_DONT_REWRITE.
"""

# pytest imports this package in every run, so each name is loaded at its first use.
_HOMES = {
    "AiowhyError": "aiowhy.errors",
    "Recording": "aiowhy.api",
    "explore": "aiowhy.search.functions",
    "load": "aiowhy.api",
    "record": "aiowhy.api",
}

__all__ = ["AiowhyError", "Recording", "explore", "load", "record"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from aiowhy.api import Recording, load, record
    from aiowhy.errors import AiowhyError
    from aiowhy.search.functions import explore


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'aiowhy' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module(_HOMES[name]), name)
