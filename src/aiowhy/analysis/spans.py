"""Array idioms for spans of time and runs of rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from aiowhy.model.table import Flags, Indexes


def expand(first: Indexes, beyond: Indexes) -> tuple[Indexes, Indexes]:
    """Every number of every range `first[i]:beyond[i]`: the `i` of each, and the number itself."""
    counts = np.maximum(beyond - first, 0)
    ranges = np.repeat(np.arange(len(counts)), counts)
    return ranges, np.arange(len(ranges)) + np.repeat(first - (np.cumsum(counts) - counts), counts)


def run_starts(*columns: NDArray[Any]) -> Flags:
    """The rows that differ from the row before, in any of these columns."""
    starts = np.zeros(len(columns[0]), np.bool_)
    starts[:1] = True
    for column in columns:
        starts[1:] |= column[1:] != column[:-1]
    return starts


def sums(keys: Indexes, weights: NDArray[Any], size: int) -> NDArray[np.float64]:
    """The total weight of each key from 0 to `size`."""
    return np.bincount(keys, weights, size).astype(np.float64, copy=False)


def group_time(group: Indexes, time: NDArray[np.float64]) -> NDArray[np.complex128]:
    """Keys that sort by group and then by time, at full precision: numpy orders complex numbers so."""
    keys = np.empty(len(time), np.complex128)
    keys.real, keys.imag = group, time
    return keys


def distinct(keys: Indexes) -> tuple[Indexes, Indexes]:
    """The distinct keys, none of them negative, and each key's place among them. Small ones need no sort."""
    if keys.max(initial=0) > 4 * len(keys):
        return np.unique(keys, return_inverse=True)
    present = np.bincount(keys) > 0
    return np.flatnonzero(present), (np.cumsum(present) - 1)[keys]


def maxima(keys: Indexes, values: NDArray[np.float64], size: int) -> NDArray[np.float64]:
    """The largest value of each key from 0 to `size`, or 0."""
    largest = np.zeros(size)
    np.maximum.at(largest, keys, values)
    return largest
