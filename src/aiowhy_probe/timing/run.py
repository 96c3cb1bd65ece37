"""One run under one plan: where it has got to, and what it will report."""

import asyncio
import random
import sys
import weakref
from _thread import get_ident, get_native_id
from collections.abc import Callable
from contextlib import suppress
from time import monotonic as real_monotonic
from time import sleep as real_sleep
from typing import Any, NoReturn

from aiowhy_probe import clock as record_clock
from aiowhy_probe.hooks import hangs
from aiowhy_probe.timing import plan as kinds
from aiowhy_probe.timing import survey, threads
from aiowhy_probe.timing.keeper import Keeper, Waiter
from aiowhy_probe.timing.outside import Outside
from aiowhy_probe.timing.plan import Outcome, Place, Plan, Site
from aiowhy_probe.timing.poller import Poller
from aiowhy_probe.timing.strands import BETWEEN_JOBS, KEY_MASK, STRAND, Strand
from aiowhy_probe.timing.virtual_clock import VirtualClock

# Real seconds for which a standstill must last to be called a deadlock.
_STANDSTILL = {kinds.VIRTUAL: 0.02, kinds.FAST_FORWARD: 0.3, kinds.REAL: 0.3}
BUSY_POLLS = 2048
_BUSY_COST = 2**-28
KEY_STRIDE = 48271
_MOST_PLACES = 20_000
_LONGEST_MESSAGE = 2000


class Surroundings:
    """What outlasts a run: the clock, and the threads and children that were there before."""

    def __init__(self) -> None:
        self.clock = VirtualClock()
        self.outside = Outside()
        self.bystanders = set(threads.thread_ids()) - {get_native_id()}
        self.run: Run | None = None
        self.replaced_uvloop = False
        self.open_loops: weakref.WeakSet[Any] = weakref.WeakSet()

    def rewind_timers(self) -> None:
        """Back on the real clock, a loop that lives on must not wait out the time that was skipped."""
        ahead = self.clock.peek() - real_monotonic()
        for loop in self.open_loops:
            for timer in loop._scheduled:
                timer._when -= ahead


class Run:
    def __init__(self, plan: Plan, surroundings: Surroundings, end: Callable[["Run"], NoReturn]) -> None:
        """`end` stops the program when it hangs."""
        self.plan = plan
        self.delays = plan.delays
        self.surroundings = surroundings
        self.clock = surroundings.clock
        self.is_virtual = plan.clock == kinds.VIRTUAL
        self.started = self.clock.restart(always_flows=not self.is_virtual)
        self.outcome = Outcome()
        self.surveying = plan.survey
        self.counts_sleeps = plan.survey or plan.lengthens_sleeps
        self.main_thread = get_ident()
        self.root = Strand(0)
        # Whether a QuickLoop may go on, and the strand of the task that it is stepping.
        self.is_quick = False
        self.stepping: Strand | None = None
        self.order = self.last_key = self.polls = self.hashed = 0
        # The count of polls when a loop last had to wait.
        self.idle_at = 0
        self.last_site = Site("")
        # From a survey: the user's line that began each strand, by its id.
        self._origins: dict[int, Site] = {}
        self.signals: set[str] = set()
        self.failed: list[weakref.ref[Any]] = []
        self.pollers: dict[Any, Poller] = {}
        # The strands of threads, by their ident, while they work for this run.
        self.thread_strands: dict[int, Strand] = {self.main_thread: self.root}
        self._keeper: Keeper | None = None
        self._end = end
        if plan.seed is not None:
            random.seed(plan.seed)
        self._random_state = plan.survey and not plan.delays and random.getstate()
        self.clock.notes_readers = bool(self._random_state)

    @property
    def keeper(self) -> Keeper:
        if self._keeper is None:
            around = self.surroundings
            self._keeper = Keeper(self.clock, around.outside, around.bystanders, self._on_standstill)
            self._keeper.may_skip = self.plan.clock != kinds.REAL
        return self._keeper

    def poller_of(self, loop: Any) -> Poller:
        poller = self.pollers.get(loop)
        if poller is None:
            poller = self.pollers[loop] = Poller(self, loop, len(self.pollers))
        return poller

    def has_threads(self) -> bool:
        """Whether a loop must let other threads settle before each batch, for the order to be repeatable."""
        if not self.is_virtual:
            return bool(self.keeper.waiters)
        return len(self.thread_strands) > 1

    def forget_idle_threads(self) -> None:
        """Only a new job wakes a pool's idle worker, so until then nobody needs to look at it."""
        idle = (self.root, BETWEEN_JOBS)
        if self.keeper.is_calm and all(strand in idle for strand in list(self.thread_strands.values())):
            self.thread_strands = {self.main_thread: self.root}

    def strand_here(self) -> Strand | None:
        """The strand of the running task or thread. A thread that is none of the run's has none."""
        loop = asyncio._get_running_loop()
        task = loop and asyncio.current_task(loop)
        return self.strand_of(task) if task else self.thread_strands.get(get_ident())

    def strand_of(self, task: Any) -> Strand:
        strand: Strand | None = getattr(task, STRAND, None)
        if strand is None:
            # It was made by calling Task itself, or before the run.
            strand = self.root.branch(survey.task_name(task))
            setattr(task, STRAND, strand)
        return strand

    def note_origin(self, strand: Strand) -> None:
        """The running code begins this strand. If none of it is the user's, its own origin counts."""
        if self.surveying:
            site, parent = survey.site_of_stack(sys._getframe(1)), self.strand_here()
            self._origins[strand.id] = site if site.line or parent is None else self.origin_of(parent)

    def origin_of(self, strand: Strand) -> Site:
        return self._origins.get(strand.id, Site(""))

    def delay_at(self, key: int, kind: str, locate: Callable[[Any], Site], subject: Any) -> float:
        """Pass a place, and return by how much the plan delays it. `locate(subject)` gives its site."""
        if self.surveying and (self.has_room() or key in self.delays):
            self.outcome.places.append(Place(key, kind, self.clock.peek() - self.started, locate(subject)))
        return self.take_delay(key)

    def take_delay(self, key: int) -> float:
        delay = self.delays.get(key)
        if delay is None or key in self.outcome.applied:
            return 0.0
        self.outcome.applied.append(key)
        return delay

    def has_room(self) -> bool:
        return len(self.outcome.places) < _MOST_PLACES

    def note_deadline(self, when: float) -> None:
        if self.has_room():
            self.outcome.deadlines.append(when - self.started)

    def before_poll(self) -> float:
        """Count a turn of a loop, and return by how much the plan holds it up."""
        self.polls += 1
        self.clock.readings = 0
        if self.polls > self.plan.poll_limit and self.clock.peek() - self.started > self.plan.time_limit:
            self.hang(kinds.ENDLESS)
        if self.is_virtual and (busy := self.polls - self.idle_at) > BUSY_POLLS:
            # A loop that never waits may be polling for a moment that tiny steps would take ages to reach.
            self.clock.base += busy * _BUSY_COST
        # Counted on from the latest step, so that turns without a step have keys of their own.
        key = self.last_key = (self.last_key * KEY_STRIDE + 1) & KEY_MASK
        return self.delay_at(key, kinds.LOOP, Site._make, self.last_site)

    def stall(self, seconds: float, rank: int = 0) -> None:
        """Block the calling thread, while the others go on."""
        if self.plan.clock == kinds.REAL:
            real_sleep(seconds)
        elif (
            self.is_virtual and len(self.thread_strands) == 1 and not self.surroundings.outside.has_children()
        ):
            self.clock.skip_to(self.clock.peek() + seconds)
        else:
            self.keeper.wait(Waiter(self.clock.peek() + seconds, rank))

    def note_ending(self, task: Any) -> None:
        """Note a task that did anything but return in peace."""
        if task.cancelled():
            self.signals.add(f"cancelled {survey.task_name(task)}")
        elif task._exception is not None:
            self.signals.add(f"failed {survey.task_name(task)} {type(task._exception).__name__}")
            self.failed.append(weakref.ref(task))
        if task.cancelling() and not task.cancelled():
            self.signals.add(f"outlived a cancel {survey.task_name(task)}")

    def note_error(self, error: BaseException) -> None:
        outcome = self.outcome
        if outcome.ending == kinds.PASSED:
            outcome.ending = kinds.RAISED
            outcome.error, outcome.message, outcome.site = _described(error)

    def note_thread_error(self, error: BaseException) -> None:
        """An exception ended one of the run's threads. Python prints it, and the exit status stays 0."""
        name, _, site = crash = _described(error)
        signal = f"thread raised {name} {site}"
        if signal not in self.signals:
            self.signals.add(signal)
            self.outcome.thread_errors.append(crash)

    def _on_standstill(self, seconds: float) -> None:
        if not self.plan.ends_deadlocks or not self.pollers:
            return
        listening = self.surroundings.outside.listening
        # On the real clock a client may yet come, so a server is left to run into its limit.
        if listening and not self.is_virtual:
            return
        is_certain = self.is_virtual and threads.is_alone() and not listening
        if is_certain or seconds >= _STANDSTILL[self.plan.clock]:
            if not listening:
                # The run ends before a recording of it could see this for itself.
                hangs.note_stranded(record_clock.now())
            self.hang(kinds.DEADLOCKED)

    def hang(self, ending: str, site: Site | None = None) -> NoReturn:
        outcome = self.outcome
        if outcome.ending not in (kinds.DEADLOCKED, kinds.ENDLESS):
            outcome.ending, outcome.error, outcome.message = ending, "", ""
            # uvloop, where it is kept, has no poller.
            loops = filter(None, {*self.pollers, asyncio._get_running_loop()})
            tasks = [task for loop in loops for task in asyncio.all_tasks(loop)]
            outcome.site = site if site and site.line else survey.site_of_hang(tasks)
            outcome.listening = self.surroundings.outside.listening
        self._end(self)

    def finish(self) -> Outcome:
        if self._keeper is not None:
            self._keeper.closed = True
        for loop in self.pollers:
            if not loop.is_closed():
                self.surroundings.open_loops.add(loop)
                # A task that lives on, as a wider fixture's does, must have the same keys in every run.
                for survivor in asyncio.all_tasks(loop):
                    with suppress(AttributeError):
                        delattr(survivor, STRAND)
        for reference in self.failed:
            if (task := reference()) is not None and task._log_traceback:
                self.signals.add(f"unretrieved {survey.task_name(task)}")
        outcome = self.outcome
        outcome.order, outcome.polls = self.order, self.polls
        outcome.duration = self.clock.peek() - self.started
        outcome.signals = frozenset(self.signals)
        outcome.read_clock = self.clock.was_read
        outcome.drew_at_random = bool(self._random_state) and self._random_state != random.getstate()
        outcome.waited = self.clock.flowed
        outcome.replaced_uvloop = self.surroundings.replaced_uvloop
        return outcome


def _described(error: BaseException) -> tuple[str, str, Site | None]:
    """The type, message and line of an exception, or of the first in a group."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    try:
        message = str(error).strip()[:_LONGEST_MESSAGE]
    except Exception:
        message = ""
    return type(error).__name__, message, survey.site_of_error(error)
