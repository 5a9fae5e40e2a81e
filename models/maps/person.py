"""Where the person is in sensor depth. Nothing here depends on the sensor's unit."""

from dataclasses import dataclass

import cv2
import numpy as np

_FOCAL_WIDTHS = 0.9  # a depth camera's usual focal length, in image widths
_MOVED = (
    0.88  # of the farthest depth that a pixel ever has: nearer than this, something moved there
)
_BODY = 1.12  # times the depth of the farther moving parts: the back of the body


@dataclass(frozen=True)
class Figure:
    """In pixels, but for `distance` and `depth_per_pixel`, which are in the sensor's unit."""

    top: float
    height: float
    middle: float
    width: float
    distance: float
    depth_per_pixel: float

    def square(self) -> tuple[int, int, int]:
        """The left, top and side of a square with room for raised and outstretched arms."""
        side = max(1.35 * self.height, 1.2 * self.width, 8)
        bottom = self.top + 1.03 * self.height
        return round(self.middle - side / 2), round(bottom - side), round(side)


def has_background(depth: np.ndarray) -> bool:
    """Whether this is a whole scene, and not a person whom the sensor has cut out."""
    return bool(np.count_nonzero(depth) > 0.4 * depth.size)


def find_figure(depth: np.ndarray) -> Figure:
    """The extent of what has depth in a map, or in several."""
    rows, columns = np.nonzero(depth)[-2:]
    top, bottom = np.percentile(rows, [0.2, 99.8]).tolist()
    left, middle, right = np.percentile(columns, [1, 50, 99]).tolist()
    distance = float(np.median(depth[depth > 0]))
    per_pixel = distance / (_FOCAL_WIDTHS * depth.shape[-1])
    return Figure(
        top, bottom - top, middle, 2 * max(middle - left, right - middle), distance, per_pixel
    )


def without_background(depth: np.ndarray) -> np.ndarray:
    """Keep, of (frames, height, width) from a still sensor, what lies about all that moves."""
    if not has_background(depth):
        return depth
    nearer = (depth > 0) & (depth < _MOVED * depth.max(axis=0))
    speck = np.ones((max(depth.shape[1] // 60, 2),) * 2, np.uint8)  # edges flicker by as much
    moving = np.stack([cv2.erode(mask, speck) for mask in nearer.astype(np.uint8)]) > 0
    if not moving.any():
        return depth
    first, last = np.percentile(np.nonzero(moving)[2], [2, 98])
    margin, columns = 0.2 * depth.shape[1], np.arange(depth.shape[2])
    beside = (columns >= first - margin) & (columns <= last + margin)
    return np.where(beside & (depth < _BODY * np.percentile(depth[moving], 90)), depth, 0)
