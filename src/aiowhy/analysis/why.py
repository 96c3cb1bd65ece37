"""Answers to `why`: the chain of causes behind a printed text, a task or a line."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from aiowhy.analysis import phrases, words
from aiowhy.analysis.explain import Explainer
from aiowhy.analysis.selection import tasks_called
from aiowhy.model import NONE, Model
from aiowhy.model.output import Line

MOST_LISTED = 12

_FILE_AND_LINE = re.compile(r"(?:(.+):|line )(\d{1,9})")
_STEP = re.compile(r"step (\d{1,9})")


@dataclass(frozen=True)
class Match:
    step: int
    # One line, for a list of matches.
    title: str
    explain: Callable[[], list[str]]


@dataclass(frozen=True)
class Answer:
    # The explanation of the first match, or why there is none.
    paragraphs: list[str]
    total: int = 0
    matches: list[Match] = field(default_factory=list)
    nearest: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return "\n\n".join(self.paragraphs)


def answer(model: Model, what: str) -> Answer:
    finder = _Finder(model, what)
    for search in (finder.steps, finder.exact_output, finder.tasks, finder.places, finder.partial_output):
        found = search()
        if len(found):
            matches = [make() for make in found[:MOST_LISTED]]
            return Answer(matches[0].explain(), len(found), matches)
    return Answer(
        [f"Nothing in this run printed “{what}”, and no task or line goes by it.", *finder.unreached()],
        nearest=finder.nearest(),
    )


Found = Sequence[Callable[[], Match]]


class _Finder:
    def __init__(self, model: Model, what: str) -> None:
        self.model, self.what = model, what
        self.explainer = Explainer(model)

    def steps(self) -> Found:
        number = _STEP.fullmatch(self.what)
        found = np.flatnonzero(self.model.causes.id == int(number[1])).tolist() if number else []
        return [partial(self._at_step, step, "ran") for step in found]

    def exact_output(self) -> Found:
        return [
            partial(self._printed, line)
            for line in self.model.output.lines
            if line.text.strip() == self.what.strip()
        ]

    def partial_output(self) -> Found:
        lines = self.model.output.lines
        found = [line for line in lines if self.what in line.text]
        found = found or [line for line in lines if self.what.casefold() in line.text.casefold()]
        return [partial(self._printed, line) for line in found]

    def tasks(self) -> Found:
        return [partial(self._task, task) for task in tasks_called(self.model, self.what).tolist()]

    def places(self) -> Found:
        place = _FILE_AND_LINE.fullmatch(self.what)
        if place is None:
            return []
        model = self.model
        here = model.sites.flags(
            lambda site: site.is_user and site.line == int(place[2]) and _is_file(site.file, place[1])
        )
        found: list[Callable[[], Match]] = [
            partial(self._printed, line) for line in model.output.lines if here[line.site]
        ]
        made = here[model.tasks.site] | here[model.tasks.coroutine]
        found += [partial(self._task, task) for task in np.flatnonzero(made & ~model.tasks.internal).tolist()]
        found += [partial(self._paused, step) for step in np.flatnonzero(here[model.steps.site]).tolist()]
        for table, deed in (
            ("ready_awaits", "awaited a task that was done already, so it did not pause"),
            ("cancels", "cancelled a task"),
        ):
            rows = model.table(table)
            found += [
                partial(self._at_step, step, deed)
                for step in rows.step[here[rows.site] & (rows.step != NONE)].tolist()
            ]
        return found

    def _printed(self, line: Line) -> Match:
        who = self.model.actor(line.step) if line.step != NONE else "code outside any task"
        return Match(
            line.step,
            f"{who} printed “{words.clipped(line.text, 80)}”",
            partial(self.explainer.printed, line),
        )

    def _task(self, task: int) -> Match:
        tasks = self.model.tasks
        title = f"{tasks.label(task)} was created{phrases.at(self.model, tasks.site[task])}"
        return Match(int(tasks.first_step[task]), title, partial(self.explainer.task, task))

    def _paused(self, step: int) -> Match:
        title = f"{self.model.actor(step)} {phrases.left_off(self.model, step)}"
        return Match(step, title, partial(self.explainer.paused, step))

    def _at_step(self, step: int, deed: str) -> Match:
        title = f"{self.model.actor(step)} {deed}"
        opening = f"In step {self.model.causes.id[step]}, {title}."
        return Match(step, title, partial(self.explainer.chain, step, opening))

    def unreached(self) -> Iterator[str]:
        """Tasks that ended early, in a function whose later lines hold these words or this line."""
        model, steps = self.model, self.model.steps
        place = _FILE_AND_LINE.fullmatch(self.what)
        sought = set(re.findall(r"\w+", self.what))
        told: set[int] = set()
        for task in self.explainer.cut_short()[:200].tolist():
            paused = steps.site[model.tasks.steps_of(task)]
            stop = int(paused[paused != 0][-1] if paused.any() else model.tasks.coroutine[task])
            site = model.sites[stop]
            for number, code in _rest_of_function(model, stop):
                if place:
                    hit = number == int(place[2]) and _is_file(site.file, place[1])
                else:
                    hit = any(
                        sought & set(re.findall(r"\w+", text)) for text in re.findall(r"[\"'](.*)[\"']", code)
                    )
                if hit and stop not in told:
                    told.add(stop)
                    yield f"{model.tasks.label(task)} never reached line {number}: {code.strip()}\n{self.explainer.ending(task)}"

    def nearest(self) -> list[str]:
        from difflib import get_close_matches

        model = self.model
        if place := _FILE_AND_LINE.fullmatch(self.what):
            cited = np.unique(
                np.concatenate([model.steps.site, model.tasks.site, model.table("output").site])
            )
            users = [site for site in cited.tolist() if model.sites[site].is_user]
            users.sort(
                key=lambda site: (
                    not _is_file(model.sites[site].file, place[1]),
                    abs(model.sites[site].line - int(place[2])),
                )
            )
            return list(dict.fromkeys(map(model.sites.location, users)))[:3]
        texts = list(
            dict.fromkeys(words.clipped(line.text, 200) for line in model.output.lines if line.text)
        )[:5000]
        return get_close_matches(self.what, [*texts, *model.tasks.groups[0]], cutoff=0.1)


def _is_file(path: str, typed: str | None) -> bool:
    ending = "/" + (typed or "").replace("\\", "/").removeprefix("./").lstrip("/")
    return typed is None or ("/" + path.replace("\\", "/")).endswith(ending)


def _rest_of_function(model: Model, stop: int) -> Iterator[tuple[int, str]]:
    site = model.sites[stop]
    source = model.sites.source.get(site.file, {})
    number = site.line + 1
    while number in source and not source[number].lstrip().startswith(("def ", "async def ")):
        yield number, source[number]
        number += 1
