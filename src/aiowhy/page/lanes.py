"""The lanes of the timeline: one for each task, and one for each plain callback's function."""

from typing import Any

import numpy as np

from aiowhy.analysis import phrases
from aiowhy.analysis.explain import Explainer
from aiowhy.analysis.time_split import TimeSplit
from aiowhy.model import NONE, Model
from aiowhy.model.table import Indexes, pick, positions
from aiowhy.page.frames import Frames
from aiowhy.page.loop_state import Stays
from aiowhy.page.packing import Texts, table

OUTSIDE = "outside any task"
# A function that keeps starting itself anew is drawn as a list from this depth on, not as a staircase.
_DEEPEST_RECURSION = 3


class Lanes:
    """Tasks first, in order of creation; then callbacks; then the lane for what happened between steps."""

    def __init__(self, model: Model, frames: Frames, stays: Stays) -> None:
        self._model = model
        steps, count = model.steps, len(model.tasks)
        callbacks = count + steps.loop.astype(np.int64) * len(model.sites) + steps.callback
        step_keys = np.where(steps.task != NONE, steps.task, callbacks)
        frame_keys = pick(step_keys, frames.step, count + len(model.loops) * len(model.sites))
        stay_keys = np.where(stays.task != NONE, stays.task, pick(step_keys, stays.after))
        keys, first = np.unique(np.append(frame_keys, stay_keys), return_index=True)
        self.of_step: Indexes = positions(keys, step_keys)
        self.of_frame: Indexes = positions(keys, frame_keys)
        self.of_stay: Indexes = positions(keys, stay_keys)
        self.tasks: Indexes = keys[keys < count]
        # A step of each of the other lanes.
        self._others: Indexes = np.append(frames.step, stays.after)[first[len(self.tasks) :]]

    def of_tasks(self, tasks: Indexes) -> Indexes:
        return positions(self.tasks, tasks)

    def to_json(self, texts: Texts, split: TimeSplit) -> dict[str, Any]:
        model, tasks, chosen = self._model, self._model.tasks, self.tasks
        explainer = Explainer(model)
        group_names, group = tasks.groups
        others = texts.numbers(
            model.actor(step) if step != NONE else OUTSIDE for step in self._others.tolist()
        )

        def padded(column: Any, filler: int = 0) -> Indexes:
            return np.append(column, np.full(len(others), filler))

        creator = pick(self.of_step, tasks.step[chosen])
        return table(
            {part: padded(getattr(split, part)[chosen]) for part in ("running", "delayed", "waiting")},
            label=[*texts.numbers(map(tasks.label, chosen.tolist())), *others],
            group=np.append(np.array(texts.numbers(group_names), np.int32)[group[chosen]], others),
            loop=np.append(tasks.loop[chosen], pick(model.steps.loop, self._others)),
            isTask=padded(np.ones(len(chosen))),
            parent=padded(self._parents(group[chosen].tolist()), NONE),
            end=padded(tasks.end[chosen]),
            origin=padded(
                texts.shared(chosen, [creator, tasks.site[chosen], tasks.older[chosen]], self._origin)
            ),
            ending=padded(texts.numbers(map(explainer.ending, chosen.tolist()))),
        )

    def _origin(self, task: int) -> str:
        model, tasks = self._model, self._model.tasks
        if tasks.older[task]:
            return "It was created before this record begins."
        step = tasks.step[task]
        by = f" by {model.actor(step)}" if step != NONE and self.of_step[step] != NONE else ""
        where = phrases.at(model, tasks.site[task])
        return f"It was created{by}{where}." if by or where else ""

    def _parents(self, groups: list[int]) -> list[int]:
        parents: list[int] = self.of_tasks(self._model.tasks.parent[self.tasks]).tolist()
        depths = [0] * len(parents)
        for lane, parent in enumerate(parents):
            if parent >= lane:
                parents[lane] = NONE
            elif parent != NONE and groups[parent] == groups[lane]:
                depths[lane] = min(depths[parent] + 1, _DEEPEST_RECURSION)
                if depths[parent] == _DEEPEST_RECURSION:
                    parents[lane] = parents[parent]
        return parents
