"""What a user could observe of each run, and what that adds up to."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile, zip_longest
from operator import eq
from typing import TYPE_CHECKING, NamedTuple

from aiowhy.analysis import words
from aiowhy.search.problems import Problem

if TYPE_CHECKING:
    from aiowhy.model import Model

SAME, OUTPUT_DIFFERS, UNSTABLE = "same", "output-differs", "unstable"
FAILS_EAGER, FAILS_LAZY, FAILS_BOTH = "fails-eager", "fails-lazy", "fails-both"

_LONGEST_QUOTE = 120
# An eager step runs on its creator's stack, so the frames of one and the same exception differ.
_FRAMES = re.compile(r'^([ |+]*)  File ".*", line \d+.*\n(?:\1    .*\n)*', re.MULTILINE)
# A task that ends in its eager step lets go of its coroutine, which the repr of any other task shows.
_COROUTINE = re.compile(r" coro=<\S+\(\) done, defined at .*?:\d+>")
# Times, addresses and ids, with the padding that lines them up.
_NUMBERS = re.compile(r" *(?:\b(?:0x)?[0-9a-f-]*\d[0-9a-f.-]*\b|\d+)")
_PARTS = re.compile(r"\w+(?:[-.:,]\w+)*|[^\w\s]")


@dataclass(frozen=True)
class Observation:
    ending: Problem | None
    findings: list[Problem]
    # Of stdout, then of stderr.
    lines: list[str]
    model: Model = field(repr=False)


def lines_of(*streams: bytes) -> list[str]:
    texts = (stream.decode(errors="backslashreplace").replace("\r\n", "\n") for stream in streams)
    plain = (_COROUTINE.sub("", _FRAMES.sub("", text)) for text in texts)
    return [line for text in plain for line in text.splitlines(keepends=True)]


class Difference(NamedTuple):
    """The first printed lines that do not agree. None stands for the end of the output."""

    lazy: str | None
    eager: str | None


@dataclass(frozen=True)
class Verdict:
    word: str
    lazy_problem: Problem | None = None
    eager_problem: Problem | None = None
    difference: Difference | None = None
    # For `unstable`: what varied between runs of one kind.
    varying: str = ""

    @property
    def is_found(self) -> bool:
        return self.word not in (SAME, UNSTABLE)

    @property
    def differs(self) -> bool:
        """Whether the kind of start matters. It does not for a program that fails alike either way."""
        if self.word != FAILS_BOTH:
            return self.is_found
        assert self.lazy_problem and self.eager_problem
        says_otherwise = self.difference is not None and self.lazy_problem.text != self.eager_problem.text
        return says_otherwise or self.lazy_problem != self.eager_problem

    def is_like(self, other: Verdict) -> bool:
        if self.word == other.word == OUTPUT_DIFFERS:
            assert self.difference and other.difference
            return self.difference.lazy == other.difference.lazy
        return other.differs and (self.word, self.eager_problem) == (other.word, other.eager_problem)


def judge(lazy: Sequence[Observation], eager: Sequence[Observation]) -> Verdict:
    lazy_problems, eager_problems = _problems(lazy, eager), _problems(eager, lazy)
    for name, problems in (("lazy", lazy_problems), ("eager", eager_problems)):
        if any(problems) and not all(problems):
            text = next(filter(None, problems)).text
            return Verdict(UNSTABLE, varying=f"only some runs with {name} start fail: {text}")
    difference = _steady_difference(lazy, eager)
    if lazy_problems[0] or eager_problems[0]:
        word = FAILS_LAZY if not eager_problems[0] else FAILS_BOTH if lazy_problems[0] else FAILS_EAGER
        return Verdict(word, lazy_problems[0], eager_problems[0], difference)
    if difference:
        return Verdict(OUTPUT_DIFFERS, difference=difference)
    for name, runs in (("lazy", lazy), ("eager", eager)):
        for run in runs[1:]:
            if varied := _first_difference(runs[0].lines, run.lines):
                one, other = quoted(varied)
                return Verdict(
                    UNSTABLE, varying=f"one run with {name} start printed {one}, and another {other}"
                )
    return Verdict(SAME)


def quoted(difference: Difference) -> list[str]:
    """Both lines. Of long ones, the part where they begin to differ."""
    texts = [(line or "").rstrip("\n") for line in difference]
    agreed = len(list(takewhile(bool, map(eq, *texts, strict=False))))
    if max(map(len, texts)) > _LONGEST_QUOTE and agreed > _LONGEST_QUOTE // 2:
        texts = ["…" + text[agreed - _LONGEST_QUOTE // 2 :] for text in texts]
    return [
        "nothing more" if line is None else f'"{words.clipped(text, _LONGEST_QUOTE)}"'
        for line, text in zip(difference, texts, strict=True)
    ]


def _problems(runs: Sequence[Observation], others: Sequence[Observation]) -> list[Problem | None]:
    """A finding that both kinds of start have is no matter for this comparison."""
    shared = {finding for run in others for finding in run.findings}
    return [run.ending or next((f for f in run.findings if f not in shared), None) for run in runs]


def _first_difference(lines: list[str], others: list[str]) -> Difference | None:
    return next((Difference(*pair) for pair in zip_longest(lines, others) if pair[0] != pair[1]), None)


def _views(row: Sequence[str | None], count: int) -> Iterator[Sequence[object]]:
    """One line of every run, the lazy ones first, with more and more left out."""
    yield row
    parts = [_PARTS.findall(line or "") for line in row]
    if len(set(map(len, parts))) == 1:
        steady = [column for column in zip(*parts, strict=True) if _is_steady(column, count)]
        # If the words vary too, these may be different lines that came in a varying order.
        if 2 * len(steady) >= len(parts[0]) and any(len(set(column)) > 1 for column in steady):
            yield list(zip(*steady, strict=True))
    yield [line and _NUMBERS.sub("#", line) for line in row]


def _is_steady(values: Sequence[object], count: int) -> bool:
    return len(set(values[:count])) == len(set(values[count:])) == 1


def _steady_difference(lazy: Sequence[Observation], eager: Sequence[Observation]) -> Difference | None:
    """The first place where all lazy runs print one thing and all eager runs another.

    Of a line that varies by itself, as with a time stamp or a temporary name, the steady parts count.
    """
    count = len(lazy)
    for row in zip_longest(*(run.lines for run in (*lazy, *eager))):
        if len(set(row)) == 1:
            continue
        for view in _views(row, count):
            if _is_steady(view, count):
                if view[0] != view[-1]:
                    return Difference(row[0], row[-1])
                break
        else:
            # Once lines come in varying order or number, later ones can agree or differ by chance.
            if any(len({len(run.lines) for run in runs}) > 1 for runs in (lazy, eager)):
                return None
    return None
