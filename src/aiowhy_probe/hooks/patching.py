"""Putting hooks in place so that the program does not notice, and taking them out again."""

import sys
from collections.abc import Callable
from functools import update_wrapper
from typing import Any, TypeVar

from aiowhy_probe.sites import HOOK_FILE

Function = TypeVar("Function", bound=Callable[..., Any])

# Whether hooks may lean on how this interpreter's asyncio is built. Elsewhere they only wrap public methods.
TESTED_PYTHON = (
    sys.implementation.name == "cpython"
    and sys.version_info < (3, 16)
    and "t" not in getattr(sys, "abiflags", "")
)

_IMMUTABLE_TYPE = 1 << 8
_WORDS_BEFORE_FLAGS = 19
_ABSENT = object()

undo: list[Callable[[], None]] = []
on_fault: Callable[[Exception], None] | None = None
# The id of the latest exception that one of the program's signal handlers raised.
raised_by_signal = 0


def fault(error: Exception) -> None:
    """Call with any exception that a hook's own work raised."""
    if id(error) == raised_by_signal:
        raise error
    # Near the recursion limit the program's next call fails too, and it may well recover.
    if on_fault is not None and not isinstance(error, RecursionError):
        on_fault(error)


def unseen(function: Function, file: str = HOOK_FILE) -> Function:
    """Mark a hook that stays on the stack while the program's code runs."""
    function.__code__ = function.__code__.replace(co_filename=file)
    return function


def drop_frames(error: BaseException) -> None:
    """Take the hook's frame off the traceback. A bare `raise` then adds none."""
    if error.__traceback__ is not None:
        BaseException.with_traceback(error, error.__traceback__.tb_next)


def patch(owner: Any, name: str, value: Any, undo: list[Callable[[], None]] = undo) -> None:
    previous = vars(owner).get(name, _ABSENT)
    _assign(owner, name, value)

    def restore() -> None:
        # Whoever patched over ours keeps theirs.
        if vars(owner).get(name) is value:
            _assign(owner, name, previous)

    undo.append(restore)


def replace(owner: Any, name: str, hook: Callable[..., Any], file: str = HOOK_FILE) -> None:
    """Patch in a hook that looks like the function which it replaces."""
    update_wrapper(hook, getattr(owner, name))
    patch(owner, name, unseen(hook, file))


def before(owner: Any, name: str, observe: Callable[..., None]) -> None:
    """Have `observe` see the positional arguments of every call. Its caller's frame is two above it."""
    original = getattr(owner, name)

    def hook(*args: Any, **kwargs: Any) -> Any:
        try:
            observe(*args)
        except Exception as error:
            fault(error)
        try:
            return original(*args, **kwargs)
        except BaseException as error:
            drop_frames(error)
            raise

    replace(owner, name, hook)


def undo_all() -> None:
    while undo:
        undo.pop()()


def _assign(owner: Any, name: str, value: Any) -> None:
    flags = _flags_of(owner) if isinstance(owner, type) and owner.__flags__ & _IMMUTABLE_TYPE else None
    if flags is not None:
        flags.value &= ~_IMMUTABLE_TYPE
    try:
        if value is _ABSENT:
            delattr(owner, name)
        else:
            setattr(owner, name, value)
    finally:
        if flags is not None:
            flags.value |= _IMMUTABLE_TYPE


def _flags_of(compiled: type) -> Any:
    """The flags word of a C type, such as Task.

    Nothing supported tells who cancelled a task or where an eager step ends. Lifting the type's immutability
    for one assignment lets a hook see every caller, while `type(task)` stays what it was.
    """
    import ctypes

    address = id(compiled) + object.__basicsize__ + _WORDS_BEFORE_FLAGS * ctypes.sizeof(ctypes.c_void_p)
    flags = ctypes.c_ulong.from_address(address)
    if not TESTED_PYTHON or flags.value != compiled.__flags__:
        raise TypeError(f"cannot hook {compiled.__name__} on this Python")
    return flags
