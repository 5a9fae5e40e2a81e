"""Shading: from depth and motion maps to brightness."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from models.halves import widen


@dataclass(frozen=True)
class Shading:
    """Turns one kind of map into brightness from 0 to 1.

    All maps of a video share one range, because a range for each frame would undo STDN.
    """

    curve: Callable[[np.ndarray], np.ndarray]
    percentiles: tuple[float, float]

    def __call__(self, maps: np.ndarray, reference: np.ndarray | None = None) -> np.ndarray:
        """Shade `maps` by the range of `reference`, or else by their own. Zeros stay black."""
        maps = widen(maps)
        sample = maps if reference is None else widen(reference)
        if not sample.any():
            return np.zeros(maps.shape, np.float32)
        low, high = np.percentile(self.curve(sample[sample > 0]), self.percentiles)
        low = low if high > low else 0
        levels = self.curve(np.where(maps > 0, maps, 1))
        return np.asarray(np.clip((levels - low) / (high - low), 0, 1) * (maps > 0), np.float32)


depth_images = Shading(np.reciprocal, (1, 99))
motion_images = Shading(np.positive, (0, 99))
