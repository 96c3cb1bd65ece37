"""A loop for runs that have nothing but tasks and timers, which is most of what a search does.

It takes the same steps at the same virtual times as the stock loop does under the hooks, without a selector
and without their layers of calls. At the first socket, thread or signal it turns into the stock loop.
"""

import asyncio
import math
import selectors
import sys
from collections import deque
from collections.abc import Coroutine
from contextvars import copy_context
from heapq import heappop, heappush
from types import BuiltinFunctionType, FunctionType
from typing import Any
from weakref import WeakSet

from aiowhy_probe.hooks.patching import TESTED_PYTHON
from aiowhy_probe.timing import loop_hooks, set_order
from aiowhy_probe.timing.poller import wake_time
from aiowhy_probe.timing.run import BUSY_POLLS, KEY_STRIDE, Run
from aiowhy_probe.timing.strands import KEY_MASK, STRAND
from aiowhy_probe.timing.virtual_clock import READING_COST, STEP_COST

_new = object.__new__
_Task, _Future, _Handle, _TimerHandle = asyncio.Task, asyncio.Future, asyncio.Handle, asyncio.TimerHandle
_WAKE_SLEEPER = loop_hooks.WAKE_SLEEPER
_LONGEST_POLL = asyncio.base_events.MAXIMUM_SELECT_TIMEOUT  # type: ignore[attr-defined]
_RELAY_MODULES = ("asyncio.futures", "asyncio.tasks")
_STEP_TYPES = {
    BuiltinFunctionType,
    *(t for t in object.__subclasses__() if t.__name__ == "TaskStepMethWrapper"),
}
_STOP_WHEN_DONE = asyncio.base_events._run_until_complete_cb  # type: ignore[attr-defined]
_StockLoop: Any = asyncio.SelectorEventLoop


class _NeedsStock:
    """An attribute that only the stock loop has."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, loop: Any, owner: type | None = None) -> Any:
        if loop is None:
            return self
        loop.become_stock()
        return getattr(loop, self._name)


class QuickLoop(_StockLoop):  # type: ignore[misc]
    _stopping: bool
    _thread_id: int | None
    _selector, _scheduled, _ssock, _csock = _NeedsStock(), _NeedsStock(), _NeedsStock(), _NeedsStock()
    _transports, _signal_handlers, _unix_server_sockets = _NeedsStock(), _NeedsStock(), _NeedsStock()

    def __init__(self, run: Run, template: dict[str, Any]) -> None:
        """`template` holds the attributes of a new stock loop that need no copy."""
        self.__dict__ = template.copy()
        self._ready: deque[Any] = deque()
        self._asyncgens: Any = set()
        # Equal deadlines fall back on comparing handles, so they come out as from the stock loop's heap.
        self._timers: list[tuple[float, Any]] = []
        self._run, self._clock = run, run.clock
        self.time = run.clock.read

    def become_stock(self) -> None:
        if type(self) is not QuickLoop:
            return
        loop: Any = self
        state, loop.__dict__, loop.__class__ = vars(loop), {}, _StockLoop
        _StockLoop.__init__(loop, selectors.DefaultSelector())
        kept = state.keys() & vars(loop).keys() - {"_internal_fds", "_asyncgens"}
        vars(loop).update({name: state[name] for name in kept})
        loop._scheduled = [timer for _, timer in state["_timers"]]
        loop._asyncgens.update(state["_asyncgens"])
        # Methods that were looked up before the change are still called after it.
        loop._run, loop._clock, loop._timers = state["_run"], state["_clock"], None
        loop._run.is_quick = False

    def _asyncgen_firstiter_hook(self, generator: Any) -> None:
        if type(self._asyncgens) is set:
            self._asyncgens = WeakSet()
        _StockLoop._asyncgen_firstiter_hook(self, generator)

    def set_debug(self, enabled: bool) -> None:
        QuickLoop.become_stock(self)
        self.set_debug(enabled)

    def set_task_factory(self, factory: Any) -> None:
        QuickLoop.become_stock(self)
        self.set_task_factory(factory)

    def run_main(self, main: Coroutine[Any, Any, object]) -> None:
        """`run_until_complete`, for a new loop and a coroutine."""
        task = self.create_task(main)
        task._log_destroy_pending = False
        task.add_done_callback(_STOP_WHEN_DONE)
        hooks = sys.get_asyncgen_hooks()
        self._thread_id = self._run.main_thread
        sys.set_asyncgen_hooks(self._asyncgen_firstiter_hook, self._asyncgen_finalizer_hook)
        asyncio._set_running_loop(self)
        try:
            while not self._stopping:
                self._run_once()
        finally:
            self._stopping, self._thread_id = False, None
            asyncio._set_running_loop(None)
            sys.set_asyncgen_hooks(*hooks)
            task.remove_done_callback(_STOP_WHEN_DONE)
            if task.done() and not task.cancelled():
                task.exception()
        if not task.done():
            raise RuntimeError("Event loop stopped before Future completed.")
        task.result()

    def _write_to_self(self) -> None:
        """It never blocks, so nothing has to wake it."""

    def create_task(self, coro: Any, **options: Any) -> Any:
        if self._closed or "eager_start" in options:
            QuickLoop.become_stock(self)
            return self.create_task(coro, **options)
        run = self._run
        parent = run.stepping or run.strand_here() or run.root
        task: Any = _Task(coro, loop=self, **options) if options else _Task(coro, loop=self)
        task._aiowhy_strand = parent.child()
        if not hasattr(task, set_order.HASH):
            task._aiowhy_hash = run.hashed = run.hashed + 1
        return task

    def create_future(self) -> Any:
        return _Future(loop=self)

    def call_soon(self, callback: Any, *args: Any, context: Any = None) -> Any:
        if self._closed:
            self._check_closed()
        # Every step comes through here, and the constructor's two calls would show in the search's speed.
        handle: Any = _new(_Handle)
        handle._callback = callback
        handle._args = args
        handle._loop = self
        handle._context = copy_context() if context is None else context
        handle._cancelled = False
        handle._repr = handle._source_traceback = None
        self._ready.append(handle)
        return handle

    def call_later(self, delay: float, callback: Any, *args: Any, context: Any = None) -> Any:
        if self._run.counts_sleeps and callback is _WAKE_SLEEPER:
            delay += loop_hooks.longer_sleep(self._run, delay, sys._getframe(1))
        clock = self._clock
        clock.base += READING_COST
        return _add_timer(
            self, (clock.peek() if clock.flowed else clock.base) + delay, callback, args, context
        )

    def call_at(self, when: float, callback: Any, *args: Any, context: Any = None) -> Any:
        return _add_timer(self, when, callback, args, context)

    def _add_timer(self, when: float, callback: Any, args: tuple[Any, ...], context: Any) -> Any:
        if self._closed or self._timers is None:
            return _StockLoop.call_at(self, when, callback, *args, context=context)
        timer: Any = _TimerHandle(when, callback, args, self, context)
        timer._scheduled = True
        heappush(self._timers, (when, timer))
        return timer

    def _run_once(self) -> None:
        """Many turns, until the loop is stopped. `Poller.poll` and `begin_step` are spelled out here."""
        run, clock, ready, timers = self._run, self._clock, self._ready, self._timers
        delays, poll_limit, take = run.delays, run.plan.poll_limit, ready.popleft
        while True:
            while timers and timers[0][1]._cancelled:
                heappop(timers)[1]._scheduled = False
                self._timer_cancelled_count -= 1
            due = 0.0
            if not ready and not self._stopping:
                due = timers[0][0] if timers else math.inf
            if due == math.inf or not run.is_quick or clock.flowed:
                QuickLoop.become_stock(self)
                return
            if due:
                now = clock.base = clock.base + READING_COST
                due = wake_time(now, min(due - now, _LONGEST_POLL)) if due > now else 0.0
            if due:
                run.idle_at = run.polls
            key = (run.last_key * KEY_STRIDE + 1) & KEY_MASK
            if key in delays or run.polls >= poll_limit or run.polls - run.idle_at >= BUSY_POLLS:
                late = run.before_poll()
                clock.base += late
            else:
                run.polls += 1
                run.last_key = key
                clock.readings = 0
            now = clock.base = (due if due > clock.base else clock.base) + READING_COST
            while timers and timers[0][0] <= now:
                timer = heappop(timers)[1]
                timer._scheduled = False
                ready.append(timer)

            for _ in range(len(ready)):
                handle = take()
                if handle._cancelled:
                    continue
                callback = handle._callback
                form = type(callback)
                if form is FunctionType and callback.__module__ in _RELAY_MODULES:
                    task = None
                    clock.base += STEP_COST
                elif form in _STEP_TYPES and type(task := callback.__self__) is _Task:
                    clock.base += STEP_COST
                    strand = run.stepping = getattr(task, STRAND, None) or run.strand_of(task)
                    key = run.last_key = strand.position = strand.position + 1
                    run.order = hash((run.order, key))
                    if key in delays:
                        clock.base += run.take_delay(key)
                else:
                    task = loop_hooks.begin_step(run, callback)
                try:
                    if args := handle._args:
                        handle._context.run(callback, *args)
                    else:
                        handle._context.run(callback)
                except (SystemExit, KeyboardInterrupt):
                    raise
                except BaseException as error:
                    report = {
                        "message": f"Exception in callback {handle}",
                        "exception": error,
                        "handle": handle,
                    }
                    self.call_exception_handler(report)
                finally:
                    if task is not None:
                        run.stepping = None
                        if task.done():
                            run.note_ending(task)
            if self._stopping or type(self) is not QuickLoop:
                return

    def close(self) -> None:
        if self.is_running():
            raise RuntimeError("Cannot close a running event loop")
        self._closed = True
        self._ready.clear()
        self._timers.clear()


_add_timer = QuickLoop._add_timer


class QuickRunner:
    """Does what `asyncio.run` does, less the steps that would find nothing to do."""

    def __init__(self) -> None:
        loop = asyncio.new_event_loop()
        own = {name for name, value in vars(QuickLoop).items() if isinstance(value, _NeedsStock)}
        self._template = {name: value for name, value in vars(loop).items() if name not in own}
        self._template[set_order.IS_NEW] = True
        loop.close()
        self.is_usable = TESTED_PYTHON and type(loop) is _StockLoop and not loop.get_debug()
        # A program that has had to wait for real time is never left to a loop that cannot.
        self._has_waited = False

    def run(self, run: Run, main: Coroutine[Any, Any, object]) -> None:
        run.is_quick = not (run.surveying or self._has_waited)
        loop: Any = QuickLoop(run, self._template) if run.is_quick else _StockLoop()
        try:
            (loop.run_main if run.is_quick else loop.run_until_complete)(main)
        finally:
            try:
                if asyncio.all_tasks(loop):
                    asyncio.runners._cancel_all_tasks(loop)  # type: ignore[attr-defined]
                if loop._ready or loop._default_executor or loop._asyncgens:
                    loop.run_until_complete(loop.shutdown_asyncgens())
                    loop.run_until_complete(loop.shutdown_default_executor())
            finally:
                loop.close()
                self._has_waited |= run.clock.flowed
