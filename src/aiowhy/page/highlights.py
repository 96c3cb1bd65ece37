"""What deserves a look first: findings, and the slowest tasks."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from aiowhy.analysis import chain_phrases, words
from aiowhy.analysis.blame import Blame
from aiowhy.analysis.chain import Chains, Link
from aiowhy.analysis.slowness import Slowness
from aiowhy.model import NONE, Model
from aiowhy.page.frames import Frames
from aiowhy.page.lanes import Lanes
from aiowhy.page.source import Source
from aiowhy.rules import Evidence, Finding
from aiowhy.rules.focus import focus_of, step_indexes
from aiowhy.terminal.text import printable

MOST_SLOW_TASKS = 20
_DEEPEST_CHAIN = 3
# Where aiowhy's own sentences mark code.
_CAUGHT_BY = re.compile(r"(?<= was cancelled, but )`[^`]+`(?: in `finally`)?(?= caught that)")
_BEHIND = re.compile(r"(?:(?<= behind )|(?<= steps of ))`[\w.<>]+`")


def findings_to_json(
    model: Model, findings: list[Finding], frames: Frames, source: Source
) -> list[dict[str, Any]]:
    def place(finding: Finding) -> str:
        times = f", {words.count(finding.count, 'time')}" if finding.count > 1 else ""
        return printable(f"{model.sites.short_file(finding.file)}:{finding.line}{times}")

    def evidence(fact: Evidence, finding: Finding) -> dict[str, Any]:
        frame = frames.of(step_indexes(finding).get(fact.step, NONE))
        return {"text": printable(fact.text), "frame": frame}

    return [
        {
            "rule": finding.rule,
            "place": place(finding),
            "site": [source.file_number(finding.file), finding.line],
            "message": _in_parts(finding.message, _CAUGHT_BY if finding.rule == "swallowed-cancel" else None),
            "fix": printable(finding.fix),
            "evidence": [evidence(fact, finding) for fact in finding.evidence],
            "frame": frames.of(focus_of(finding)),
        }
        for finding in findings
    ]


def slowest_to_json(model: Model, slowness: Slowness, frames: Frames, lanes: Lanes) -> list[dict[str, Any]]:
    """Of the page's tasks: first those that `aiowhy slow` explains, then the longest of the rest."""
    split = slowness.split
    explained = {task: link for task, link in slowness.chains().items() if task in lanes.tasks}
    longest = lanes.tasks[np.argsort(-split.life[lanes.tasks], kind="stable")[:MOST_SLOW_TASKS]].tolist()
    chosen = list(dict.fromkeys([*explained, *longest]))[:MOST_SLOW_TASKS]
    chains = Chains(model, split, Blame(model))

    def worst_frame(task: int) -> int:
        own, turns = model.tasks.steps_of(task), split.turns
        own = own[frames.first[own] != NONE]
        return frames.of(int(own[(turns.end[own] - turns.ready[own]).argmax()])) if len(own) else NONE

    return [
        {
            "lane": int(lanes.tasks.searchsorted(task)),
            "frame": worst_frame(task),
            "chain": list(_chain(model, explained.get(task) or chains.of(task))),
        }
        for task in chosen
    ]


def _in_parts(sentence: str, code: re.Pattern[str] | None) -> list[str]:
    """Text and code in turn. Only what `code` finds is ours: other backticks are in the user's own words."""
    sentence = printable(sentence)
    parts, end = [], 0
    for found in code.finditer(sentence) if code else ():
        for number, piece in enumerate(found[0].split("`")[1:-1]):
            parts += [piece] if number else [sentence[end : found.start()], piece]
        end = found.end()
    return [*parts, sentence[end:]]


def _chain(model: Model, link: Link, depth: int = 0) -> Iterator[tuple[int, list[str]]]:
    yield (
        depth,
        _in_parts(f"{chain_phrases.heading(model, link)}, {chain_phrases.sentence(model, link)}", _BEHIND),
    )
    if depth < _DEEPEST_CHAIN:
        for below in chain_phrases.notable_links(link):
            yield from _chain(model, below, depth + 1)
