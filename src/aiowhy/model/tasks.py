"""Every task, as columns."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from aiowhy.model.cancels import taken_back
from aiowhy.model.kinds import Canceller, End, Start
from aiowhy.model.places import Site, Sites
from aiowhy.model.steps import Steps
from aiowhy.model.table import NONE, Codes, Flags, Groups, Indexes, Table, Times, pick, public_ids, unique
from aiowhy_probe import format

_SHUTDOWN = ("shutdown_asyncgens", "shutdown_default_executor")
# The tasks that asyncio makes inside its own calls for servers and child processes.
_HELPERS = (
    "_accept_connection2",
    "_create_server_getaddrinfo",
    "_connect_pipes",
    "_feed_stdin",
    "_read_stream",
    "_noop",
)
# Libraries' coroutines, by what they are to the user.
_PLAIN_NAMES = {
    ".run_asgi": "request",
    "RequestHandler._handle_request": "request",
    "SystemRoute._handle": "request",
    "RequestHandler.start": "connection",
    "TaskHandle._run_coro": "anyio task",
    "TestRunner._call_in_runner_task": "test runner",
    "async_generator_athrow": "generator clean-up",
}
# One task of anyio's runs fixtures and tests in turn, so none of them can lend it a name.
_TESTS_IN_TURN = "TestRunner._run_tests_and_fixtures"
_CALL_NEXT = ".call_next.<locals>.coro"
# How far to follow a cancellation from a task to the one that awaits it.
_LONGEST_SPREAD = 64
_ENDS = np.zeros(256, np.uint8)
_ENDS[[format.RETURNED, format.RAISED]] = End.RETURNED, End.RAISED
_ENDS[[format.CANCELLED, format.NEVER_STARTED]] = End.CANCELLED


class Tasks:
    """In order of creation, process by process."""

    def __init__(self, recorded: Table, steps: Steps, sites: Sites, table: Callable[[str], Table]) -> None:
        self._steps, self._sites, self._table = steps, sites, table
        # The site at which its coroutine is defined.
        self.coroutine: Indexes = recorded.coroutine
        # The step that created it, and when.
        self.step: Indexes = recorded.step
        self.time: Times = recorded.time
        # What the user called to create it, such as gather; or the library line that did.
        self.via: Indexes = recorded.via
        # Created before the recording began, or before the part of it that was kept.
        self.older: Flags = recorded.older
        # Only a damaged trace has a parent that follows its child, and chains of parents must end.
        self.parent: Indexes = recorded.parent
        self.parent[self.parent >= np.arange(len(self), dtype=np.int32)] = NONE
        # The user's line that created it, or else that had a thread's call or a timer create it.
        self.site: Indexes = recorded.site.copy()
        unplaced = np.flatnonzero((self.site == 0) & (self.parent == NONE))
        for source, name in ((format.THREAD, "calls"), (format.TIMER, "timers")):
            made = unplaced[pick(steps.source, self.step[unplaced], 0) == source]
            self.site[made] = pick(table(name).site, steps.link[self.step[made]], 0)
        bounds = steps.by_task.keys.searchsorted(np.arange(len(self) + 1, dtype=np.int32))
        ran = bounds[1:] > bounds[:-1]
        self.first_step: Indexes = pick(steps.by_task.order, np.where(ran, bounds[:-1], NONE))
        self.last_step: Indexes = pick(steps.by_task.order, np.where(ran, bounds[1:] - 1, NONE))
        self.loop: Indexes = np.where(ran, pick(steps.loop, self.first_step), recorded.loop)

    def __len__(self) -> int:
        return len(self.coroutine)

    def steps_of(self, task: int) -> Indexes:
        return self._steps.by_task.of(task)

    def made_through(self, function: str) -> Flags:
        """The tasks that this function of asyncio's made."""
        return self._sites.flags(lambda via: via.is_asyncio and via.function == function)[self.via]

    @cached_property
    def start(self) -> Codes:
        """A Start. An older task counts as lazy: nothing shows how it began."""
        start = np.zeros(len(self), np.uint8)
        start[pick(self._steps.source, self.first_step, 0) == format.EAGER] = Start.EAGER
        start[(self.first_step == NONE) & ~self.older] = Start.NEVER
        start[pick(self._steps.state, self.first_step, 0) == format.NEVER_STARTED] = Start.NEVER
        return start

    @cached_property
    def end(self) -> Codes:
        """An End."""
        end: Codes = _ENDS[pick(self._steps.state, self.last_step, 0)]
        collected = self._table("collected").task
        collected = collected[collected != NONE]
        end[collected[end[collected] == End.PENDING]] = End.COLLECTED
        return end

    @cached_property
    def cancel(self) -> Indexes:
        """For a cancelled task, the row of `cancels` that ended it: the first of those that arrived last."""
        cancels = self._table("cancels")
        rows = np.lexsort((-np.arange(len(cancels)), cancels.delivered))
        spent = taken_back(cancels, self._table("uncancels"), self._sites)
        rows = rows[(cancels.task[rows] != NONE) & ~spent[rows]]
        cancel = np.full(len(self), NONE, np.int32)
        cancel[cancels.task[rows]] = rows
        # A task also ends cancelled when what it awaits is cancelled, with no request of its own.
        infected = pick(self._steps.source, self.last_step, 0) == format.FUTURE_CANCELLED
        infected[cancels.task[spent & (cancels.delivered == pick(self.last_step, cancels.task))]] = False
        cancel[infected & (pick(cancels.delivered, cancel) != self.last_step)] = NONE
        cancel[self.end != End.CANCELLED] = NONE
        return cancel

    @cached_property
    def infected_in(self) -> Indexes:
        """The step in which a task with no request of its own may have met its CancelledError, or NONE.

        Steps of cleaning up can follow it.
        """
        steps, delivered = self._steps, self._table("cancels").delivered
        asked = np.zeros(len(steps), np.bool_)
        asked[delivered[delivered != NONE]] = True
        infected_in = np.where(pick(asked, self.last_step, True), NONE, self.last_step)
        found = np.flatnonzero((steps.source == format.FUTURE_CANCELLED) & ~asked & (steps.task != NONE))
        infected_in[steps.task[found]] = found
        return infected_in

    @cached_property
    def cancelled_by(self) -> Codes:
        """A Canceller."""
        steps, cancels = self._steps, self._table("cancels")
        by: Codes = pick(cancels.by, self.cancel, Canceller.NOBODY)
        unasked = np.flatnonzero((by == 0) & (self.end == End.CANCELLED))
        if not len(unasked):
            return by
        unasked = unasked[self.infected_in[unasked] != NONE]
        last = self.infected_in[unasked]
        waker = np.where(steps.source[last] <= format.FUTURE_DONE, steps.queued_by[last], NONE)
        # What a callback cancelled along with a task, as a timeout does, went for the same reason.
        on_behalf = np.full(len(steps), Canceller.CALLBACK, np.uint8)
        on_behalf[cancels.step[cancels.step != NONE]] = cancels.by[cancels.step != NONE]
        direct = pick(on_behalf, waker, Canceller.CALLBACK)
        direct[pick(steps.task, waker) != NONE] = Canceller.TASK
        by[unasked] = np.where(steps.source[last] == format.FUTURE_CANCELLED, direct, Canceller.NOBODY)
        # One that awaited a cancelled task owes its end to whoever cancelled that.
        ending = self._past_relays(waker)
        origin = pick(steps.task, ending)
        awaited = (pick(self.last_step, origin) == ending) & (pick(self.end, origin, 0) == End.CANCELLED)
        awaited &= (steps.waited[last] == format.TASK) | (ending != waker)
        heirs, origin = unasked[awaited], origin[awaited]
        for _ in range(_LONGEST_SPREAD):
            inherited = np.where(by[origin], by[origin], by[heirs])
            if np.array_equal(by[heirs], inherited):
                break
            by[heirs] = inherited
        return by

    def _past_relays(self, wakers: Indexes) -> Indexes:
        """The steps behind the done-callbacks by which gather() and shield() pass on a task's end."""
        steps, of_asyncio = self._steps, self._sites.flags(lambda site: site.is_asyncio)
        for _ in range(_LONGEST_SPREAD):
            relayed = of_asyncio[pick(steps.callback, wakers, 0)]
            relayed &= pick(steps.source, wakers, 0) <= format.FUTURE_DONE
            if not relayed.any():
                break
            wakers = np.where(relayed, pick(steps.queued_by, wakers), wakers)
        return wakers

    def failure(self, task: int) -> dict[str, Any] | None:
        """What it raised: `type`, `message`, and `traceback` as sites, outermost first."""
        failures = self._table("failures")
        return next((failures.values[row] for row in failures.where("task", task)), None)

    @cached_property
    def internal(self) -> Flags:
        """asyncio's own housekeeping, such as its shutdown tasks."""
        return self._sites.flags(_is_housekeeping)[self.coroutine]

    def closes_generator(self, task: int) -> bool:
        """Whether asyncio made it to close an async generator that was left unfinished."""
        if self._sites[self.coroutine[task]].function != "async_generator_athrow" or self.site[task]:
            return False
        return bool(self.parent[task] == NONE or self.internal[self.parent[task]])

    @cached_property
    def communicating(self) -> Indexes:
        """The steps that paused in communicate(), which gathers asyncio's tasks for a child's pipes."""
        tends = self._sites.flags(
            lambda site: _is_housekeeping(site) and site.function.startswith("Process.")
        )
        steps = unique(self.step[tends[self.coroutine]])
        communicating: Indexes = steps[pick(self._steps.state, steps, 0) == format.GATHER]
        return communicating

    @cached_property
    def id(self) -> Indexes:
        return public_ids(~self.internal)

    @cached_property
    def handler(self) -> Indexes:
        """For a library's task, a site in the user's function that it serves, such as a request's handler."""
        handlers = self._table("handlers")
        known = handlers.task != NONE
        handler = np.zeros(len(self), np.int32)
        handler[handlers.task[known]] = handlers.site[known]
        self._name_by_pauses(handler)
        # Starlette runs the rest of a request in a task of its own, and the first stays in the middleware.
        for task in sorted(task for task, name in self.given_names.items() if name.endswith(_CALL_NEXT)):
            if (parent := self.parent.item(task)) != NONE:
                handler[task], handler[parent] = handler[parent], self.site[task]
        return handler

    def _name_by_pauses(self, handler: Indexes) -> None:
        """The probe looks only at a task's early steps. Failing those, its first pause in the user's code."""
        nameless = np.append((handler == 0) & ~self._sites.is_user[self.coroutine], False)
        if nameless.any():
            paused = np.flatnonzero(nameless[self._steps.task] & (self._steps.site != 0))[::-1]
            handler[self._steps.task[paused]] = self._steps.site[paused]

    @cached_property
    def function(self) -> Indexes:
        """The site that says what the task is to the user: its handler, or else its coroutine."""
        return np.where(self.handler, self.handler, self.coroutine)

    @cached_property
    def given_names(self) -> dict[int, str]:
        names = self._table("names")
        # Python 3.13 can name a task "None" when a task factory is set.
        return {
            task: name
            for task, name in zip(names.task.tolist(), names.values, strict=True)
            if task != NONE and name != "None"
        }

    @cached_property
    def _naming(self) -> tuple[list[str], Indexes, Indexes]:
        """The distinct names, each task's name among them, and its number among any namesakes, or 0."""
        index: dict[str, int] = {}
        by_site = [
            index.setdefault(_default_name(self._sites[site]), len(index)) for site in range(len(self._sites))
        ]
        name = np.array(by_site, np.int32)[self.function]
        if (in_turn := self._sites.flags(lambda site: site.function == _TESTS_IN_TURN)).any():
            name[in_turn[self.coroutine]] = index.setdefault("the test", len(index))
        for task, given in self.given_names.items():
            # Libraries name tasks after a function and its module, which says no more than we can.
            function = self._sites[self.function[task]].function
            if "<locals>" not in given and not given.endswith(f".{function}"):
                name[task] = index.setdefault(given.removeprefix("__main__."), len(index))
        namesakes = Groups(name)
        ordinal = np.empty(len(self), np.int32)
        ordinal[namesakes.order] = np.arange(1, len(self) + 1) - namesakes.keys.searchsorted(namesakes.keys)
        ordinal[np.bincount(name, minlength=1)[name] == 1] = 0
        return list(index), name, ordinal

    @cached_property
    def names(self) -> list[str]:
        """The distinct names of the tasks that are shown."""
        names, name, _ = self._naming
        return [names[index] for index in unique(name[~self.internal]).tolist()]

    def name(self, task: int) -> str:
        """The name that the user gave it, or else its function's."""
        names, name, _ = self._naming
        return names[name.item(task)]

    def named(self, name: str) -> Indexes:
        names, by_task, _ = self._naming
        return np.flatnonzero(by_task == (names.index(name) if name in names else NONE))

    def label(self, task: int | np.integer) -> str:
        """Its name, numbered where others share it: `prepare #2`."""
        names, name, ordinal = self._naming
        base, number = names[name.item(task)], ordinal.item(task)
        return f"{base} #{number}" if number else str(base)

    @cached_property
    def groups(self) -> tuple[list[str], Indexes]:
        """The names of the tasks' functions, and each task's place in that list."""
        sites, inverse = np.unique(self.function, return_inverse=True)
        index: dict[str, int] = {}
        by_site = [index.setdefault(_default_name(self._sites[site]), len(index)) for site in sites]
        return list(index), np.array(by_site, np.int32)[inverse]


def _is_housekeeping(coroutine: Site) -> bool:
    name = coroutine.function.rpartition(".")[2]
    return not coroutine.is_user and name in (_HELPERS + _SHUTDOWN if coroutine.is_asyncio else _SHUTDOWN)


def _default_name(function: Site) -> str:
    if not function.is_user:
        for ending, name in _PLAIN_NAMES.items():
            if function.function.endswith(ending):
                return name
    return function.name or "unknown task"
