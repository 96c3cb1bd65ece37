"""Columns, and the few array idioms that the model leans on."""

from bisect import bisect_left, bisect_right
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Indexes = NDArray[np.signedinteger[Any]]
Times = NDArray[np.float64]
Flags = NDArray[np.bool_]
Codes = NDArray[np.uint8]
Numbers = NDArray[Any] | range

NONE = -1


class Table:
    """Columns of equal length, read as attributes. `values` holds each row's JSON value, if it has one."""

    def __init__(self, columns: dict[str, NDArray[Any]], values: list[Any] | None = None) -> None:
        self.columns = columns
        self.values = values or []
        self._groups: dict[str, Groups] = {}

    def __getattr__(self, name: str) -> NDArray[Any]:
        try:
            column: NDArray[Any] = self.__dict__["columns"][name]
        except KeyError:
            raise AttributeError(name) from None
        return column

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def where(self, column: str, value: int) -> list[int]:
        """The rows in which `column` holds `value`, in order."""
        if column not in self._groups:
            self._groups[column] = Groups(self.columns[column])
        rows: list[int] = self._groups[column].of(value).tolist()
        return rows


class Groups:
    """The positions at which each key stands in an array."""

    def __init__(self, keys: NDArray[Any]) -> None:
        self.order: Indexes = np.argsort(keys, kind="stable").astype(np.int32)
        self.keys = keys[self.order]

    @cached_property
    def _plain_keys(self) -> memoryview:
        """For one key at a time, bisect is several times as quick as a call into numpy."""
        view: memoryview = self.keys.data
        return view

    def of(self, key: int) -> Indexes:
        keys, key = self._plain_keys, int(key)
        first = bisect_left(keys, key)
        return self.order[first : bisect_right(keys, key, first)]


def pick(column: NDArray[Any], indexes: NDArray[Any], default: Any = NONE) -> NDArray[Any]:
    """`column[indexes]`, with `default` where an index is NONE."""
    if not len(column):
        return np.full(len(indexes), default, column.dtype)
    picked: NDArray[Any] = column[indexes]
    picked[indexes < 0] = default
    return picked


def unique(values: NDArray[Any]) -> NDArray[Any]:
    """Ascending. Without the counts, np.unique imports numpy.ma, which takes longer than a small answer."""
    return np.unique(values, return_counts=True)[0]


def compact(ascending: NDArray[Any]) -> Numbers:
    """Distinct ascending numbers with no gaps, as most are, need no array."""
    if not len(ascending):
        return range(0)
    first, beyond = int(ascending[0]), int(ascending[-1]) + 1
    return range(first, beyond) if beyond - first == len(ascending) else ascending


def as_array(numbers: Numbers) -> NDArray[Any]:
    return np.arange(len(numbers)) + numbers.start if isinstance(numbers, range) else numbers


def positions(ascending: Numbers, wanted: NDArray[Any]) -> Indexes:
    """Where each of `wanted` stands among distinct ascending numbers, or NONE."""
    numbers = ascending if isinstance(ascending, range) else compact(ascending)
    found = np.empty(len(wanted), np.int32)
    if isinstance(numbers, range):
        np.subtract(wanted, numbers.start, out=found, dtype=np.int64, casting="unsafe")
        found[(wanted < numbers.start) | (wanted > numbers.stop - 1)] = NONE
    else:
        np.minimum(numbers.searchsorted(wanted), len(numbers) - 1, out=found, casting="unsafe")
        found[numbers[found] != wanted] = NONE
    return found


def one_of(codes: Codes, *wanted: int) -> Flags:
    lookup = np.zeros(256, np.bool_)
    lookup[list(wanted)] = True
    return lookup[codes]


def public_ids(shown: Flags) -> Indexes:
    """Numbers from 1, with no gaps among what is shown by default. What is hidden is numbered after it."""
    ids = np.cumsum(shown, dtype=np.int32)
    ids[~shown] = np.arange(np.count_nonzero(shown) + 1, len(shown) + 1)
    return ids
