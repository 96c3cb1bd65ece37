"""What was printed and logged, as lines."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from aiowhy.model.table import NONE, Table


class Line(NamedTuple):
    text: str
    step: int
    time: float
    site: int
    stream: int
    process: int


class Output:
    def __init__(self, writes: Table) -> None:
        self.writes = writes

    def of_step(self, step: int) -> list[Line]:
        """NONE gives the lines from outside any step: before or after the loop, or from other threads."""
        rows = self.writes.where("step", step)
        return self._lines(*self._join(rows)) if rows else []

    @cached_property
    def outside(self) -> list[Line]:
        return self.of_step(NONE)

    @cached_property
    def table(self) -> Table:
        """Every line, in the order in which each was begun. Its values are the texts."""
        texts, rows = self._join(np.argsort(self.writes.time, kind="stable").tolist())
        begun = np.array(rows, np.int64)
        return Table({name: column[begun] for name, column in self.writes.columns.items()}, texts)

    def line(self, index: int) -> Line:
        """A row of `table`."""
        table = self.table
        return Line(table.values[index], *(table.columns[name].item(index) for name in Line._fields[1:]))

    @cached_property
    def lines(self) -> list[Line]:
        return list(
            map(
                Line,
                self.table.values,
                *(self.table.columns[name].tolist() for name in Line._fields[1:]),
                strict=True,
            )
        )

    def _lines(self, texts: list[str], rows: list[int]) -> list[Line]:
        return list(
            map(
                Line,
                texts,
                *(map(self.writes.columns[name].item, rows) for name in Line._fields[1:]),
                strict=True,
            )
        )

    def _join(self, rows: Iterable[int]) -> tuple[list[str], list[int]]:
        """The lines in these writes, and the write that began each. A step's unfinished line is a line."""
        writes = self.writes
        texts: list[str] = []
        begun: list[int] = []
        # The parts of lines that have no end yet, and where each line stands, by step and stream.
        unfinished: dict[tuple[int, int, int], tuple[int, list[str]]] = {}
        values, step, stream, process = (
            writes.values,
            writes.step.item,
            writes.stream.item,
            writes.process.item,
        )
        for row in rows:
            *whole, rest = values[row].split("\n")
            if unfinished or rest:
                key = (step(row), stream(row), process(row))
                if whole and key in unfinished:
                    place, parts = unfinished.pop(key)
                    texts[place] = "".join([*parts, whole.pop(0)]).removesuffix("\r")
                if rest and key not in unfinished:
                    unfinished[key] = (len(texts) + len(whole), [])
                    whole.append("")
                if rest:
                    unfinished[key][1].append(rest)
            for text in whole:
                texts.append(text.removesuffix("\r"))
                begun.append(row)
        for place, parts in unfinished.values():
            texts[place] = "".join(parts)
        return texts, begun
