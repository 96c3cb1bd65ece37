"""Why each step ran, with asyncio's relay callbacks folded into the cause that they carry."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from aiowhy.model.kinds import Canceller, Cause
from aiowhy.model.places import Site, Sites
from aiowhy.model.steps import Steps
from aiowhy.model.table import NONE, Codes, Flags, Indexes, Table, Times, one_of, pick, public_ids
from aiowhy.model.tasks import Tasks
from aiowhy_probe import format

# A relay that runs this long is worth seeing.
_NOTABLE_SECONDS = 0.05
# Libraries can poll with an endless chain of callbacks.
_LONGEST_RELAY = 12
_PROTOCOL_METHODS = ("connection_made", "connection_lost", "eof_received", "data_received")
_ASYNCIO_PLUMBING = ("_", "Stream", "BaseProtocol", "Subprocess", "Base")
_COMPILED_PLUMBING = ("Loop.", "UV", "_")


def _lookup(causes: dict[Cause, tuple[int, ...]]) -> Codes:
    table = np.zeros(256, np.uint8)
    for cause, codes in causes.items():
        table[list(codes)] = cause
    return table


_BY_ORIGIN = _lookup(
    {
        Cause.TASK_DONE: (format.TASK_DONE,),
        Cause.FUTURE: (format.FUTURE_DONE,),
        Cause.TIMER: (format.TIMER,),
        Cause.IO: (format.IO,),
        Cause.SIGNAL: (format.SIGNAL, format.UNSAFE_SIGNAL),
        Cause.THREAD: (format.THREAD, format.UNSAFE_THREAD),
    }
)
# Waits that only one kind of thing can end.
_BY_WAIT = _lookup(
    {
        Cause.YIELDED: (format.YIELD,),
        Cause.TIMER: (format.SLEEP,),
        Cause.LOCK: (format.LOCK, format.SEMAPHORE),
        Cause.QUEUE: (format.QUEUE_GET, format.QUEUE_PUT, format.QUEUE_JOIN),
        Cause.EVENT: (format.EVENT, format.CONDITION, format.BARRIER, format.FREE_THREAD),
        Cause.TASK_DONE: (format.TASK_GROUP,),
        Cause.THREAD: (format.EXECUTOR,),
        Cause.IO: (format.PROCESS, format.SOCKET),
    }
)


def _is_relay(callback: Site) -> bool:
    """Plumbing, as against a callback that the user chose: their own, a builtin, or one like Event.set."""
    if callback.is_user or not callback.function:
        return False
    name = callback.function.rpartition(".")[2]
    is_private = name.startswith("_") or "<locals>" in callback.function
    if callback.is_asyncio:
        return is_private or name in _PROTOCOL_METHODS or callback.function.startswith(_ASYNCIO_PLUMBING)
    return bool(callback.file) or is_private or callback.function.startswith(_COMPILED_PLUMBING)


def _is_builtin(callback: Site) -> bool:
    return bool(callback.function) and not callback.file


class Causes:
    """Columns by step."""

    def __init__(self, steps: Steps, tasks: Tasks, sites: Sites, table: Callable[[str], Table]) -> None:
        self._steps, self._tasks, self._sites = steps, tasks, sites
        self._cancels, self._output, self._calls = table("cancels"), table("output"), table("calls")

    @cached_property
    def relay(self) -> Flags:
        """Steps of asyncio and libraries that only pass a cause on."""
        steps, sites = self._steps, self._sites
        relay: Flags = sites.flags(_is_relay)[steps.callback] | pick(self._tasks.internal, steps.task, False)
        # The probe's own callback has no site.
        relay |= (steps.task == NONE) & (steps.callback == 0)
        # A builtin is plumbing too where it tidies up after a task, or a library's thread has sent it.
        builtins = np.flatnonzero(sites.flags(_is_builtin)[steps.callback])
        source = steps.source[builtins]
        sent = source == format.THREAD
        sent[sent] = pick(self._calls.site, steps.link[builtins[sent]], 0) == 0
        relay[builtins[sent | (source == format.TASK_DONE)]] = True
        return relay

    @cached_property
    def shown(self) -> Flags:
        """The steps of the story: all but the relays in which nothing of the user's happened."""
        steps, tasks = self._steps, self._tasks
        shown = ~self.relay
        relays = np.flatnonzero(self.relay)
        shown[relays[steps.end[relays] - steps.start[relays] >= _NOTABLE_SECONDS]] = True
        shown[relays[steps.task[relays] != NONE]] = False
        made_by_user = tasks.step[
            (tasks.site != 0) & ~tasks.internal & (pick(steps.source, tasks.step, 0) != format.THREAD)
        ]
        for notable in (self._output.step, made_by_user, self._cancels.step[self._cancels.site != 0]):
            shown[notable[notable != NONE]] = True
        shown[steps.carried] = False
        return shown

    @cached_property
    def id(self) -> Indexes:
        """The number by which users know each step."""
        return public_ids(self.shown)

    @cached_property
    def root(self) -> Indexes:
        """The first of the relays that led to each step, or the step itself. Its source is the real one."""
        steps = self._steps
        root = np.arange(len(steps), dtype=np.int32)
        relayed = pick(self.relay, steps.queued_by, False) & (steps.source <= format.EAGER)
        moving = np.flatnonzero(relayed).astype(np.int32)
        for _ in range(_LONGEST_RELAY):
            root[moving] = steps.queued_by[root[moving]]
            moving = moving[relayed[root[moving]]]
        return root

    @cached_property
    def since(self) -> Times:
        """When each step's cause came about. A late timer holds up a relay, and only through it the task."""
        steps = self._steps
        return np.where(steps.source == format.EAGER, steps.start, steps.since[self.root])

    @cached_property
    def step(self) -> Indexes:
        """The shown step that made each one runnable. For a timer, the step that set it."""
        steps = self._steps
        cause = steps.queued_by.copy()
        moving = np.flatnonzero(~pick(self.shown, cause, True))
        for _ in range(_LONGEST_RELAY):
            cause[moving] = steps.queued_by[cause[moving]]
            moving = moving[~pick(self.shown, cause[moving], True)]
        cause[moving] = NONE
        return cause

    @cached_property
    def shown_before(self) -> Indexes:
        """For each shown step, the shown step before it on its loop."""
        order = self._steps.by_loop.order
        order = order[self.shown[order]]
        loops = self._steps.loop[order]
        before = np.full(len(self._steps), NONE, np.int32)
        before[order[1:]] = np.where(loops[1:] == loops[:-1], order[:-1], NONE)
        return before

    @cached_property
    def cancel(self) -> Indexes:
        """The row of `cancels` that arrived in each step."""
        rows = np.flatnonzero(self._cancels.delivered != NONE)[::-1]
        cancel = np.full(len(self._steps), NONE, np.int32)
        cancel[self._cancels.delivered[rows]] = rows
        return cancel

    @cached_property
    def timeout(self) -> Indexes:
        """For each row of `cancels` that a timeout made, its row of `timers`. A timeout of 0 has no timer."""
        steps, step = self._steps, self._cancels.step
        root = pick(self.root, step)
        fired = (self._cancels.by == Canceller.TIMEOUT) & (pick(steps.source, root, 0) == format.TIMER)
        # Python 3.11's wait_for cancels from inside the task, which other timers can wake too.
        fired &= one_of(pick(steps.waited, step, 0), format.NO_TASK, format.TASK)
        return np.where(fired, pick(steps.link, root), NONE)

    @cached_property
    def kind(self) -> Codes:
        """A Cause."""
        steps, tasks = self._steps, self._tasks
        waited, is_task = steps.waited, steps.task != NONE
        origin = steps.source[self.root]
        # A job that is over before asyncio looks is handed back by the loop's own thread.
        hands_back = self._sites.flags(lambda site: site.function == "_chain_future.<locals>._set_state")
        origin[hands_back[steps.callback][self.root] & (origin == format.QUEUED)] = format.THREAD

        kind: Codes = _BY_WAIT[waited]
        foreign = (steps.source >= format.SIGNAL) & (steps.source != format.OUTSIDE)
        kind[foreign] = 0
        np.copyto(kind, _BY_ORIGIN[origin], where=kind == 0)
        queued = (kind == 0) & one_of(
            origin, format.QUEUED, format.FUTURE_CANCELLED, format.EAGER, format.OUTSIDE
        )
        kind[queued & (waited != format.NO_TASK)] = Cause.FUTURE
        kind[queued & ~is_task] = Cause.CREATED
        kind[(waited == format.TASK) & (self.root == np.arange(len(steps), dtype=np.int32))] = Cause.TASK_DONE

        requested = (self.cancel != NONE) & (waited != format.YIELD)
        # A request that found the task queued already is not what woke it.
        asked = np.flatnonzero(requested)
        root = self.root[asked]
        waker = np.where(steps.source[root] <= format.EAGER, steps.queued_by[root], NONE)
        requested[asked] = self._cancels.time[self.cancel[asked]] <= pick(steps.end, waker, np.inf)
        future_cancelled = steps.source == format.FUTURE_CANCELLED
        kind[future_cancelled & (requested | (waited != format.TASK))] = Cause.CANCELLED
        kind[requested & ((waited == format.GATHER) | (steps.source >= format.IO))] = Cause.CANCELLED
        kind[steps.source == format.UNKNOWN] = Cause.UNKNOWN
        kind[tasks.first_step[(tasks.first_step != NONE) & ~tasks.older]] = Cause.CREATED
        return kind
