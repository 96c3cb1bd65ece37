"""The phrases that say why a step ran and how it left off. The story, `why` and the page all use them.

Columns are read with `item`, because plain numbers compare many times as fast as numpy's.
"""

import numpy as np

from aiowhy.analysis import words
from aiowhy.model import NONE, Model
from aiowhy.model.cancels import GROUP_CANCEL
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
    format.SOCKET: "a socket or pipe",
    format.EXECUTOR: "a thread",
    format.FREE_THREAD: "a free thread in anyio's pool",
    format.PROCESS: "a child process",
    format.FUTURE: "a future",
}
_WAKING = {
    format.LOCK: "released the lock",
    format.SEMAPHORE: "released the semaphore",
    format.EVENT: "set the event",
    format.CONDITION: "notified the condition",
    format.BARRIER: "opened the barrier",
    format.QUEUE_GET: "put an item in the queue",
    format.QUEUE_PUT: "made room in the queue",
    format.QUEUE_JOIN: "finished the queue's last item",
}
# A wake-up does not say which of the two it was: the exception that the other would raise, and its deed.
_OR_ELSE = {
    format.BARRIER: ("BrokenBarrierError", "broke it"),
    format.QUEUE_GET: ("QueueShutDown", "shut it down"),
    format.QUEUE_PUT: ("QueueShutDown", "shut it down"),
}
# What ended a wait inside a library says what that wait stood for.
_STOOD_FOR: dict[int, str] = {Cause.IO: "I/O", Cause.THREAD: "a thread"}
_ENDED: dict[int, str] = {End.RETURNED: "returned", End.RAISED: "raised", End.CANCELLED: "was cancelled"}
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
_FOREIGN = {
    format.THREAD: "another thread",
    format.UNSAFE_THREAD: "another thread",
    format.SIGNAL: "a signal handler",
    format.UNSAFE_SIGNAL: "a signal handler",
    format.OUTSIDE: "code outside the loop",
}


def at(model: Model, site: int | np.integer) -> str:
    """` at line 12`, or nothing for the empty site."""
    return f" at {model.sites.place(site)}" if site else ""


def task_names(model: Model, tasks: list[int]) -> str:
    return words.listed([model.tasks.label(task) for task in tasks[: words.MOST_NAMED]], len(tasks))


def made_through(model: Model, task: int) -> str:
    """What made the task, where that is more than a plain create_task."""
    via = model.sites[model.tasks.via[task]]
    return _WAYS.get(via.function, "") if via.is_asyncio else ""


def runner_of(model: Model, task: int) -> str:
    """What ran the loop for this task, if it was made before the loop ran: a call, or a library."""
    tasks = model.tasks
    first = tasks.first_step.item(task)
    if first == NONE or tasks.older[task] or model.steps.source.item(first) != format.OUTSIDE:
        return ""
    via = model.sites[tasks.via[task]]
    if via.is_asyncio:
        return _RUNNERS.get(via.function, "")
    return f"{via.package}.run()" if via.function == "run" and via.package else via.package


def because(model: Model, step: int) -> str:
    """Why the step ran, as a clause: `its 100 ms timer fired`."""
    is_task = model.steps.task.item(step) != NONE
    match model.causes.kind.item(step):
        case Cause.YIELDED:
            return "it had yielded, and its turn came again"
        case Cause.CREATED:
            return _started(model, step) if is_task else f"{_agent(model, step)} scheduled it"
        case Cause.TIMER:
            return _timer_fired(model, step)
        case Cause.IO if model.steps.waited.item(step) == format.PROCESS:
            return "its child process ended"
        case Cause.IO:
            return "its I/O was ready"
        case Cause.TASK_DONE:
            return _task_done(model, step)
        case Cause.FUTURE if is_task and model.causes.step.item(step) == model.steps.previous.item(step):
            return "the call that it awaited finished, in callbacks of its own"
        case Cause.EVENT if model.steps.waited.item(step) == format.FREE_THREAD:
            return "a thread of the pool came free"
        case Cause.LOCK | Cause.QUEUE if _was_passed_on(model, step):
            return f"{_agent(model, step)}, which waited ahead of it, was cancelled and passed its turn on"
        case Cause.LOCK | Cause.QUEUE | Cause.EVENT | Cause.FUTURE:
            return f"{_agent(model, step)} {_deed(model, step)}"
        case Cause.THREAD | Cause.SIGNAL:
            return _from_outside(model, step)
        case Cause.CANCELLED if (row := model.causes.cancel.item(step)) != NONE:
            return cancellation(model, row)
        case Cause.CANCELLED if _follows_cancelled_task(model, step):
            return _task_done(model, step)
        case Cause.CANCELLED:
            return f"{_agent(model, step)} cancelled what it awaited"
    if (cause := model.causes.step.item(step)) != NONE:
        return f"{model.actor(cause)} made it runnable; the record lacks what it had waited for"
    if model.causes.id.item(step) == 1:
        return "unknown: the recording began after its cause"
    return "unknown: the record lacks its cause"


def _deed(model: Model, step: int) -> str:
    steps = model.steps
    waited, state = steps.waited.item(step), steps.state.item(step)
    deed = _WAKING.get(waited, "completed its future")
    # One that waits there again was not turned away.
    if waited in _OR_ELSE and state != waited:
        error, other = _OR_ELSE[waited]
        failure = model.tasks.failure(steps.task.item(step)) if state == format.RAISED else None
        if model.sites.mentions(error) or (failure and failure["type"].endswith(error)):
            return f"{deed}, or {other}"
    return deed


def _was_passed_on(model: Model, step: int) -> bool:
    """A waiter that is cancelled when its turn has come wakes the next one, and releases or puts nothing."""
    steps, causes = model.steps, model.causes
    ahead = causes.step.item(step)
    if ahead == NONE or causes.cancel.item(ahead) == NONE or steps.waited[ahead] != steps.waited[step]:
        return False
    if causes.kind.item(step) == Cause.QUEUE:
        return bool(causes.kind.item(ahead) == Cause.QUEUE and steps.waited[step] != format.QUEUE_JOIN)
    awaited, locks = model.table("awaited_locks"), model.table("locks")
    own, other = (
        [awaited.lock.item(row) for row in awaited.where("step", steps.previous.item(each))]
        for each in (step, ahead)
    )
    rows = [row for row in locks.where("step", ahead) if locks.action[row] == format.LOCK_RELEASED]
    return bool(own) and own == other and not any(locks.lock.item(row) in own for row in rows)


def _follows_cancelled_task(model: Model, step: int) -> bool:
    """Whether the end of a cancelled task was relayed to this step, as shield() does."""
    done, root = _finished_task(model, step), model.causes.root.item(step)
    is_relayed = model.steps.source.item(root) in (format.TASK_DONE, format.FUTURE_CANCELLED) and root != step
    return bool(is_relayed and done != NONE and model.tasks.end.item(done) == End.CANCELLED)


def _agent(model: Model, step: int) -> str:
    """Who or what made the step runnable."""
    root, cause = model.causes.root.item(step), model.causes.step.item(step)
    if cause != NONE and (model.steps.source.item(root) <= format.EAGER or cause >= root):
        return _doer(model, cause)
    return _origin(model, root)


def _doer(model: Model, step: int) -> str:
    """Who acted in a step. Behind a ready-made callback, such as Event.set, stands whatever called for it."""
    steps = model.steps
    if steps.task.item(step) == NONE and not model.sites[steps.callback.item(step)].is_user:
        root = model.causes.root.item(step)
        if steps.source.item(root) >= format.TIMER:
            return _origin(model, root)
    return model.actor(step)


def _origin(model: Model, root: int) -> str:
    """What queued a step, where no other step did."""
    source, link = model.steps.source.item(root), model.steps.link.item(root)
    if source == format.TIMER:
        return "a timer" if link == NONE else f"the {_timer(model, link, 'timer')}"
    if source in _FOREIGN:
        caller = model.causes.step.item(root)
        who = _FOREIGN[source] if caller == NONE else f"{model.actor(caller)}, from another loop,"
        return who + (at(model, model.table("calls").site[link]) if link != NONE and caller == NONE else "")
    return "an I/O callback" if source == format.IO else "asyncio"


def _started(model: Model, step: int) -> str:
    steps, causes = model.steps, model.causes
    task, creator = steps.task.item(step), causes.step.item(step)
    origin = steps.source.item(causes.root.item(step))
    if steps.state.item(step) == format.NEVER_STARTED and (row := causes.cancel.item(step)) != NONE:
        return f"its turn came, but {canceller(model, row)} had cancelled it"
    if model.tasks.closes_generator(task):
        if model.tasks.parent.item(task) != NONE:
            return "shutdown closes each async generator that was left unfinished"
        return "an async generator was dropped unfinished, so asyncio closes it in a task"
    if runner := runner_of(model, task):
        return f"{runner} started it"
    if origin == format.IO and (creator == NONE or not model.tasks.site[task]):
        maker = model.sites[model.tasks.via[task]].package or "asyncio"
        return f"a socket was ready, so {maker} started it"
    if steps.source.item(step) == format.EAGER:
        inside = f", inside {model.actor(creator)}" if creator != NONE else ""
        return f"it started eagerly{inside}{at(model, model.tasks.site[task])}"
    if origin == format.THREAD:
        return f"{_agent(model, step)} submitted it"
    if creator == NONE:
        return f"{_agent(model, step)} created it"
    before = causes.shown_before.item(step)
    if before != NONE and steps.outermost(before) != steps.outermost(creator):
        return f"{model.actor(creator)} had queued it, and it was next in line"
    return f"{model.actor(creator)} {gave_way(model, creator)}, and it was first in line"


def gave_way(model: Model, step: int, with_line: bool = False) -> str:
    """How a step first let the queue run."""
    if model.steps.ran_the_loop(step):
        return "re-entered the loop"
    return ending(model, step) + (at(model, model.steps.site[step]) if with_line else "")


def ending(model: Model, step: int) -> str:
    """How a step gave the loop back, in a word."""
    state = model.steps.state.item(step)
    if state >= format.YIELD:
        return "paused"
    return "returned" if state <= format.RETURNED else "raised" if state == format.RAISED else "ended"


def timer_delay(model: Model, row: int) -> str:
    timers = model.table("timers")
    return words.setting(timers.due.item(row) - timers.time.item(row))


def _timer(model: Model, row: int, noun: str) -> str:
    return f"{timer_delay(model, row)} {noun}{at(model, model.table('timers').site[row])}"


def _timer_fired(model: Model, step: int) -> str:
    steps, root = model.steps, model.causes.root.item(step)
    row = steps.link.item(root) if steps.source.item(root) == format.TIMER else NONE
    if row == NONE:
        return "its timer fired"
    delay, setter = timer_delay(model, row), model.causes.step.item(step)
    if steps.waited.item(step) in (format.TASK, format.WAIT):
        return f"its {delay} timeout passed"
    if steps.task.item(step) == NONE and setter != NONE:
        where = at(model, model.table("timers").site[row])
        return f"the {delay} timer that {model.actor(setter)} set{where} fired"
    return f"its {delay} timer fired"


def _finished_task(model: Model, step: int) -> int:
    """The task whose end made this step runnable, or NONE."""
    cause = model.causes.step.item(step)
    done: int = model.steps.task.item(cause) if cause != NONE else NONE
    return done if done != NONE and model.tasks.last_step.item(done) == cause else NONE


def _task_done(model: Model, step: int) -> str:
    done, waited = _finished_task(model, step), model.steps.waited.item(step)
    if done == NONE:
        return _was_done_already(model, step)
    label, ended = model.tasks.label(done), _ENDED.get(model.tasks.end.item(done), "ended")
    if model.steps.task.item(step) == NONE:
        return f"{label} {ended}, and this is its done-callback"
    if waited == format.TASK_GROUP:
        return f"{label}, the last in its task group, {ended}"
    if waited == format.GATHER:
        return f"{label}, {'the last that' if ended == 'returned' else 'which'} it gathered, {ended}"
    return f"{label}, which it awaited, {ended}"


def _was_done_already(model: Model, step: int) -> str:
    """A done-callback that is added to a finished task is queued there and then."""
    steps, cause = model.steps, model.causes.step.item(step)
    if cause == NONE or steps.queued_by.item(model.causes.root.item(step)) != cause:
        return "what it awaited was done"
    if steps.task.item(step) == NONE:
        return f"{model.actor(cause)} added it as a done-callback to a task that was done already"
    if cause == steps.previous.item(step):
        return "what it awaited was done already, but that call pauses all the same"
    return "what it awaited was done"


def _place_of_job(model: Model, step: int) -> str:
    """Where the job ran whose result woke this step, if one did."""
    steps = model.steps
    if model.causes.step.item(step) not in (NONE, steps.previous.item(step)):
        return ""
    if steps.waited.item(step) == format.EXECUTOR:
        return "a thread"
    # A pool of threads and a pool of processes deliver their results alike.
    callback = model.sites[steps.callback[model.causes.root.item(step)]]
    return "an executor" if callback.name == "_set_state" else ""


def _from_outside(model: Model, step: int) -> str:
    steps, root = model.steps, model.causes.root.item(step)
    if place := _place_of_job(model, step):
        return f"its job in {place} finished"
    if steps.source.item(root) == format.SIGNAL and steps.link.item(root) == NONE:
        return "a signal arrived"
    return f"{_agent(model, step)} {'scheduled it' if steps.task.item(step) == NONE else _deed(model, step)}"


def canceller(model: Model, row: int) -> str:
    """Who made this request of the table `cancels`, as a noun."""
    cancels = model.table("cancels")
    step = cancels.step.item(row)
    match cancels.by.item(row):
        case Canceller.SHUTDOWN:
            return "Ctrl-C" if model.sites[cancels.via[row]].name.endswith("_on_sigint") else "shutdown"
        case Canceller.TIMEOUT:
            timer = model.causes.timeout.item(row)
            return "a timeout" if timer == NONE else f"the {_timer(model, timer, 'timeout')}"
        case Canceller.TASK_GROUP:
            return "its task group"
    if step != NONE and model.sites[model.steps.callback[step]].name == "CancelScope._deliver_cancellation":
        return "its cancel scope"
    return (_doer(model, step) if step != NONE else "code outside any task") + at(model, cancels.site[row])


def cancellation(model: Model, row: int, verb: str = "cancelled") -> str:
    """The same request as a clause, with a task group's reason: `fetch raised, so its task group …`."""
    cancels, steps = model.table("cancels"), model.steps
    step, clause = cancels.step.item(row), f"{canceller(model, row)} {verb} it"
    if cancels.by.item(row) != Canceller.TASK_GROUP or step == NONE:
        return clause
    if model.sites[cancels.via[row]].function == GROUP_CANCEL:
        asked = f"{_doer(model, step)} called the task group's cancel(){at(model, cancels.site[row])}"
        return f"{asked}, so the group {verb} it"
    if steps.task.item(step) != NONE:
        why = "was cancelled" if model.causes.cancel.item(step) != NONE else "raised"
        return f"{model.actor(step)} {why} inside the task group, so the group {verb} it"
    failed = model.causes.step.item(step)
    if failed != NONE and steps.state.item(failed) != format.RAISED:
        failed = _eager_failure(model, failed)
    return clause if failed == NONE else f"{model.actor(failed)} raised, so the task group {verb} it"


def cancelled_meanwhile(model: Model, step: int) -> str:
    """A cancellation that arrived in a step which had another cause, as a clause. Usually empty."""
    row = model.causes.cancel.item(step)
    if row == NONE or model.causes.kind.item(step) == Cause.CANCELLED:
        return ""
    return (
        ""
        if model.steps.state.item(step) == format.NEVER_STARTED
        else cancellation(model, row, "had cancelled")
    )


def _eager_failure(model: Model, step: int) -> int:
    """The first step of a task group's task that raised inside this one, or NONE."""
    tasks, steps = model.tasks, model.steps
    for task in model.tasks_made_in(step):
        first = tasks.first_step.item(task)
        failed = first != NONE and (steps.source[first], steps.state[first]) == (format.EAGER, format.RAISED)
        if failed and made_through(model, task) == _WAYS["TaskGroup.create_task"]:
            return int(first)
    return NONE


def waiting_for(model: Model, step: int) -> str:
    """What the task waited for after this step, as a noun: `prepare #2`, `100 ms`, `a lock`."""
    state = model.steps.state.item(step)
    if state == format.SLEEP:
        timers = model.table("timers")
        rows = [row for row in timers.where("step", step) if not timers.site[row]]
        return timer_delay(model, rows[-1]) if rows else _WAITING_FOR[state]
    if state in (format.TASK, format.GATHER, format.WAIT, format.TASK_GROUP, format.FUTURE):
        awaited = model.awaited_tasks(step) or model.shielded_tasks(step)
        if awaited and not model.tasks.internal[awaited[0]]:
            names = task_names(model, awaited)
            return f"its task group ({names})" if state == format.TASK_GROUP else names
        if awaited and step in model.tasks.communicating:
            return _WAITING_FOR[format.PROCESS]
        if (following := model.steps.next.item(step)) != NONE:
            kind = model.causes.kind.item(following)
            if (kind, state) == (Cause.TASK_DONE, format.FUTURE):
                done = _finished_task(model, following)
                return "a task" if done == NONE else model.tasks.label(done)
            if kind in _STOOD_FOR:
                return _place_of_job(model, following) or _STOOD_FOR[kind]
        if awaited:
            return "asyncio"
    return _WAITING_FOR.get(state, "something unknown")


def raised(model: Model, task: int) -> str:
    """As in `raised ValueError: bad (line 10)`."""
    failure = model.tasks.failure(task)
    if failure is None:
        return "raised an exception"
    error = words.error(failure["type"], failure["message"])
    lines = [site for site in failure.get("traceback", ()) if model.sites[site].is_user]
    return f"raised {error}" + (f" ({model.sites.place(lines[-1])})" if lines else "")


def left_off(model: Model, step: int) -> str:
    """How the step ended: `paused at line 6 for 100 ms`, `returned`. Empty for a finished callback."""
    steps = model.steps
    match steps.state.item(step):
        case format.YIELD:
            return f"yielded{at(model, steps.site.item(step))}"
        case format.NO_TASK:
            return ""
        case format.RETURNED:
            return "returned"
        case format.RAISED:
            return raised(model, steps.task.item(step))
        case format.CANCELLED:
            previous = steps.previous.item(step)
            asked = previous != NONE and (
                model.causes.kind.item(step) == Cause.CANCELLED or model.causes.cancel.item(step) != NONE
            )
            return "ended, cancelled" + (at(model, steps.site.item(previous)) if asked else "")
        case format.NEVER_STARTED:
            return "ended before its first line"
        case format.RUNNING:
            return "was still running when the record ends"
    return f"paused{at(model, steps.site.item(step))} for {waiting_for(model, step)}"
