"""Finding the user's function behind a task that a library started, such as a web request."""

from types import CoroutineType
from typing import Any

from aiowhy_probe import journal, sites
from aiowhy_probe.hooks import pauses
from aiowhy_probe.hooks.watches import Watch

# The coroutines in which uvicorn, aiohttp and hypercorn serve one request.
_SERVING = frozenset({"run_asgi", "_handle_request", "_handle"})


def request_of(coroutine: Any) -> Any:
    """The request that a server's coroutine is about to work on: an ASGI scope, or aiohttp's request.

    A handler that never pauses is never seen on a stack, but the router leaves its choice in the request.
    """
    if type(coroutine) is not CoroutineType or coroutine.__name__ not in _SERVING or not coroutine.cr_frame:
        return None
    variables = coroutine.cr_frame.f_locals
    for request in (variables.get("request"), variables.get("scope")):
        if request is not None:
            return request
    return getattr(variables.get("self"), "scope", None)


def settle(watch: Watch, coroutine: Any, request: Any) -> None:
    """After a step: name a library's task after its handler, or the user's outermost paused function."""
    if watch.sites is not None:
        watch.unsettled = 0
        return
    watch.unsettled -= 1
    site = next(iter(pauses.user_sites(coroutine)), 0) if request is None else _handler_site(request)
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
