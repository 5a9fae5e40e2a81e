"""From depth and motion maps to the images that a network sees."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from models.halves import widen


def evenly_spaced(rows: range, most: int) -> list[int]:
    """The middles of `most` equal parts of `rows`, or all of them if there are no more."""
    count = min(most, len(rows))
    return [rows[(2 * part + 1) * len(rows) // (2 * count)] for part in range(count)]


def evenly_spaced_runs(rows: range, most: int, length: int, gap: int = 1) -> list[list[int]]:
    """Evenly spaced runs of `length` rows that lie `gap` apart, or as far apart as fits.

    Too few rows make one run, in which they repeat.
    """
    if len(rows) < length:
        return [[rows[place * len(rows) // length] for place in range(length)]]
    gap = min(gap, (len(rows) - 1) // max(length - 1, 1))
    firsts = evenly_spaced(rows[: len(rows) - gap * (length - 1)], most)
    return [[first + gap * place for place in range(length)] for first in firsts]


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


def color_images(maps: np.ndarray, *, range_of: np.ndarray | None = None) -> np.ndarray:
    """uint8 (frames, height, width, RGB), with the colours first."""
    return np.asarray(np.divide(maps.transpose(0, 3, 1, 2), 255, dtype=np.float32, order="C"))


def flow_images(maps: np.ndarray, *, range_of: np.ndarray | None = None) -> np.ndarray:
    """From 20 pixels one way to 20 the other, with stillness at a half."""
    return np.asarray((widen(maps) / 40 + 0.5).clip(0, 1))
