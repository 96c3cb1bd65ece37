"""Finding the user's function behind a task that a library started, such as a web request."""

from types import CoroutineType
from typing import Any

from aiowhy_probe import journal, sites
from aiowhy_probe.hooks import pauses
from aiowhy_probe.hooks.watches import Watch

# The coroutines in which uvicorn, aiohttp and hypercorn serve one request.
_SERVING = frozenset({"run_asgi", "_handle_request", "_handle"})


def before_step(watch: Watch, coroutine: Any) -> None:
    """For a task whose name is not settled. A user's coroutine is its own name."""
    if watch.pauses is not None:
        watch.unsettled = 0
    elif type(coroutine) is CoroutineType and coroutine.__name__ in _SERVING and coroutine.cr_frame:
        watch.request = _request_in(coroutine.cr_frame.f_locals)


def _request_in(variables: Any) -> Any:
    """The request that a server's coroutine is about to work on: an ASGI scope, or aiohttp's request.

    A handler that never pauses is never seen on a stack, but the router leaves its choice in the request.
    """
    for name in ("request", "scope"):
        # From Python 3.13, `get` raises and catches an exception for each name that a frame lacks.
        if name in variables:
            return variables[name]
    return getattr(variables.get("self"), "scope", None)


def after_step(watch: Watch, task: Any, paused_at: int) -> None:
    """Name a library's task after its handler, or else the user's outermost paused function."""
    if watch.pauses is not None:
        watch.unsettled = 0
        return
    watch.unsettled -= 1
    if watch.request is not None:
        site, watch.request = _handler_site(watch.request), None
    else:
        site = paused_at and next(iter(pauses.user_sites(task._coro)), 0)
    if site:
        watch.unsettled = 0
        watch.handler = site
        journal.tables["handlers"].put(watch.serial, site)


def _handler_site(request: Any) -> int:
    if type(request) is dict:
        handler = request.get("endpoint")
    else:
        handler = getattr(getattr(request, "_match_info", None), "handler", None)
    if handler is None:
        return 0
    if isinstance(handler, type):
        return sites.named_site(handler.__qualname__)
    return sites.callable_site(getattr(handler, "__wrapped__", handler))
