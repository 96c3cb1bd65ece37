"""A running loop was used from another thread or a signal handler, through a call that is not thread-safe."""

from collections.abc import Iterator

import numpy as np

from aiowhy.analysis import words
from aiowhy.model import NONE
from aiowhy.model.places import NO_SITE, Site
from aiowhy.model.table import Indexes, pick, unique
from aiowhy.rules.run import Fact, Fault, Run, repeats
from aiowhy.rules.syntax import bare_name
from aiowhy_probe import format

_FIXES = {
    format.UNSAFE_THREAD: "Hand the call to the loop with loop.call_soon_threadsafe(), "
    "or a coroutine with asyncio.run_coroutine_threadsafe().",
    format.UNSAFE_SIGNAL: "Set the handler with loop.add_signal_handler(), "
    "or go through loop.call_soon_threadsafe() in it.",
}
# The standard library's ways to run the program's function in a thread, with no line of the program between.
_THREAD_FILES = ("threading.py", "thread.py", "_base.py")
# How long after the probe has noted a call its callback can be stamped.
_STAMPING_SECONDS = 0.05


def faults(run: Run) -> Iterator[Fault]:
    model, calls = run.model, run.model.table("unsafe_calls")
    if not len(calls):
        return
    steps = _queued_steps(run)
    late = np.where(steps != NONE, pick(model.steps.start, steps, 0) - calls.time, -1)
    worst_first = np.argsort(-late, kind="stable")
    ranks = np.arange(len(calls))
    for rank, count in repeats(
        ranks, calls.site[worst_first], calls.callback[worst_first], calls.via[worst_first]
    ):
        row = int(worst_first[rank])
        yield _describe(run, row, int(steps[row]), float(late[row]), count)


def _queued_steps(run: Run) -> Indexes:
    """For each call, the step that it queued, or NONE."""
    steps, calls = run.model.steps, run.model.table("unsafe_calls")
    found = np.full(len(calls), NONE, np.int32)
    unsafe = np.flatnonzero((steps.source == format.UNSAFE_THREAD) | (steps.source == format.UNSAFE_SIGNAL))
    for loop in unique(calls.loop):
        rows, queued = np.flatnonzero(calls.loop == loop), unsafe[steps.loop[unsafe] == loop]
        queued = queued[np.argsort(steps.since[queued], kind="stable")]
        following = np.append(queued, NONE)[steps.since[queued].searchsorted(calls.time[rows] - 1e-6)]
        following[pick(steps.since, following, np.inf) > calls.time[rows] + _STAMPING_SECONDS] = NONE
        found[rows] = following
    return found


def _describe(run: Run, row: int, step: int, late: float, count: int) -> Fault:
    model, calls = run.model, run.model.table("unsafe_calls")
    source, called = int(calls.source[row]), model.sites[calls.callback[row]].name
    who = "A signal handler" if source == format.UNSAFE_SIGNAL else "Another thread"
    what = "a library that used the loop" if calls.site[row] and calls.via[row] else f"{called}()"
    if called == "loop.call_soon" and "call_soon" not in model.sites.code(calls.site[row]):
        what = "a method of a future or a task"
    # uvloop wakes for the signal itself.
    wakes = "may not" if source == format.UNSAFE_SIGNAL else "does not"
    message = f"{who} called {what}, which is not thread-safe and {wakes} wake the loop"
    evidence = []
    if step != NONE:
        message += f": {model.actor(step)} ran {words.duration(late)} late"
        evidence = [Fact(f"{model.actor(step)} ran, once the loop was awake for another reason", step=step)]
    elif called not in ("loop.stop", "loop.call_later", "BaseEventLoop.call_later", "BaseEventLoop.call_at"):
        waited = model.processes[calls.process[row]].last_time - calls.time[row]
        message += f": what it queued had still not run {words.duration(waited)} later, when the record ends"
    return Fault(_place(run, row, step), f"{message}.", _FIXES.get(source, ""), evidence, count)


def _place(run: Run, row: int, step: int) -> Site:
    sites, calls = run.model.sites, run.model.table("unsafe_calls")
    if calls.site[row]:
        return sites[calls.site[row]]
    # The thread or the handler was the unsafe method itself, as in Timer(1, event.set).
    via = sites[calls.via[row]]
    if calls.via[row] and not via.file.endswith(_THREAD_FILES):
        return NO_SITE
    near = run.sites_around(step)
    called = bare_name(sites[calls.callback[row]])
    # A compiled future's methods have no frame.
    names = [called, "set_result", "set_exception", "cancel"] if called == "call_soon" else [called]
    found = next(filter(None, (run.passed_by_name(name, near) for name in names)), None)
    return found or next((sites[site] for site in near if sites.is_user[site]), NO_SITE)
