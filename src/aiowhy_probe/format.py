"""The tables of a trace, shared by the probe that writes it and the reader. See docs/trace-format.md."""

VERSION = 1

_STEP = "step:q actor:q cause:q since:d start:d end:d site:I state:I loop:I source:I"
# A `time` of 0 marks a task that is older than the hooks. `parent` is the actor of `step`, which it outlasts.
_TASK = "task:q step:q parent:q time:d coroutine:I site:I via:I loop:I"

# Each column is `name:struct code`. Every `d` column is a time, in seconds. A `step` of 0 means outside any
# step, and a site of 0 means none. Wide columns come first, so that rows need no padding.
TABLES = {
    # `actor` is a task, or minus the site of a plain callback. What `cause` numbers depends on `source`.
    "steps": _STEP,
    "open_steps": _STEP,  # still running when the segment was written
    "last_steps": _STEP,  # each live task's latest step, repeated in keyframes
    "tasks": _TASK,
    "live_tasks": _TASK,  # repeated in keyframes
    "names": "task:q",
    "handlers": "task:q site:I",
    "failures": "task:q step:q",
    "collected": "task:q step:q time:d",
    "cancels": "task:q step:q time:d site:I via:I",
    "awaited_tasks": "step:q task:q count:q",
    "awaited_locks": "step:q lock:Q",
    "ready_awaits": "step:q time:d site:I",
    "locks": "lock:Q step:q time:d site:I action:I",
    "timers": "timer:q step:q time:d due:d callback:I site:I",
    "dropped_timers": "timer:q time:d",
    "calls": "call:q step:q site:I via:I",
    "output": "step:q time:d site:I stream:I",
    "samples": "step:q previous:d time:d site:I innermost:I",
    "loops": "time:d loop:I action:I",
    "signals": "step:q time:d number:I",
    # Looks at a held-up loop. `ran` and `collecting` are microseconds of CPU and of garbage collection.
    "long_samples": "step:q previous:d time:d site:I innermost:I loop:I ran:I collecting:I flags:I",
    # An exception that was not read at once. The last row for an `error` holds. `via` is what hid it.
    "errors": "error:q task:q step:q time:d site:I via:I hidden:I fate:I",
    "dropped_coroutines": "step:q time:d coroutine:I site:I innermost:I",
    # The user's lines at which a cancelled task stood, outermost first, if there is more than one.
    "cancel_stacks": "task:q time:d site:I",
    "uncancels": "task:q step:q time:d site:I",
    # `callback` is what was called, and `via` the library line that called it, if any.
    "unsafe_calls": "time:d site:I callback:I via:I loop:I source:I",
    "task_factories": "time:d site:I loop:I eager:I",
    # Nothing is left that could wake this loop.
    "stranded": "time:d loop:I",
}
# Each row of these tables has a JSON value beside it.
TABLES_WITH_VALUES = frozenset({"names", "failures", "output", "errors"})
# The columns that hold sites. Those named `step`, `task` and `loop` hold what they say.
SITE_COLUMNS = frozenset({"site", "via", "coroutine", "callback", "innermost"})


def columns(table: str) -> list[tuple[str, str]]:
    return [(column[:-2], column[-1]) for column in TABLES[table].split()]


# How a step's handle reached the ready queue: `steps.source`.
QUEUED = 0  # by call_soon in the step `cause`; when that is 0, by the loop itself, on I/O
FUTURE_CANCELLED = 1  # as QUEUED, to wake a task whose future was cancelled
TASK_DONE = 2  # as QUEUED, for a done-callback of a task
FUTURE_DONE = 3  # as QUEUED, for a done-callback of another future
EAGER = 4  # it never did: it ran inside the step `cause`
TIMER = 5  # `cause` is a row of `timers`
IO = 6
UNKNOWN = 7
# From here on, `cause` is a row of `calls`, or 0.
SIGNAL = 8  # safely, on a signal
THREAD = 9  # by call_soon_threadsafe from another thread
UNSAFE_SIGNAL = 10  # by call_soon in a handler set with signal.signal
UNSAFE_THREAD = 11  # by call_soon from another thread
OUTSIDE = 12  # while the loop was not running

# How a step left its task: `steps.state`.
NO_TASK = 0
RETURNED = 1
RAISED = 2
CANCELLED = 3
NEVER_STARTED = 4  # cancelled before its first line
RUNNING = 5
# From here on, the task is paused, and this is what it waits for.
YIELD = 6
SLEEP = 7
LOCK = 8
SEMAPHORE = 9
EVENT = 10
CONDITION = 11
BARRIER = 12
QUEUE_GET = 13
QUEUE_PUT = 14
QUEUE_JOIN = 15
TASK = 16
GATHER = 17
WAIT = 18
TASK_GROUP = 19
SOCKET = 20
EXECUTOR = 21
PROCESS = 22
FUTURE = 23
FREE_THREAD = 24  # in anyio's pool, which Starlette and FastAPI use

# `locks.action`. A semaphore's waiter that is handed a permit has no TAKEN row: its wake-up says so.
LOCK_MADE, LOCK_TAKEN, LOCK_RELEASED = range(3)
# `loops.action`
LOOP_STARTED, LOOP_STOPPED, LOOP_INTERRUPTED, LOOP_EXITED, LOOP_CLOSED = range(5)
# `errors.hidden`: what kept it from the program, or from asyncio's warning.
NOT_HIDDEN, BY_CANCEL, BY_GATHER, BY_WAIT, BY_SHIELD, BY_THREAD_FUTURE, BY_SHUTDOWN, IN_CALLBACK = range(8)
# `errors.fate`. GONE: its future was destroyed unread. LOGGED: it went to the loop's exception handler.
UNREAD, READ, GONE, LOGGED = range(4)
# In a program that is killed, an exception younger than this may have been just about to be read.
UNREAD_SECONDS = 0.3
# `long_samples.flags`
SETTING_UP, INPUT_WAITING = 1, 2
# `output.stream`
STDOUT, STDERR, LOG = range(3)
