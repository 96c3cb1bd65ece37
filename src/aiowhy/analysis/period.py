"""A period of a run, for what is written to a file: an empty one is an error there."""

import numpy as np

from aiowhy.analysis import words
from aiowhy.analysis.selection import select
from aiowhy.errors import AiowhyError
from aiowhy.model import Model
from aiowhy.model.table import Indexes


def select_period(
    model: Model, since: float | None, until: float | None, internals: bool
) -> tuple[Indexes, Indexes]:
    """The steps and the tasks to show. Given a bound, those are the tasks that ran within it."""
    steps, tasks = select(model, (), since, until, internals)
    if since is None and until is None:
        return steps, tasks
    if not len(steps):
        raise AiowhyError(f"no step ran in that time: the run took {words.duration(model.duration)}")
    return steps, tasks[np.isin(tasks, model.steps.task[steps])]
