"""Explanations in whole sentences: of a step, of the chain behind it, and of a task's life."""

import numpy as np

from aiowhy.analysis import phrases, words
from aiowhy.analysis.story import Story
from aiowhy.model import NONE, Model
from aiowhy.model.kinds import Cause, End, Start
from aiowhy.model.output import Line
from aiowhy_probe import format

_LONGEST_CHAIN = 5


class Explainer:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.story = Story(model)
        self._left_off = self.story.doings.left_off

    def printed(self, line: Line) -> list[str]:
        model = self.model
        what = f"“{words.clipped(line.text, 200)}”{phrases.at(model, line.site)}"
        if line.step == NONE:
            where = self.story.outside(line.time)
            by = (
                " It came from another thread, or from a signal handler." if where.startswith("in no") else ""
            )
            return [f"{what} was printed {where}.{by}"]
        opening = f"{model.actor(line.step)} printed {what}, in step {model.causes.id[line.step]}."
        return self.chain(line.step, " ".join([opening, *self._earlier_in_step(line)]))

    def _earlier_in_step(self, line: Line) -> list[str]:
        """What the step had done by then, where that is why the line stands where it does."""
        model, tasks = self.model, self.model.tasks
        who, sentences = model.actor(line.step), []
        made = np.flatnonzero((tasks.step == line.step) & (tasks.time <= line.time) & ~tasks.internal)
        for eager in (False, True):
            batch = made[(tasks.start[made] == Start.EAGER) == eager]
            if not len(batch):
                continue
            names = phrases.task_names(model, batch.tolist())
            sentences.append(
                f"By then {names} had started: an eager task runs inside the call that creates it, "
                "up to its first pause."
                if eager
                else f"It had created {names}, but creating a task only queues it: "
                f"nothing in the queue could run until {who} {phrases.gave_way(model, line.step)}."
            )
        awaits = model.table("ready_awaits")
        if passed := [row for row in awaits.where("step", line.step) if awaits.time[row] <= line.time]:
            site = awaits.site[passed[-1]]
            sentences.append(
                f"`{model.sites.code(site) or 'await'}`{phrases.at(model, site)} did not pause, "
                "because that task was done already."
            )
        return sentences

    def paused(self, step: int) -> list[str]:
        model = self.model
        opening = f"{model.actor(step)} {self._left_off(step)}, in step {model.causes.id[step]}."
        following = int(model.steps.next[step])
        if following == NONE:
            return [f"{opening} It never went on.", *self._further_back(step)]
        went_on = f"It went on in step {model.causes.id[following]}, because {self.story.because(following)}."
        return [f"{opening} {went_on}", *self._further_back(following)]

    def chain(self, step: int, opening: str) -> list[str]:
        """The step's own cause, and then the causes behind that."""
        return [" ".join([opening, *self.step(step)]), *self._further_back(step)]

    def _further_back(self, step: int) -> list[str]:
        model = self.model
        earlier: list[str] = []
        cause = int(model.causes.step[step])
        while cause != NONE and len(earlier) < _LONGEST_CHAIN:
            earlier.append(
                f"  step {model.causes.id[cause]}: {model.actor(cause)} ran because "
                f"{self.story.because(cause)}."
            )
            cause = int(model.causes.step[cause])
        if cause != NONE:
            earlier.append(f'  For what came before: aiowhy why "step {model.causes.id[cause]}"')
        return ["\n".join(["Further back:", *earlier])] if earlier else []

    def step(self, step: int) -> list[str]:
        """Why this step ran when it did."""
        model, steps = self.model, self.model.steps
        if model.causes.kind[step] == Cause.CREATED and steps.task[step] != NONE:
            sentences = self._first_step(step)
        else:
            previous = int(steps.previous[step])
            sentences = [f"{model.actor(step)} had {self._left_off(previous)}."] if previous != NONE else []
            sentences.append(f"It ran because {phrases.because(model, step)}.")
        if cancelled := phrases.cancelled_meanwhile(model, step):
            sentences.append(f"Meanwhile {cancelled}.")
        if delay := self.story.delay(step):
            sentences.append(f"Once runnable, it waited {delay}.")
        return sentences

    def _first_step(self, step: int) -> list[str]:
        model, steps, tasks = self.model, self.model.steps, self.model.tasks
        task, creator = int(steps.task[step]), int(model.causes.step[step])
        label, where = tasks.label(task), phrases.at(model, tasks.site[task])
        if creator == NONE or tasks.closes_generator(task):
            return [f"{label} ran because {phrases.because(model, step)}."]
        parent = model.actor(creator)
        if steps.source[step] == format.EAGER:
            return [
                f"{parent} created {label}{where} with eager start, so it ran inside that call, "
                f"up to its first pause, before {parent} went on."
            ]
        if steps.loop[creator] != steps.loop[step]:
            return [f"{parent} submitted {label}{where}, from another loop."]
        # A task that an eager one creates has to wait for the step that the eager one ran inside.
        blocker = steps.outermost(creator)
        left = phrases.gave_way(model, blocker, with_line=True)
        sentences = [
            f"{parent} created {label}{where}, which queued it without starting it.",
            f"It could not run until {model.actor(blocker)} {left}.",
        ]
        others = steps.ahead_of(step)
        ahead = others[model.causes.shown[others] & (steps.start[others] >= steps.end[blocker])].tolist()
        if ahead:
            names = words.listed([model.actor(other) for other in ahead[:3]], len(ahead))
            sentences.append(f"{names} {'was' if len(ahead) == 1 else 'were'} ahead of it in the queue.")
        awaited = model.awaited_tasks(creator) if steps.state[creator] == format.TASK else []
        if awaited and awaited[0] != task and tasks.first_step[awaited[0]] > step:
            sentences.append(
                f"{parent} was awaiting {tasks.label(awaited[0])}, but awaiting a task does not move it up "
                f"the queue: {label} was created first, so it ran first."
            )
        elif awaited == [task] and ahead:
            sentences.append(f"{parent} was awaiting it, but awaiting a task does not move it up the queue.")
        return sentences

    def task(self, task: int) -> list[str]:
        model, tasks = self.model, self.model.tasks
        own = tasks.steps_of(task)
        own = own[~model.steps.carried[own]]
        if tasks.older[task]:
            beginning = f"{tasks.label(task)} was created before this record begins."
        elif tasks.start[task] == Start.NEVER:
            creator = model.actor(tasks.step[task]) if tasks.step[task] != NONE else "Code outside any task"
            where = phrases.at(model, tasks.site[task])
            beginning = f"{creator} created {tasks.label(task)}{where}, which only queued it."
        else:
            beginning = " ".join(self.step(int(own[0])))
        if tasks.start[task] == Start.NEVER or not len(own):
            return [f"{beginning} {self.ending(task)}"]
        told = [
            f"  step {model.causes.id[step]}: {self.story.because(step)}; it {self._left_off(step)}."
            for step in (own if len(own) <= 8 else own[[0, 1, 2, -3, -2, -1]]).tolist()
        ]
        if len(own) > len(told):
            told.insert(3, f"  … {words.count(len(own) - len(told), 'step')} …")
        seconds = words.duration(float(model.steps.seconds[own].sum()))
        ran = "\n".join([f"It ran for {seconds}, in {words.count(len(own), 'step')}:", *told])
        return [beginning, ran] if tasks.end[task] == End.RETURNED else [beginning, ran, self.ending(task)]

    def ending(self, task: int) -> str:
        tasks = self.model.tasks
        last = int(tasks.last_step[task])
        if tasks.end[task] == End.CANCELLED:
            return self._cancelled(task, last)
        state = f"It {self._left_off(last)}" if last != NONE else "It did not run"
        if tasks.end[task] == End.COLLECTED:
            return f"{state}, and was garbage-collected because nothing held it."
        if tasks.end[task] == End.PENDING and (
            last == NONE or self.model.steps.state[last] != format.RUNNING
        ):
            return f"{state}, and had not finished when the record ends."
        return f"{state}."

    def _cancelled(self, task: int, last: int) -> str:
        model, tasks = self.model, self.model.tasks
        row = int(tasks.cancel[task])
        if row == NONE:
            met = int(tasks.infected_in[task])
            if met == NONE or model.causes.kind[met] not in (Cause.CANCELLED, Cause.TASK_DONE):
                return (
                    "It ended cancelled, yet nothing cancelled the task itself. "
                    "It raised CancelledError, or awaited something that was cancelled already."
                )
            ran = "It last ran" if met == last else f"In step {model.causes.id[met]} it ran"
            because = phrases.because(model, met)
            return f"It ended cancelled, yet nothing cancelled the task itself. {ran} because {because}."
        # It may have taken several more steps to clean up.
        delivered = int(model.table("cancels").delivered[row])
        previous = int(model.steps.previous[delivered]) if delivered != NONE else NONE
        when = "" if previous == NONE else f" after it had {self._left_off(previous)}"
        when = " before its first line" if tasks.start[task] == Start.NEVER else when
        if phrases.canceller(model, row) == "shutdown":
            return f"Shutdown cancelled it{when}: {self.story.why_shutdown(row)}."
        return f"It was cancelled{when}: {phrases.cancellation(model, row)}."
