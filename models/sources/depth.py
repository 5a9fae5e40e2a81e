"""The sources that show depth, or its change, as brightness."""

import numpy as np

from models.maps.shading import depth_images, motion_images
from models.sources.source import Source


class Depth(Source):
    """A normalised depth map, in which near things are bright."""

    stage = "normalized"
    dataset = "depth"

    def images(self, maps: np.ndarray, reference: np.ndarray | None = None) -> np.ndarray:
        return depth_images(maps, reference)


class Moments(Depth):
    """Three depth maps, `motion.length` frames apart, as the three colours."""

    stacked = 3

    @property
    def gap(self) -> int:
        return self.settings.motion.length

    @property
    def options(self) -> dict[str, object]:
        return super().options | {"gap": self.gap}


class Difference(Source):
    """The change of depth from one frame to the next."""

    stage = "motion"
    dataset = "difference"
    is_temporal = True

    def images(self, maps: np.ndarray, reference: np.ndarray | None = None) -> np.ndarray:
        return motion_images(maps, reference)


class Mdmm(Difference):
    """A modified depth motion map, which sums `motion.length` differences."""

    dataset = "mdmm"

    @property
    def frames_per_row(self) -> int:
        return self.settings.motion.length
