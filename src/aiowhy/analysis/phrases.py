"""The phrases that say why a step ran and how it left off. The story, `why` and the page all use them."""

import numpy as np

from aiowhy.analysis import words
from aiowhy.model import NONE, Model
from aiowhy.model.kinds import Canceller, Cause, End
from aiowhy_probe import format

_WAITING_FOR = {
    format.YIELD: "its next turn",
    format.SLEEP: "a timer",
    format.LOCK: "a lock",
    format.SEMAPHORE: "a semaphore",
    format.EVENT: "an event",
    format.CONDITION: "a condition",
    format.BARRIER: "a barrier",
    format.QUEUE_GET: "an item from a queue",
    format.QUEUE_PUT: "room in a queue",
    format.QUEUE_JOIN: "a queue to be finished",
    format.TASK: "a task",
    format.GATHER: "gather()",
    format.WAIT: "tasks",
    format.TASK_GROUP: "its task group",
    format.SOCKET: "a socket",
    format.EXECUTOR: "a thread",
    format.PROCESS: "a child process",
    format.FUTURE: "a future",
}
_WAKING = {
    format.LOCK: "released the lock",
    format.SEMAPHORE: "released the semaphore",
    format.EVENT: "set the event",
    format.CONDITION: "notified the condition",
    format.BARRIER: "filled the barrier",
    format.QUEUE_GET: "put an item in the queue",
    format.QUEUE_PUT: "made room in the queue",
    format.QUEUE_JOIN: "finished the queue's last item",
}
_ENDED = {End.RETURNED: "returned", End.RAISED: "raised", End.CANCELLED: "was cancelled"}
_RUNNERS = {
    "run": "asyncio.run()",
    "Runner.run": "Runner.run()",
    "BaseEventLoop.run_until_complete": "run_until_complete()",
}
_WAYS = {
    "gather": "gather()",
    "wait_for": "wait_for()",
    "shield": "shield()",
    "as_completed": "as_completed()",
    "TaskGroup.create_task": "a task group",
}


def at(model: Model, site: int | np.integer) -> str:
    """` at line 12`, or nothing for the empty site."""
    return f" at {model.sites.place(site)}" if site else ""


def made_through(model: Model, task: int) -> str:
    """What made the task, where that is more than a plain create_task."""
    via = model.sites[model.tasks.via[task]]
    return _WAYS.get(via.function, "") if via.is_asyncio else ""


def runner_of(model: Model, task: int) -> str:
    """The call that ran the loop for this task, if it is a loop's main task."""
    via = model.sites[model.tasks.via[task]]
    if model.tasks.step[task] != NONE or model.tasks.older[task]:
        return ""
    if via.function == "run" and "uvloop" in via.file:
        return "uvloop.run()"
    return _RUNNERS.get(via.function, "") if via.is_asyncio else ""


def because(model: Model, step: int) -> str:
    """Why the step ran, as a clause: `its 100 ms timer fired`."""
    match model.causes.kind[step]:
        case Cause.CREATED:
            return (
                _started(model, step)
                if model.steps.task[step] != NONE
                else f"{_agent(model, step)} scheduled it"
            )
        case Cause.YIELDED:
            return "it had yielded, and its turn came again"
        case Cause.TIMER:
            return _timer_fired(model, step)
        case Cause.IO:
            return (
                "its child process ended"
                if model.steps.waited[step] == format.PROCESS
                else "its socket was ready"
            )
        case Cause.TASK_DONE:
            return _task_done(model, step)
        case Cause.LOCK | Cause.QUEUE | Cause.EVENT | Cause.FUTURE:
            return f"{_agent(model, step)} {_deed(model, step)}"
        case Cause.THREAD | Cause.SIGNAL:
            return _from_outside(model, step)
        case Cause.CANCELLED:
            row = int(model.causes.cancel[step])
            return (
                f"{canceller(model, row)} cancelled it"
                if row != NONE
                else f"{_agent(model, step)} cancelled what it awaited"
            )
    return "unknown: the record does not reach back to its cause"


def _deed(model: Model, step: int) -> str:
    return _WAKING.get(model.steps.waited[step], "completed its future")


def _agent(model: Model, step: int) -> str:
    """Who or what made the step runnable."""
    root = model.causes.root[step]
    source, cause = model.steps.source[root], model.causes.step[step]
    if cause != NONE and (source <= format.EAGER or cause >= root):
        return model.actor(cause)
    if source == format.TIMER:
        return "a timer"
    if source == format.IO:
        return "an I/O callback"
    if source >= format.SIGNAL:
        link = model.steps.link[root]
        who = "code outside the loop" if source == format.OUTSIDE else "a signal handler"
        who = "another thread" if source in (format.THREAD, format.UNSAFE_THREAD) else who
        return who + (at(model, model.table("calls").site[link]) if link != NONE else "")
    return "asyncio"


def _started(model: Model, step: int) -> str:
    steps = model.steps
    task, creator = int(steps.task[step]), int(model.causes.step[step])
    if runner := runner_of(model, task):
        return f"{runner} started it"
    if steps.source[step] == format.EAGER:
        inside = f", inside {model.actor(creator)}" if creator != NONE else ""
        return f"it started eagerly{inside}{at(model, model.tasks.site[task])}"
    if steps.source[model.causes.root[step]] == format.THREAD:
        return f"{_agent(model, step)} submitted it"
    if creator == NONE:
        return f"{_agent(model, step)} created it"
    ahead = shown_ahead(model, step)
    if len(ahead) and ahead[-1] != creator:
        return f"{model.actor(creator)} had queued it, and it was next in line"
    left = (
        "paused"
        if steps.state[creator] >= format.YIELD
        else "returned"
        if steps.state[creator] == format.RETURNED
        else "ended"
    )
    return f"{model.actor(creator)} {left}, and it was first in line"


def shown_ahead(model: Model, step: int) -> np.ndarray:
    ahead = model.steps.ahead_of(step)
    shown: np.ndarray = ahead[model.causes.shown[ahead]]
    return shown


def timer_delay(model: Model, row: int) -> str:
    timers = model.table("timers")
    # A timer's deadline is worked out a moment before it is noted.
    return words.setting(round(float(timers.due[row] - timers.time[row]), 4))


def _timer_fired(model: Model, step: int) -> str:
    steps = model.steps
    root = model.causes.root[step]
    row = int(steps.link[root]) if steps.source[root] == format.TIMER else NONE
    if row == NONE:
        return "its timer fired"
    delay = timer_delay(model, row)
    if steps.waited[step] in (format.TASK, format.WAIT):
        return f"its {delay} timeout passed"
    setter = model.causes.step[step]
    if steps.task[step] == NONE and setter != NONE:
        return f"the {delay} timer that {model.actor(setter)} set{at(model, model.table('timers').site[row])} fired"
    return f"its {delay} timer fired"


def _task_done(model: Model, step: int) -> str:
    cause = model.causes.step[step]
    done = int(model.steps.task[cause]) if cause != NONE else NONE
    if done == NONE or model.tasks.last_step[done] != cause:
        return "the task that it awaited was done"
    label, ended = model.tasks.label(done), _ENDED.get(End(model.tasks.end[done]), "ended")
    waited = model.steps.waited[step]
    if model.steps.task[step] == NONE:
        return f"{label} {ended}, and this is its done-callback"
    if waited == format.TASK_GROUP:
        return f"{label}, the last in its task group, {ended}"
    if waited == format.GATHER:
        return f"{label}, {'the last that' if ended == 'returned' else 'which'} it gathered, {ended}"
    return f"{label}, which it awaited, {ended}"


def _from_outside(model: Model, step: int) -> str:
    steps = model.steps
    root = model.causes.root[step]
    if steps.waited[step] == format.EXECUTOR or model.sites[steps.callback[root]].name == "_set_state":
        return "its job in a thread finished"
    if steps.source[root] == format.SIGNAL and steps.link[root] == NONE:
        return "a signal arrived"
    return f"{_agent(model, step)} {'scheduled it' if steps.task[step] == NONE else _deed(model, step)}"


def canceller(model: Model, row: int) -> str:
    """Who made this request of the table `cancels`."""
    cancels, steps = model.table("cancels"), model.steps
    step = int(cancels.step[row])
    match cancels.by[row]:
        case Canceller.SHUTDOWN:
            return "Ctrl-C" if model.sites[cancels.via[row]].name.endswith("_on_sigint") else "shutdown"
        case Canceller.TIMEOUT:
            root = model.causes.root[step] if step != NONE else NONE
            if root == NONE or steps.source[root] != format.TIMER or steps.link[root] == NONE:
                return "a timeout"
            timer = int(steps.link[root])
            return f"the {timer_delay(model, timer)} timeout{at(model, model.table('timers').site[timer])}"
        case Canceller.TASK_GROUP:
            failed = model.causes.step[step] if step != NONE and steps.task[step] == NONE else NONE
            if failed != NONE and steps.state[failed] == format.RAISED:
                return f"its task group, as {model.actor(failed)} raised,"
            return "its task group"
    who = model.actor(step) if step != NONE else "code outside the loop"
    return who + at(model, cancels.site[row])


def waiting_for(model: Model, step: int) -> str:
    """What the task waited for after this step, as a noun: `prepare #2`, `100 ms`, `a lock`."""
    state = model.steps.state[step]
    if state == format.SLEEP:
        timers = model.table("timers")
        rows = [row for row in timers.where("step", step) if not timers.site[row]]
        return timer_delay(model, rows[-1]) if rows else _WAITING_FOR[state]
    if awaited := model.awaited_tasks(step):
        names = words.listed([model.tasks.label(task) for task in awaited[:3]], len(awaited))
        return f"its task group ({names})" if state == format.TASK_GROUP else names
    following = model.steps.next[step]
    if state == format.FUTURE and following != NONE:
        # What completed a library's future says what it stood for.
        stood_for = {Cause.IO: format.SOCKET, Cause.THREAD: format.EXECUTOR, Cause.TASK_DONE: format.TASK}
        state = stood_for.get(model.causes.kind[following], state)
    return _WAITING_FOR.get(state, "something unknown")


def raised(model: Model, task: int) -> str:
    failure = model.tasks.failure(task)
    if failure is None:
        return "an exception"
    return ": ".join(filter(None, [failure["type"], words.clipped(failure["message"], 200)]))


def left_off(model: Model, step: int) -> str:
    """How the step ended: `paused at line 6 for 100 ms`, `returned`. Empty for a callback that ran to its end."""
    steps = model.steps
    state, task = steps.state[step], int(steps.task[step])
    match state:
        case format.NO_TASK:
            return ""
        case format.RETURNED:
            return "returned"
        case format.RAISED:
            lines = [
                site
                for site in (model.tasks.failure(task) or {}).get("traceback", ())
                if model.sites[site].is_user
            ]
            return f"raised {raised(model, task)}" + (f" ({model.sites.place(lines[-1])})" if lines else "")
        case format.CANCELLED:
            previous = steps.previous[step]
            return "ended, cancelled" + (at(model, steps.site[previous]) if previous != NONE else "")
        case format.NEVER_STARTED:
            row = int(model.causes.cancel[step])
            return f"ended before its first line: {canceller(model, row) if row != NONE else 'something'} had cancelled it"
        case format.RUNNING:
            return "was still running when the record ends"
        case format.YIELD:
            return f"yielded{at(model, steps.site[step])}"
    return f"paused{at(model, steps.site[step])} for {waiting_for(model, step)}"
