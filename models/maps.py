"""From depth and motion maps to the images that a network sees."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from models.halves import widen


def evenly_spaced(rows: range, most: int) -> list[int]:
    """The middles of `most` equal parts of `rows`, or all of them if there are no more."""
    count = min(most, len(rows))
    return [rows[(2 * part + 1) * len(rows) // (2 * count)] for part in range(count)]


def evenly_spaced_threes(rows: range, most: int, gap: int) -> list[list[int]]:
    """Evenly spaced threes of rows that lie `gap` apart, or as far apart as fits."""
    if len(rows) < 3:
        return [[rows[0], rows[0], rows[-1]]]
    gap = min(gap, (len(rows) - 1) // 2)
    middles = evenly_spaced(rows[gap : len(rows) - gap], most)
    return [[at - gap, at, at + gap] for at in middles]


@dataclass(frozen=True)
class Shading:
    """Brightness from 0 to 1 for one kind of map.

    All maps of a video share one range: a range for each frame would undo STDN.
    """

    curve: Callable[[np.ndarray], np.ndarray]
    percentiles: tuple[float, float]

    def __call__(self, maps: np.ndarray, *, range_of: np.ndarray | None = None) -> np.ndarray:
        """Shade `maps` by their own range, or by that of other maps. Zeros stay black."""
        maps = widen(maps)
        sample = maps if range_of is None else widen(range_of)
        if not sample.any():
            return np.zeros(maps.shape, np.float32)
        low, high = np.percentile(self.curve(sample[sample > 0]), self.percentiles)
        low = low if high > low else 0
        levels = self.curve(np.where(maps > 0, maps, 1))
        return np.asarray(np.clip((levels - low) / (high - low), 0, 1) * (maps > 0), np.float32)


depth_images = Shading(np.reciprocal, (1, 99))
motion_images = Shading(np.positive, (0, 99))
