"""What was printed and logged, as lines."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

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
        return self._lines(self.writes.where("step", step))

    @cached_property
    def outside(self) -> list[Line]:
        return self.of_step(NONE)

    @cached_property
    def lines(self) -> list[Line]:
        """Every line, in the order in which each was begun."""
        return sorted(self._lines(list(range(len(self.writes)))), key=lambda line: line.time)

    def _lines(self, rows: list[int]) -> list[Line]:
        if not rows:
            return []
        writes = self.writes
        columns = (writes.columns[name][rows].tolist() for name in Line._fields[1:])
        return _join(map(Line, map(writes.values.__getitem__, rows), *columns))


def _join(writes: Iterable[Line]) -> list[Line]:
    """A line that a step leaves unfinished is a line of that step."""
    lines: list[Line] = []
    unfinished: dict[tuple[int, int, int], int] = {}
    for write in writes:
        key = (write.step, write.stream, write.process)
        pieces = write.text.split("\n")
        last = len(pieces) - 1
        for position, piece in enumerate(pieces):
            if position == last and not piece:
                break
            if position < last:
                piece = piece.removesuffix("\r")
            at = unfinished.pop(key, None)
            if at is None:
                at = len(lines)
                lines.append(Line(piece, *write[1:]))
            elif piece:
                lines[at] = lines[at]._replace(text=lines[at].text + piece)
            if position == last:
                unfinished[key] = at
    return lines
