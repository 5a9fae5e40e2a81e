"""Locate the person in sensor depth. Nothing here depends on the sensor's unit."""

from dataclasses import dataclass

import cv2
import numpy as np

_FOCAL_WIDTHS = 0.9  # This is a depth camera's usual focal length, in image widths.
# A pixel shows motion when it is nearer than this fraction of the farthest depth that it ever has.
_MOTION_DEPTH_RATIO = 0.88
# The back of the body lies at this multiple of the depth of the farther moving parts.
_BODY_DEPTH_RATIO = 1.12


@dataclass(frozen=True)
class PersonBox:
    """A person's extent in pixels. `distance` and `depth_per_pixel` are in the sensor's unit."""

    top: float
    height: float
    middle: float
    width: float
    distance: float
    depth_per_pixel: float

    def square(self) -> tuple[int, int, int]:
        """Return the left, top and side of a square with room for raised or outstretched arms."""
        side = max(1.35 * self.height, 1.2 * self.width, 8)
        bottom = self.top + 1.03 * self.height
        return round(self.middle - side / 2), round(bottom - side), round(side)


def has_background(depth: np.ndarray) -> bool:
    """Return whether this is a whole scene, rather than a person whom the sensor has cut out."""
    return bool(np.count_nonzero(depth) > 0.4 * depth.size)


def find_person(depth: np.ndarray) -> PersonBox:
    """Return the extent of the pixels that have depth, in one map or several."""
    rows, columns = np.nonzero(depth)[-2:]
    top, bottom = np.percentile(rows, [0.2, 99.8]).tolist()
    left, middle, right = np.percentile(columns, [1, 50, 99]).tolist()
    distance = float(np.median(depth[depth > 0]))
    per_pixel = distance / (_FOCAL_WIDTHS * depth.shape[-1])
    return PersonBox(
        top, bottom - top, middle, 2 * max(middle - left, right - middle), distance, per_pixel
    )


def without_background(depth: np.ndarray) -> np.ndarray:
    """Keep only the region around the motion in (frames, height, width) from a still sensor."""
    if not has_background(depth):
        return depth
    nearer = (depth > 0) & (depth < _MOTION_DEPTH_RATIO * depth.max(axis=0))
    # Edges flicker by about the size of this kernel.
    kernel = np.ones((max(depth.shape[1] // 60, 2),) * 2, np.uint8)
    moving = np.stack([cv2.erode(mask, kernel) for mask in nearer.astype(np.uint8)]) > 0
    if not moving.any():
        return depth
    first, last = np.percentile(np.nonzero(moving)[2], [2, 98])
    margin, columns = 0.2 * depth.shape[1], np.arange(depth.shape[2])
    near_motion = (columns >= first - margin) & (columns <= last + margin)
    return np.where(
        near_motion & (depth < _BODY_DEPTH_RATIO * np.percentile(depth[moving], 90)), depth, 0
    )
