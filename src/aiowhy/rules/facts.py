"""Facts that several rules cite."""

from aiowhy.analysis.phrases import at, waiting_for
from aiowhy.model import NONE, Model
from aiowhy.rules.run import Fact, Index
from aiowhy_probe import format


def creation(model: Model, task: Index) -> list[Fact]:
    tasks = model.tasks
    step, site = tasks.step[task], tasks.site[task]
    if step == NONE:
        return []
    submitted = model.steps.source[step] == format.THREAD and model.causes.relay[step]
    deed = "another thread submitted" if submitted else f"{model.actor(step)} created"
    return [Fact(f"{deed} {tasks.label(task)}{at(model, site)}", site, step)]


def pause(model: Model, step: Index) -> Fact:
    site = model.steps.site[step]
    if model.steps.state[step] == format.YIELD:
        return Fact(f"{model.actor(step)} yielded{at(model, site)}", site, step)
    return Fact(
        f"{model.actor(step)} paused{at(model, site)} for {waiting_for(model, int(step))}", site, step
    )
