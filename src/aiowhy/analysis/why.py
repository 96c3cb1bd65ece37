"""Answers to `why`: the chain of causes behind a printed text, a task or a line."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from aiowhy.analysis import phrases, words
from aiowhy.analysis.explain import Explainer
from aiowhy.analysis.selection import tasks_called
from aiowhy.errors import AiowhyError
from aiowhy.model import NONE, Model
from aiowhy.model.kinds import End
from aiowhy.model.table import pick, unique

MOST_LISTED = 12

_FILE_AND_LINE = re.compile(r"(?:(.+):|line )(\d{1,9})")
_STEP = re.compile(r"step (\d{1,9})")
_STRING = re.compile(r"""(["'])(.*?)\1""")
_PLACEHOLDER = re.compile(r"\{[^}]*\}|%[-.\d]*[a-z]")
_MOST_UNREACHED = 3
_MOST_COMPARED = 2000


@dataclass(frozen=True)
class Match:
    step: int
    # One line, for a list of matches.
    title: str
    explain: Callable[[], list[str]]


@dataclass(frozen=True)
class Answer:
    # The explanation of the chosen match, or why there is none.
    paragraphs: list[str]
    total: int = 0
    # The first few, and the chosen one, by their numbers from 1.
    matches: dict[int, Match] = field(default_factory=dict)
    chosen: int = 1
    nearest: list[str] = field(default_factory=list)


class _Found(NamedTuple):
    """Matches of one kind. There can be millions, so each is only a number until it is asked for."""

    indexes: Sequence[int]
    match: Callable[[int], Match]


def answer(model: Model, what: str, chosen: int = 1) -> Answer:
    if not what.strip():
        raise AiowhyError("say what to explain: a printed text, a task, a FILE:LINE or a step")
    finder = _Finder(model, what)
    for search in (finder.exact_output, finder.steps, finder.tasks, finder.places, finder.partial_output):
        found = search()
        if total := sum(len(each.indexes) for each in found):
            if not 1 <= chosen <= total:
                raise AiowhyError(f"there is no match {chosen}: “{what}” has {words.count(total, 'match')}")
            numbers = sorted({*range(1, min(total, MOST_LISTED) + 1), chosen})
            matches = {number: _nth(found, number - 1) for number in numbers}
            return Answer(matches[chosen].explain(), total, matches, chosen)
    return Answer(
        [finder.nothing(), *(list(finder.unreached()) or finder.paused_further_in())],
        nearest=finder.nearest(),
    )


def describe_answer(model: Model, found: Answer) -> dict[str, object]:
    """For `why --json`."""
    return {
        "complete": model.complete,
        "total": found.total,
        "matches": [
            {
                "number": number,
                "step": None if each.step == NONE else int(model.causes.id[each.step]),
                "title": each.title,
            }
            for number, each in found.matches.items()
        ],
        "explanation": "\n\n".join(found.paragraphs),
        "nearest": found.nearest,
    }


def _nth(found: list[_Found], position: int) -> Match:
    for each in found:
        if position < len(each.indexes):
            break
        position -= len(each.indexes)
    return each.match(each.indexes[position])


def _where(flags: np.ndarray) -> list[int]:
    indexes: list[int] = np.flatnonzero(flags).tolist()
    return indexes


class _Finder:
    def __init__(self, model: Model, what: str) -> None:
        self.model, self.what = model, what
        self.explainer = Explainer(model)
        self.place = _FILE_AND_LINE.fullmatch(what)

    def steps(self) -> list[_Found]:
        number = _STEP.fullmatch(self.what)
        if number is None:
            return []
        return [_Found(_where(self.model.causes.id == int(number[1])), partial(self._at_step, "ran"))]

    def exact_output(self) -> list[_Found]:
        what, texts = self.what.strip(), self.model.output.table.values
        found = [index for index, text in enumerate(texts) if what in text and text.strip() == what]
        return [_Found(found, self._printed)]

    def partial_output(self) -> list[_Found]:
        what, folded, texts = self.what, self.what.casefold(), self.model.output.table.values
        found = [index for index, text in enumerate(texts) if what in text]
        found = found or [index for index, text in enumerate(texts) if folded in text.casefold()]
        return [_Found(found, self._printed)]

    def tasks(self) -> list[_Found]:
        return [_Found(tasks_called(self.model, self.what).tolist(), self._task)]

    def _is_here(self, file: str, line: int) -> bool:
        return self.place is not None and line == int(self.place[2]) and _is_file(file, self.place[1])

    def places(self) -> list[_Found]:
        if self.place is None:
            return []
        model, tasks = self.model, self.model.tasks
        here = model.sites.flags(lambda site: site.is_user and self._is_here(site.file, site.line))
        found = [
            _Found(_where(here[model.output.table.site]), self._printed),
            _Found(_where((here[tasks.site] | here[tasks.function]) & ~tasks.internal), self._task),
            _Found(_where(here[model.steps.site]), self._paused),
            _Found(self._raised_through(here), self._task),
            _Found(_where(here[model.steps.callback]), partial(self._at_step, "ran")),
        ]
        for table, deed in (
            ("ready_awaits", "awaited a task that was done already, so it did not pause"),
            ("cancels", "cancelled a task"),
            ("timers", "set a timer"),
        ):
            rows = model.table(table)
            steps = unique(rows.step[here[rows.site] & (rows.step != NONE)])
            found.append(_Found(steps.tolist(), partial(self._at_step, deed)))
        return found

    def _raised_through(self, here: np.ndarray) -> list[int]:
        failures = self.model.table("failures")
        return [
            task
            for task, failure in zip(failures.task.tolist(), failures.values, strict=True)
            if task != NONE and any(here[site] for site in failure["traceback"])
        ]

    def _printed(self, index: int) -> Match:
        line = self.model.output.line(index)
        who = self.model.actor(line.step) if line.step != NONE else "code outside any task"
        title = f"{who} printed “{words.clipped(line.text, 80)}”"
        return Match(line.step, title, partial(self.explainer.printed, line))

    def _task(self, task: int) -> Match:
        tasks = self.model.tasks
        created = f"created{phrases.at(self.model, tasks.site[task])}, " if tasks.site[task] else ""
        title = f"{tasks.label(task)} ({created}{End(tasks.end[task]).word})"
        first = int(tasks.first_step[task])
        # A step from before the record only says where the task was waiting, and has no place in the story.
        if first != NONE and self.model.steps.carried[first]:
            first = int(self.model.steps.next[first])
        return Match(first, title, partial(self.explainer.task, task))

    def _paused(self, step: int) -> Match:
        title = f"{self.model.actor(step)} {phrases.left_off(self.model, step)}"
        return Match(step, title, partial(self.explainer.paused, step))

    def _at_step(self, deed: str, step: int) -> Match:
        title = f"{self.model.actor(step)} {deed}"
        opening = f"In step {self.model.causes.id[step]}, {title}."
        return Match(step, title, partial(self.explainer.chain, step, opening))

    def nothing(self) -> str:
        if self.place:
            return f"Nothing in this run was printed, created, cancelled, raised or paused at {self.what}."
        if _STEP.fullmatch(self.what):
            told = words.count(int(self.model.causes.shown.sum()), "step")
            return f"There is no {self.what}: the story has {told}."
        if not all(process.keeps_text for process in self.model.processes):
            return f"No task is called “{self.what}”, and printed text was not kept (--no-output)."
        return f"Nothing in this run printed “{self.what}”, and no task has that name."

    def unreached(self) -> Iterator[str]:
        """Tasks that stopped early, in a function whose later lines hold this text or this line."""
        model, tasks, steps = self.model, self.model.tasks, self.model.steps
        cut = np.flatnonzero((tasks.end != End.RETURNED) & (tasks.end != End.RAISED) & ~tasks.internal)
        last = tasks.last_step[cut]
        stops = pick(steps.site, np.where(pick(steps.site, last, 0), last, pick(steps.previous, last)), 0)
        stops = np.where(stops, stops, tasks.coroutine[cut])
        told = 0
        for stop in unique(stops).tolist():
            hits = (hit for hit in _rest_of_function(model, stop) if self._fits(model.sites[stop].file, *hit))
            if told < _MOST_UNREACHED and (hit := next(hits, None)):
                told += 1
                stopped = cut[stops == stop].tolist()
                yield (
                    f"{phrases.task_names(model, stopped)} stopped short of line {hit[0]}: {hit[1].strip()}\n"
                    f"{tasks.label(stopped[0])}: {self.explainer.ending(stopped[0])}"
                )

    def paused_further_in(self) -> Iterator[str]:
        """A pause is recorded at its innermost line only, so an await that calls on has none."""
        model, tasks, steps = self.model, self.model.tasks, self.model.steps
        for function in unique(tasks.function).tolist() if self.place else ():
            site = model.sites[function]
            body = dict(_rest_of_function(model, function))
            if any("await " in code and self._is_here(site.file, line) for line, code in body.items()):
                pauses = steps.site[pick(tasks.function, steps.task, 0) == function]
                further = [
                    model.sites.location(pause)
                    for pause in unique(pauses[pauses != 0]).tolist()
                    if model.sites[pause].file != site.file or model.sites[pause].line not in body
                ]
                if further:
                    yield (
                        "A pause is known by the innermost line of your code. "
                        f"In the functions that it awaited, {site.name} paused at {words.listed(further)}."
                    )

    def _fits(self, file: str, line: int, code: str) -> bool:
        if self.place:
            return self._is_here(file, line)
        return any(_could_print(text, self.what) for _, text in _STRING.findall(code))

    def nearest(self) -> list[str]:
        from difflib import get_close_matches

        model = self.model
        if _STEP.fullmatch(self.what):
            return []
        if place := self.place:
            columns = [model.steps.site, model.tasks.site, model.table("output").site]
            cited = np.flatnonzero(np.bincount(np.concatenate(columns), minlength=len(model.sites)))
            users = {site: model.sites[site] for site in cited.tolist() if model.sites[site].is_user}
            away = {
                site: (not _is_file(each.file, place[1]), abs(each.line - int(place[2])))
                for site, each in users.items()
            }
            return list(dict.fromkeys(map(model.sites.location, sorted(away, key=away.__getitem__))))[:3]
        texts = list(dict.fromkeys(filter(None, model.output.table.values)))[:_MOST_COMPARED]
        choices = [*(text[:100] for text in texts), *model.tasks.names]
        return get_close_matches(self.what[:100], dict.fromkeys(choices), cutoff=0.1)


def _could_print(template: str, text: str) -> bool:
    """Whether a string in the source could give this text, once its placeholders are filled."""
    fixed = [part.strip() for part in _PLACEHOLDER.split(template) if any(map(str.isalpha, part))]
    return bool(fixed) and (all(part in text for part in fixed) or any(text in part for part in fixed))


def _is_file(path: str, typed: str | None) -> bool:
    if typed is None or os.path.abspath(typed) == path:
        return True
    ending = "/" + typed.replace("\\", "/").removeprefix("./").lstrip("/")
    return ("/" + path.replace("\\", "/")).endswith(ending)


def _rest_of_function(model: Model, stop: int) -> Iterator[tuple[int, str]]:
    """The lines that follow a site, up to the next function or top-level statement."""
    site = model.sites[stop]
    source = model.sites.source.get(site.file, {})
    # A function's entry is its first decorator, so its own `def` may still be to come.
    own_def = source.get(site.line, "").lstrip().startswith("@")
    number = site.line + 1
    while (code := source.get(number)) is not None:
        if code.lstrip().startswith(("def ", "async def ")):
            if not own_def:
                return
            own_def = False
        elif code[:1].strip() and not own_def:
            return
        yield number, code
        number += 1
