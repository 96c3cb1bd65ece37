"""The whole run as JSON, for `show --json`."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from json.encoder import encode_basestring_ascii
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aiowhy.model import NONE, Model
from aiowhy.model.kinds import Canceller, Cause, End, Start
from aiowhy.model.places import Site
from aiowhy.model.table import Indexes, Times, pick
from aiowhy_probe import format

# One JSON value for each row, as text or as a whole number.
Column = Iterable[str | int]

_BATCH = 20_000
_STATES = {
    format.NO_TASK: "returned",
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
    format.FREE_THREAD: "pool",
    format.PROCESS: "process",
    format.FUTURE: "future",
}


def describe_run(model: Model, steps: Indexes, tasks: Indexes) -> dict[str, Any]:
    document: dict[str, Any] = json.loads("".join(encode_run(model, steps, tasks)))
    return document


def encode_run(model: Model, steps: Indexes, tasks: Indexes) -> Iterator[str]:
    """The document's text, in pieces. A dict for each step would take several times the time and memory."""
    processes = model.processes
    opening = {
        "complete": model.complete,
        "missing": model.missing,
        "exit_status": model.trace.exit.get("status"),
        "processes": [
            {"pid": each.pid, "parent_pid": each.parent_pid, "python": each.python} for each in processes
        ],
        "loops": [
            {"pid": processes[loop.process].pid, "thread": loop.thread, "type": loop.type}
            for loop in model.loops
        ],
        "output_outside_steps": [line.text for line in model.output.outside],
    }
    yield json.dumps(opening).removesuffix("}")
    encoder = _Encoder(model, tasks)
    for name, chosen, encode in (("tasks", tasks, encoder.tasks), ("steps", steps, encoder.steps)):
        yield f', "{name}": ['
        for first in range(0, len(chosen), _BATCH):
            yield (",\n" if first else "\n") + ",\n".join(encode(chosen[first : first + _BATCH]))
        yield "]"
    yield "}\n"


def _objects(**columns: Column) -> Iterator[str]:
    template = "{" + ", ".join(f'"{name}": %s' for name in columns) + "}"
    return map(template.__mod__, zip(*columns.values(), strict=True))


def _looked_up(values: Iterable[object], indexes: NDArray[Any]) -> Column:
    return map([json.dumps(value) for value in values].__getitem__, indexes.tolist())


def _ids(ids: Indexes, indexes: Indexes) -> Column:
    return [number or "null" for number in pick(ids, indexes, 0).tolist()]


def _seconds(times: Times) -> Column:
    return map("%.7f".__mod__, times.tolist())


class _Encoder:
    def __init__(self, model: Model, tasks: Indexes) -> None:
        self._model = model
        # No parent is named that the document could not list.
        self._listed_ids = np.where(model.tasks.internal, 0, model.tasks.id)
        self._listed_ids[tasks] = model.tasks.id[tasks]
        self._printed: dict[int, list[str]] = defaultdict(list)
        for step, text in zip(model.output.table.step.tolist(), model.output.table.values, strict=True):
            self._printed[step].append(encode_basestring_ascii(text))

    def _of_sites(self, describe: Callable[[Site], object], sites: Indexes) -> Column:
        distinct, inverse = np.unique(sites, return_inverse=True)
        return _looked_up((describe(self._model.sites[site]) for site in distinct), inverse)

    def _places(self, sites: Indexes) -> Column:
        return self._of_sites(lambda site: {"file": site.file or None, "line": site.line or None}, sites)

    def _exception(self, task: int) -> str:
        failure = self._model.tasks.failure(task)
        return json.dumps(failure and {"type": failure["type"], "message": failure["message"]})

    def tasks(self, chosen: Indexes) -> Iterator[str]:
        tasks, indexes = self._model.tasks, chosen.tolist()
        labels = [tasks.label(task) for task in indexes]
        raised = (tasks.end[chosen] == End.RAISED).tolist()
        return _objects(
            id=tasks.id[chosen].tolist(),
            name=map(encode_basestring_ascii, map(tasks.given_names.get, indexes, labels, strict=True)),
            label=map(encode_basestring_ascii, labels),
            coroutine=self._of_sites(lambda site: site.function, tasks.coroutine[chosen]),
            parent=_ids(self._listed_ids, tasks.parent[chosen]),
            created=self._places(tasks.site[chosen]),
            start=_looked_up((kind.word for kind in Start), tasks.start[chosen]),
            end=_looked_up((kind.word for kind in End), tasks.end[chosen]),
            cancelled_by=_looked_up(
                (by.word if by else None for by in Canceller), tasks.cancelled_by[chosen]
            ),
            exception=[
                self._exception(task) if did else "null" for task, did in zip(indexes, raised, strict=True)
            ],
            predates_record=_looked_up((False, True), tasks.older[chosen]),
            loop=tasks.loop[chosen].tolist(),
        )

    def steps(self, chosen: Indexes) -> Iterator[str]:
        model, steps, causes = self._model, self._model.steps, self._model.causes
        states = range(256)
        inside = np.where(steps.source[chosen] == format.EAGER, causes.step[chosen], NONE)
        return _objects(
            id=causes.id[chosen].tolist(),
            task=_ids(model.tasks.id, steps.task[chosen]),
            callback=self._of_sites(lambda site: site.function or None, steps.callback[chosen]),
            output=[
                f"[{', '.join(lines)}]" if lines else "[]"
                for lines in map(self._printed.get, chosen.tolist())
            ],
            cause=_objects(
                kind=_looked_up((kind.word for kind in Cause), causes.kind[chosen]),
                step=_ids(causes.id, causes.step[chosen]),
            ),
            inside=_ids(causes.id, inside),
            start_s=_seconds(steps.start[chosen]),
            delayed_s=_seconds(steps.start[chosen] - causes.since[chosen]),
            running_s=_seconds(steps.seconds[chosen]),
            then=_looked_up((_STATES.get(state, "paused") for state in states), steps.state[chosen]),
            paused_at=self._places(steps.site[chosen]),
            waits_for=_looked_up(map(_WAITS.get, states), steps.state[chosen]),
            loop=steps.loop[chosen].tolist(),
        )
