"""The line at which a task's finding stands."""

from aiowhy.model import NONE
from aiowhy.model.places import Site
from aiowhy.rules.run import Index, Run
from aiowhy.rules.syntax import bare_name, last_name
from aiowhy.rules.uses import Use, calls_in
from aiowhy_probe import format

_MAKERS = ("create_task", "ensure_future")


def place_of(run: Run, task: Index) -> Site:
    """Where it was made. If a callback or a task factory made it, the line that asked for that."""
    model, tasks, steps = run.model, run.model.tasks, run.model.steps
    recorded, step = model.sites[run.task_site[task]], tasks.step[task]
    coroutine = model.sites[tasks.coroutine[task]]
    if run.task_site[task] == tasks.site[task] or step == NONE or not coroutine.is_user:
        return recorded
    # As in call_later(delay, create_task, coroutine).
    if steps.task[step] == NONE and bare_name(model.sites[steps.callback[step]]) in _MAKERS:
        if steps.source[step] == format.TIMER and steps.link[step] != NONE:
            setter = model.sites[model.table("timers").site[steps.link[step]]]
            return setter if setter.is_user else recorded
        step = steps.queued_by[step]
    for site in (model.sites[each] for each in run.sites_around(step)):
        function = run.syntax.function(site)
        lines = {
            call.lineno
            for call, use in calls_in(function.body if function else [])
            if use in (Use.HANDED, Use.PASSED) and last_name(call) == bare_name(coroutine)
        }
        if len(lines) == 1:
            return Site(site.file, lines.pop(), site.function, True, False)
    return recorded
