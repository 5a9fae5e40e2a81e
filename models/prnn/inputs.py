"""Turn depth maps into the encoder's images. No later frame is used, so this can run live."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from configs.settings import PrnnInput
from models.halves import widen
from models.maps.person import PersonBox, find_person, has_background
from models.maps.projections import project_about
from models.rows import Rows, evenly_spaced

# This much depth, in sides of the region, adds 1 to the brightness of a cropped person.
_REACH = 0.2
# The body lies this many reaches behind the middle brightness, which leaves room for the hands.
_BEHIND = 0.5


@dataclass(frozen=True)
class Region:
    """The pixels that the encoder sees, and the depths that become 0 and 1."""

    corner: tuple[int, int]  # This and the next two are (column, row).
    sides: tuple[int, int]
    image_sides: tuple[int, int]
    distance: float
    reach: float
    person: PersonBox | None = None

    @classmethod
    def of(cls, first: np.ndarray, *, crop: bool) -> Self:
        """Return the whole view or, if `first` holds only the person, a square around them.

        The square leaves room for the arms.
        """
        image_sides = first.shape[1], first.shape[0]
        if not crop or has_background(first):
            distance = float(np.median(first[first > 0]))
            return cls((0, 0), image_sides, image_sides, distance, distance)
        person = find_person(first)
        left, top, side = person.square()
        reach = _REACH * side * person.depth_per_pixel
        return cls(
            (left, top), (side, side), image_sides, person.distance - _BEHIND * reach, reach, person
        )

    def image(self, depth: np.ndarray, size: int) -> np.ndarray:
        """Return the region's image: -0.9 for far to 1 for near, and -1 for no reading."""
        shift = np.array([[1.0, 0, -self.corner[0]], [0, 1, -self.corner[1]]])
        inside = cv2.warpAffine(depth, shift, self.sides, flags=cv2.INTER_NEAREST)
        levels = np.where(inside > 0, np.clip((self.distance - inside) / self.reach, -0.9, 1), -1)
        return np.asarray(cv2.resize(levels, (size, size), interpolation=cv2.INTER_AREA))

    def other_views(self, depth: np.ndarray, size: int) -> np.ndarray:
        """Return the side and top views. They are empty if no person could be cropped."""
        if not self.person:
            return -np.ones((2, size, size), np.float32)
        return np.asarray(project_about(self.person, depth[None], ("side", "top"), size)[:, 0] - 1)

    def positions(self, pixels: np.ndarray) -> np.ndarray:
        """Map fractions of the image's sides to coordinates from -1 to 1 across the region."""
        return np.asarray(2 * (pixels * self.image_sides - self.corner) / self.sides - 1)


class FramePreprocessor:
    """Turns one recording's maps into images. The first frame with any depth fixes the region."""

    def __init__(self, options: PrnnInput) -> None:
        self.options = options
        self.region: Region | None = None

    def __call__(self, depth: np.ndarray) -> np.ndarray:
        """Return one frame's images, as (views, size, size)."""
        depth, size = widen(depth), self.options.size
        if not self.region and depth.any():
            self.region = Region.of(depth, crop=self.options.crop)
        images = -np.ones((self.options.views, size, size), np.float32)
        if self.region:
            images[0] = self.region.image(depth, size)
        if self.region and len(images) > 1:
            images[1:] = self.region.other_views(depth, size)
        return images


def kept_frames(frames: range, options: PrnnInput) -> Sequence[int]:
    """Return `frames`, evenly thinned if too many. The network takes every `stride`th of them."""
    return evenly_spaced(frames, options.max_frames * options.stride)


def network_images(
    depth: Rows, options: PrnnInput, frames: range | None = None
) -> Iterator[np.ndarray]:
    """Yield what the trained network sees of a whole recording, or of some of its `frames`."""
    preprocessor = FramePreprocessor(options)
    for row in kept_frames(frames or range(len(depth)), options)[:: options.stride]:
        yield preprocessor(depth[row])
