"""Keeping our frames out of the stacks that debug mode notes and prints."""

import asyncio
import warnings
from asyncio import constants, format_helpers
from sys import _getframe
from types import SimpleNamespace
from typing import Any

from aiowhy_probe import sites
from aiowhy_probe.hooks import patching

# More than the frames of ours that can lie among the few which debug mode keeps.
_SPARE_DEPTH = 20


def install() -> None:
    extract = format_helpers.extract_stack

    def extract_stack(f: Any = None, limit: int | None = None) -> Any:
        depth = constants.DEBUG_STACK_DEPTH if limit is None else limit
        stack = extract(f or _getframe(1), depth + _SPARE_DEPTH)
        hide_hooks(stack)
        del stack[: max(len(stack) - depth, 0)]
        return stack

    patching.replace(format_helpers, "extract_stack", extract_stack)
    hook_reporting(asyncio.BaseEventLoop)
    _hook_origins()


def _hook_origins() -> None:
    """The warning of a coroutine that was never awaited lists the stack that made it, which is read-only."""
    warn = warnings._warn_unawaited_coroutine  # type: ignore[attr-defined]

    def hook(coro: Any) -> None:
        if coro.cr_origin:
            origin = list(coro.cr_origin)
            hide_hooks(origin)
            coro = SimpleNamespace(__qualname__=coro.__qualname__, cr_origin=origin)
        try:
            warn(coro)
        except BaseException as error:
            patching.drop_frames(error)
            raise

    patching.replace(warnings, "_warn_unawaited_coroutine", hook)


def hook_reporting(loop_type: type) -> None:
    """Compiled futures and loops note their stacks by themselves, so those are cleaned when reported."""
    patching.before(loop_type, "call_exception_handler", _clean_report)


def _clean_report(loop: Any = None, context: Any = None, *_: Any) -> None:
    if type(context) is dict:
        hide_hooks(context.get("source_traceback"))


def hide_hooks(stack: Any) -> None:
    if stack and isinstance(stack, list):
        stack[:] = [frame for frame in stack if sites.owners[frame[0]] < sites.PROBE]
