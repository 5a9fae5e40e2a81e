"""The crops for fine-tuning and testing, as fractions of a frame stretched to 340x256."""

from itertools import product
from typing import NamedTuple

import numpy as np

from models.images import resize

_ASPECT = 256 / 340
_SIDES = (1, 0.875, 0.75, 0.66)  # These are fractions of the frame's height.
_SHAPES = [(_SIDES[i], _SIDES[j]) for i, j in product(range(4), repeat=2) if abs(i - j) <= 1]
# Crops are taken at the centre and the four corners.
_POSITIONS = ((0.5, 0.5), (0, 0), (0, 1), (1, 0), (1, 1))


class Crop(NamedTuple):
    shape: tuple[float, float]
    place: tuple[float, float]
    is_mirrored: bool

    def cut(self, image: np.ndarray, size: int, rightward: slice | None = None) -> np.ndarray:
        """Crop (channels, ..., height, width) to a square.

        Mirroring also turns the `rightward` channels from x to 1 - x.
        """
        sides = np.array(image.shape[-2:])
        height, width = np.rint(sides * self.shape * (1, _ASPECT)).clip(min=1).astype(int)
        top, left = np.rint((sides - (height, width)) * self.place).astype(int)
        planes = image.reshape(-1, *sides)[:, top : top + height, left : left + width]
        planes = planes[..., ::-1] if self.is_mirrored else planes
        square = np.stack([resize(plane, (size, size)) for plane in planes])
        square = square.reshape(*image.shape[:-2], size, size)
        if self.is_mirrored and rightward:
            square[rightward] = 1 - square[rightward]
        return square


TEN_CROPS = [
    Crop((0.875, 0.875), position, mirror) for mirror in (False, True) for position in _POSITIONS
]


def random_crop(rng: np.random.Generator) -> Crop:
    shape, place, mirror = rng.integers([len(_SHAPES), len(_POSITIONS), 2])
    return Crop(_SHAPES[shape], _POSITIONS[place], bool(mirror))
