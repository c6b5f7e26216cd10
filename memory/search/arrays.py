"""The arrays that search works in."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hosting.embedding.arrays import Floats

__all__ = ["Floats", "Integers", "Mask", "integers", "smallest"]

Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]


def integers(joined: str | None) -> Integers:
    """Reads a list that SQL has joined with commas, which is many times quicker than a Python row for each."""
    return np.fromstring(joined or "", dtype=np.int64, sep=",")


def smallest(values: NDArray[Any], count: int) -> Integers:
    """The indexes of the `count` smallest values, unsorted. Of equal values the first win, so that pages agree."""
    if len(values) <= count:
        return np.arange(len(values))
    limit = np.partition(values, count - 1)[count - 1]
    return np.concatenate([np.flatnonzero(values < limit), np.flatnonzero(values == limit)])[:count]
