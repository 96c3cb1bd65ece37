"""The compact forms in which the page gets its data. `assets/run.js` unpacks them."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from aiowhy.model.table import Indexes
from aiowhy.terminal.text import printable

TICKS_PER_SECOND = 10_000_000


class Texts:
    """Each text stands once in the page, and columns hold its number. Number 0 is the empty text."""

    def __init__(self) -> None:
        self._numbers = {"": 0}

    def number(self, text: str) -> int:
        return self._numbers.setdefault(text, len(self._numbers))

    def numbers(self, texts: Iterable[str]) -> list[int]:
        return [self.number(text) for text in texts]

    def shared(self, rows: Indexes, keys: list[NDArray[Any]], word: Callable[[int], str]) -> Indexes:
        """`word(row)` for each row, asked only once for all the rows that agree in every one of `keys`."""
        first, inverse = distinct(keys)
        return np.array(self.numbers(map(word, rows[first].tolist())), np.int32)[inverse]

    def to_json(self) -> list[str]:
        return list(map(printable, self._numbers))


def distinct(keys: list[NDArray[Any]]) -> tuple[Indexes, Indexes]:
    """The first row of each set of rows with equal keys, and for each row which set it is in."""
    order = np.lexsort(keys)
    opens = np.arange(len(order)) == 0
    for key in keys:
        ordered = key[order]
        opens[1:] |= ordered[1:] != ordered[:-1]
    inverse = np.empty(len(order), np.int32)
    inverse[order] = np.cumsum(opens) - 1
    return order[opens], inverse


def table(times: dict[str, ArrayLike] | None = None, **numbers: ArrayLike) -> dict[str, Any]:
    """Columns as differences from row to row, which take few digits."""
    ticks = {name: np.rint(np.asarray(column) * TICKS_PER_SECOND) for name, column in (times or {}).items()}
    return {"times": _differences(ticks), "numbers": _differences(numbers)}


def _differences(columns: dict[str, Any]) -> dict[str, list[int]]:
    return {
        name: np.diff(np.asarray(column, np.int64), prepend=0).tolist() for name, column in columns.items()
    }
