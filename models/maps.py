"""From depth and motion maps to the images that a network sees."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


def evenly_spaced(rows: range, most: int) -> list[int]:
    """The middles of `most` equal parts of `rows`, or all of them if there are no more."""
    count = min(most, len(rows))
    return [rows[(2 * part + 1) * len(rows) // (2 * count)] for part in range(count)]


@dataclass(frozen=True)
class Shading:
    """Brightness from 0 to 1 for one kind of map.

    All maps of a video share one range: a range for each frame would undo STDN.
    """

    curve: Callable[[np.ndarray], np.ndarray]
    percentiles: tuple[float, float]

    def __call__(self, maps: np.ndarray, *, range_of: np.ndarray | None = None) -> np.ndarray:
        """Shade `maps` by their own range, or by that of other maps. Zeros stay black."""
        sample = maps if range_of is None else range_of
        if not sample.any():
            return np.zeros(maps.shape, np.float32)
        low, high = np.percentile(
            self.curve(sample[sample > 0].astype(np.float32)), self.percentiles
        )
        low = low if high > low else 0
        levels = self.curve(np.where(maps > 0, maps, 1).astype(np.float32))
        return np.asarray(np.clip((levels - low) / (high - low), 0, 1) * (maps > 0), np.float32)


depth_images = Shading(np.reciprocal, (1, 99))
motion_images = Shading(np.positive, (0, 99))


def to_half(values: np.ndarray) -> np.ndarray:
    """Non-negative values as they are stored: in float16, and never infinite."""
    return np.asarray(np.minimum(values, np.finfo(np.float16).max), np.float16)
