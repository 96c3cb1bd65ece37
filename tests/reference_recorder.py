"""A slow recorder that is easy to check by eye, to hold the real one against.

It shares no code with aiowhy. It sees steps by wrapping each coroutine, and reads each cause from the stack
of the code that does the waking, where aiowhy looks at what the woken task was waiting in.
"""

import asyncio
import sys
import traceback
from collections.abc import Coroutine
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import dataclass, field
from itertools import takewhile
from unittest.mock import patch

_PRIMITIVES = {
    "Lock": "lock",
    "Semaphore": "lock",
    "Event": "event",
    "Condition": "event",
    "Queue": "queue",
}


@dataclass(eq=False)
class TaskFacts:
    coroutine: str
    parent: TaskFacts | None
    line: int | None
    creator: Step | None
    start: str = "never"
    end: str = "pending"
    cancelled_by: str | None = None
    steps: int = 0
    # Who has asked to cancel it since its last step.
    requests: list = field(default_factory=list)
    # The same for each step that requests reached.
    delivered: list = field(default_factory=list)

    def take_back(self, canceller):
        for requests in reversed([*self.delivered, self.requests]):
            if canceller in requests:
                del requests[-1 - requests[::-1].index(canceller)]
                return

    @property
    def last_request(self):
        """The first of those that reached it last, and still stand."""
        return next((requests[0] for requests in reversed(self.delivered) if requests), None)


@dataclass(eq=False)
class Step:
    task: TaskFacts | None
    kind: str
    cause: Step | None
    text: str = ""
    paused_at: int | None = None


class Reference:
    def __init__(self, file):
        self.file = file
        self.tasks, self.steps = [], []
        self.step = None
        # The cause of the callback that the loop is running, as (kind, step).
        self.running = None
        self.constructing = []

    def write(self, text):
        if self.step:
            self.step.text += text

    def stack(self):
        """The frames of the current step or callback, innermost first."""
        frames = []
        for frame, _ in traceback.walk_stack(sys._getframe()):
            if frame.f_code.co_filename == __file__ and frame.f_code.co_name in ("resume", "run_callback"):
                break
            frames.append(frame)
        return frames

    def users_line(self, frames):
        return next((frame.f_lineno for frame in frames if frame.f_code.co_filename == self.file), None)

    @contextmanager
    def in_step(self, task, kind, cause):
        outer, self.step = self.step, Step(task, kind, cause)
        self.steps.append(self.step)
        try:
            yield self.step
        finally:
            self.step = outer

    def cause_of(self, callback, args):
        """Why `callback` is being queued at this moment."""
        # What asyncio's own callback queues has that callback's cause. So has what follows a task's step.
        relayed, behind = self.running if self.step is None and self.running else (None, self.step)
        future = args[0] if args and asyncio.isfuture(args[0]) and args[0].done() else None
        task = getattr(callback, "__self__", None)
        if isinstance(task, asyncio.Task):
            if future is None:
                return "yielded", behind
            if future.cancelled() and not isinstance(future, asyncio.Task):
                return "cancelled", behind
            if task.facts.requests and _ends_in_cancellation(future):
                return "cancelled", behind
        if isinstance(future, asyncio.Task):
            return "task-done", behind
        if future is None:
            return "created", behind
        if relayed:
            return relayed, behind
        wakers = [frame.f_code.co_qualname.partition(".")[0] for frame in self.stack()]
        return next((_PRIMITIVES[name] for name in wakers if name in _PRIMITIVES), "future"), behind

    def wrap(self, callback, cause):
        is_users = getattr(getattr(callback, "__code__", None), "co_filename", "") == self.file

        def run_callback(*args):
            self.running = cause
            try:
                if is_users:
                    with self.in_step(None, *cause):
                        callback(*args)
                else:
                    callback(*args)
            finally:
                self.running = None

        return run_callback

    def canceller(self):
        inside_asyncio = takewhile(lambda frame: frame.f_code.co_filename != self.file, self.stack())
        names = [frame.f_code.co_qualname for frame in inside_asyncio]
        if "_cancel_all_tasks" in names:
            return "shutdown"
        if "Timeout._on_timeout" in names or "wait_for" in names:
            return "timeout"
        if any(name.startswith("TaskGroup.") for name in names):
            return "task-group"
        # A task that was cancelled while it ran passes that on just after its step.
        step = self.step or (self.running[1] if self.running[0] is None else None)
        return "task" if step and step.task else "callback"


def _ends_in_cancellation(future):
    return future.cancelled() or isinstance(future._exception, asyncio.CancelledError)


class _Watched(Coroutine):
    def __init__(self, reference, coroutine, facts):
        self.reference, self.coroutine, self.facts = reference, coroutine, facts

    def __repr__(self):
        return repr(self.coroutine)

    def __await__(self):
        raise NotImplementedError

    def send(self, value):
        return self.resume(self.coroutine.send, value)

    def throw(self, error):
        return self.resume(self.coroutine.throw, error)

    def resume(self, method, argument):
        reference, facts = self.reference, self.facts
        cause = reference.running if facts.steps else ("created", facts.creator)
        if not facts.steps and argument is None:
            facts.start = "eager" if facts in reference.constructing else "lazy"
        facts.steps += 1
        if facts.requests:
            facts.delivered.append(facts.requests)
            facts.requests = []
        with reference.in_step(facts, *cause) as step:
            try:
                waiter = method(argument)
                step.paused_at = reference.users_line(reversed(list(_frames(self.coroutine))))
                return waiter
            except StopIteration:
                # asyncio ends a task as cancelled if it returns with a request still to be delivered.
                facts.end = "cancelled" if asyncio.current_task()._must_cancel else "returned"
                raise
            except asyncio.CancelledError:
                facts.end, facts.cancelled_by = "cancelled", facts.last_request
                raise
            except Exception:
                facts.end = "raised"
                raise
            finally:
                # The task queues its next step or its done-callbacks just after this returns.
                if facts not in reference.constructing:
                    reference.running = (None, step)
                else:
                    facts.eager_step = step


def _frames(coroutine):
    while hasattr(coroutine, "cr_frame"):
        yield coroutine.cr_frame
        coroutine = coroutine.cr_await


def _task_type(reference):
    class Task(asyncio.Task):
        def __init__(self, coroutine, **options):
            step = reference.step
            line = reference.users_line(reference.stack())
            self.facts = TaskFacts(coroutine.__qualname__, step and step.task, line, step)
            reference.tasks.append(self.facts)
            reference.constructing.append(self.facts)
            try:
                super().__init__(_Watched(reference, coroutine, self.facts), **options)
            finally:
                reference.constructing.pop()

        def cancel(self, msg=None):
            if not self.done():
                self.facts.requests.append(reference.canceller())
            return super().cancel(msg)

        def uncancel(self):
            scope = sys._getframe(1).f_code.co_qualname.partition(".")[0]
            self.facts.take_back({"Timeout": "timeout", "TaskGroup": "task-group"}.get(scope))
            return super().uncancel()

    return Task


def _loop_type(reference, base):
    class Loop(base):
        def call_soon(self, callback, *args, context=None):
            kind, step = reference.cause_of(callback, args)
            if reference.constructing:
                step = getattr(reference.constructing[-1], "eager_step", step)
            return super().call_soon(reference.wrap(callback, (kind, step)), *args, context=context)

        def create_task(self, coroutine, **options):
            if self.get_task_factory():
                return super().create_task(coroutine, **options)
            return asyncio.Task(coroutine, loop=self, **options)

    # The stock loop's timers all pass through call_at, and uvloop's through call_later.
    name = "call_at" if issubclass(base, asyncio.BaseEventLoop) else "call_later"

    def set_timer(self, when, callback, *args, context=None):
        wrapped = reference.wrap(callback, ("timer", reference.step))
        return getattr(base, name)(self, when, wrapped, *args, context=context)

    setattr(Loop, name, set_timer)
    return Loop


def run_with_reference(code, base_loop):
    """Run a program of `random_programs`, and return what it did."""
    reference = Reference(code.co_filename)
    task_type, loop_type, runner = _task_type(reference), _loop_type(reference, base_loop), asyncio.Runner
    with ExitStack() as stack:
        stack.enter_context(patch("asyncio.Runner", lambda loop_factory: runner(loop_factory=loop_type)))
        stack.enter_context(patch("asyncio.Task", task_type))
        factory = asyncio.create_eager_task_factory(task_type)
        stack.enter_context(patch("asyncio.eager_task_factory", factory))
        stack.enter_context(redirect_stdout(reference))
        exec(code, {"__name__": "__main__"})
    return reference
