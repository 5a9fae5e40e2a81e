"""The rows that a step reads: an array, an HDF5 dataset or frames that are decoded on demand."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol

import numpy as np

type Arrays = dict[str, np.ndarray]


class Rows(Protocol):
    """An array that is read along its first axis, and so need not fit in memory."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int | slice, /) -> np.ndarray: ...


class Output(Protocol):
    """A step's output for one clip: named datasets, and attributes such as their units."""

    @property
    def attributes(self) -> Mapping[str, Any]: ...
    def __getitem__(self, name: str, /) -> Rows: ...


def take(rows: Rows, indices: Iterable[int]) -> np.ndarray:
    return np.stack([rows[index] for index in indices])


def chunks(rows: Rows, size: int, *, overlap: int = 0) -> Iterator[np.ndarray]:
    """Yield runs of `size` rows, each followed by the first `overlap` rows of the next."""
    for start in range(0, max(len(rows) - overlap, 1), size):
        yield rows[start : start + size + overlap]


def evenly_spaced(rows: range, max_count: int) -> list[int]:
    """Return the middles of `max_count` equal parts of `rows`, or all rows if there are no more."""
    count = min(max_count, len(rows))
    return [rows[(2 * part + 1) * len(rows) // (2 * count)] for part in range(count)]


def evenly_spaced_runs(rows: range, max_count: int, length: int, gap: int = 1) -> list[list[int]]:
    """Return evenly spaced runs of `length` rows that lie `gap` apart, or as far apart as fits.

    If there are too few rows for a run, they repeat to fill one.
    """
    if len(rows) < length:
        return [[rows[index * len(rows) // length] for index in range(length)]]
    gap = min(gap, (len(rows) - 1) // max(length - 1, 1))
    starts = evenly_spaced(rows[: len(rows) - gap * (length - 1)], max_count)
    return [[start + gap * index for index in range(length)] for start in starts]
