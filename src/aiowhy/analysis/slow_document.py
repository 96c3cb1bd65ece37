"""What `slow` reports, as JSON data."""

from dataclasses import asdict
from typing import Any

import numpy as np

from aiowhy.analysis import chain_phrases
from aiowhy.analysis.chain import Doing, Link
from aiowhy.analysis.slowness import EXPLAINED, Slowness
from aiowhy.analysis.time_split import Wait
from aiowhy.model import Model
from aiowhy.model.table import Times

_DIGITS = 7


def describe_slowness(slowness: Slowness, most: int = EXPLAINED) -> dict[str, Any]:
    model = slowness.model
    return {
        "complete": model.complete,
        "missing": model.missing,
        "coroutines": [
            {
                "name": group.name,
                "count": len(group.tasks),
                **{f"{measure}_s": asdict(spread) for measure, spread in group.spreads.items()},
                "waiting_on": {wait.word: seconds for wait, seconds in group.waiting_on.items()},
            }
            for group in slowness.groups
        ],
        "lines": [
            {
                **_place(model, culprit.site),
                "delay_caused_s": culprit.delay,
                "running_s": culprit.busy,
                "steps": culprit.steps,
                "longest_s": culprit.longest,
            }
            for culprit in slowness.delays.culprits()
        ],
        "chains": [
            {"task": int(model.tasks.id[task]), **_link(model, link)}
            for task, link in slowness.chains(most).items()
        ],
        "tasks": _tasks(slowness),
    }


def _place(model: Model, site: int) -> dict[str, Any]:
    place = model.sites[site]
    return {"file": place.file or None, "line": place.line or None, "function": place.function or None}


def _link(model: Model, link: Link) -> dict[str, Any]:
    return {
        "who": chain_phrases.who(model, link),
        "seconds": link.seconds,
        "text": chain_phrases.sentence(model, link),
        "parts": [
            {
                "doing": part.doing.word,
                "waiting_on": part.wait.word if part.doing == Doing.WAITING else None,
                **_place(model, part.site),
                "seconds": part.seconds,
                "times": part.times,
            }
            for part in sorted(link.parts.values(), key=lambda part: -part.seconds)
        ],
        "through": [
            {
                "waiting_on": below.wait.word,
                **_place(model, below.site),
                "taken_at": _place(model, below.taken_at) if below.taken_at else None,
                **_link(model, below),
            }
            for below in sorted(link.links.values(), key=lambda below: -below.seconds)
        ],
    }


def _rounded(seconds: Times) -> list[float]:
    rounded: list[float] = seconds.round(_DIGITS).tolist()
    return rounded


def _tasks(slowness: Slowness) -> list[dict[str, Any]]:
    model, split, tasks = slowness.model, slowness.split, slowness.tasks
    functions = [model.sites[site].function for site in range(len(model.sites))]
    columns = zip(
        model.tasks.id[tasks].tolist(),
        model.tasks.coroutine[tasks].tolist(),
        _rounded(split.running[tasks]),
        _rounded(split.delayed[tasks]),
        _rounded(split.waiting[tasks]),
        _waits(split.waiting_on[tasks]),
        _delayed_by(slowness),
        strict=True,
    )
    return [
        {
            "id": number,
            "coroutine": functions[coroutine],
            "running_s": running,
            "delayed_s": delayed,
            "waiting_s": waiting,
            "waiting_on": waits,
            "delayed_by": delayed_by,
        }
        for number, coroutine, running, delayed, waiting, waits, delayed_by in columns
    ]


def _waits(seconds: Times) -> list[dict[str, float]]:
    waits: list[dict[str, float]] = [{} for _ in range(len(seconds))]
    for wait in Wait:
        rows, word = np.flatnonzero(seconds[:, wait]), wait.word
        for row, total in zip(rows.tolist(), _rounded(seconds[rows, wait]), strict=True):
            waits[row][word] = total
    return waits


def _delayed_by(slowness: Slowness) -> list[list[dict[str, Any]]]:
    model, blamed = slowness.model, slowness.delays.by_task()
    sites = [model.sites[site] for site in range(len(model.sites))]
    rows = np.flatnonzero(np.array([bool(site.line) for site in sites])[blamed.site])
    entries = [
        {"file": sites[site].file, "line": sites[site].line, "seconds": seconds}
        for site, seconds in zip(blamed.site[rows].tolist(), _rounded(blamed.seconds[rows]), strict=True)
    ]
    first, beyond = (blamed.task[rows].searchsorted(slowness.tasks, side) for side in ("left", "right"))
    return [entries[start:end] for start, end in zip(first.tolist(), beyond.tolist(), strict=True)]
