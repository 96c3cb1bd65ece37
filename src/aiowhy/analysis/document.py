"""The whole run as JSON data, for `show --json`."""

from collections import defaultdict
from typing import Any

import numpy as np

from aiowhy.model import NONE, Model
from aiowhy.model.kinds import Canceller, Cause, End, Start
from aiowhy.model.table import Indexes, pick
from aiowhy_probe import format

_STATES = {
    format.RETURNED: "returned",
    format.RAISED: "raised",
    format.CANCELLED: "cancelled",
    format.NEVER_STARTED: "cancelled",
    format.RUNNING: "running",
}
_WAITS = {
    format.YIELD: "turn",
    format.SLEEP: "timer",
    **dict.fromkeys([format.LOCK, format.SEMAPHORE], "lock"),
    **dict.fromkeys([format.EVENT, format.CONDITION, format.BARRIER], "event"),
    **dict.fromkeys([format.QUEUE_GET, format.QUEUE_PUT, format.QUEUE_JOIN], "queue"),
    **dict.fromkeys([format.TASK, format.GATHER, format.WAIT, format.TASK_GROUP], "task"),
    format.SOCKET: "socket",
    format.EXECUTOR: "thread",
    format.PROCESS: "process",
    format.FUTURE: "future",
}


def describe_run(model: Model, steps: Indexes, tasks: Indexes) -> dict[str, Any]:
    return {
        "complete": model.complete,
        "missing": model.missing,
        "exit_status": model.trace.exit.get("status"),
        "processes": [
            {"pid": each.pid, "parent_pid": each.parent_pid, "python": each.python}
            for each in model.processes
        ],
        "loops": [
            {"pid": model.processes[loop.process].pid, "thread": loop.thread, "type": loop.type}
            for loop in model.loops
        ],
        "tasks": describe_tasks(model, tasks),
        "steps": describe_steps(model, steps),
        "output_outside_steps": [line.text for line in model.output.outside],
    }


def _ids(ids: Indexes, indexes: Indexes) -> list[int | None]:
    return [number or None for number in pick(ids, indexes, 0).tolist()]


def _places(model: Model, sites: Indexes) -> list[dict[str, Any]]:
    known = [
        {"file": site.file or None, "line": site.line or None}
        for site in map(model.sites.__getitem__, range(len(model.sites)))
    ]
    return [known[site] for site in sites.tolist()]


def _seconds(times: np.ndarray) -> list[float]:
    rounded: list[float] = times.round(7).tolist()
    return rounded


def _rows(**columns: list[Any]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def describe_tasks(model: Model, chosen: Indexes) -> list[dict[str, Any]]:
    tasks, indexes = model.tasks, chosen.tolist()
    starts, ends = [kind.word for kind in Start], [kind.word for kind in End]
    cancellers = [kind.word if kind else None for kind in Canceller]
    failures = {task: tasks.failure(task) for task in chosen[tasks.end[chosen] == End.RAISED].tolist()}
    errors = {
        task: {"type": each["type"], "message": each["message"]} for task, each in failures.items() if each
    }
    return _rows(
        id=tasks.id[chosen].tolist(),
        name=[tasks.name(task) if task in tasks.given_names else tasks.label(task) for task in indexes],
        label=[tasks.label(task) for task in indexes],
        coroutine=[model.sites[site].function for site in tasks.coroutine[chosen].tolist()],
        parent=_ids(tasks.id, tasks.parent[chosen]),
        created=_places(model, tasks.site[chosen]),
        start=[starts[kind] for kind in tasks.start[chosen].tolist()],
        end=[ends[kind] for kind in tasks.end[chosen].tolist()],
        cancelled_by=[cancellers[kind] for kind in tasks.cancelled_by[chosen].tolist()],
        exception=[errors.get(task) for task in indexes],
        predates_record=tasks.older[chosen].tolist(),
        loop=tasks.loop[chosen].tolist(),
    )


def describe_steps(model: Model, chosen: Indexes) -> list[dict[str, Any]]:
    steps, causes = model.steps, model.causes
    printed = defaultdict(list)
    for line in model.output.lines:
        printed[line.step].append(line.text)
    kinds = [kind.word for kind in Cause]
    states = steps.state[chosen].tolist()
    inside = np.where(steps.source[chosen] == format.EAGER, steps.queued_by[chosen], NONE)
    return _rows(
        id=causes.id[chosen].tolist(),
        task=_ids(model.tasks.id, steps.task[chosen]),
        callback=[model.sites[site].function or None for site in steps.callback[chosen].tolist()],
        output=[printed.get(step, []) for step in chosen.tolist()],
        cause=_rows(
            kind=[kinds[kind] for kind in causes.kind[chosen].tolist()],
            step=_ids(causes.id, causes.step[chosen]),
        ),
        inside=_ids(causes.id, inside),
        start_s=_seconds(steps.start[chosen]),
        delayed_s=_seconds(steps.start[chosen] - steps.since[chosen]),
        running_s=_seconds(steps.seconds[chosen]),
        then=["paused" if state >= format.YIELD else _STATES.get(state, "returned") for state in states],
        paused_at=_places(model, steps.site[chosen]),
        waits_for=[_WAITS.get(state) for state in states],
        loop=steps.loop[chosen].tolist(),
    )
