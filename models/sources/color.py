"""The sources that need no depth: the frames themselves, and their optical flow."""

import numpy as np

from models.halves import widen
from models.rows import Output, Rows
from models.sources.source import Source

MAX_FLOW_PIXELS = 20


class Rgb(Source):
    stage = "frames"
    dataset = "jpeg"

    def maps(self, output: Output) -> Rows:
        from models.maps.jpeg import JpegFrames

        return JpegFrames(output)

    def images(self, maps: np.ndarray, reference: np.ndarray | None = None) -> np.ndarray:
        return np.asarray(np.divide(maps.transpose(0, 3, 1, 2), 255, dtype=np.float32, order="C"))

    def reference(self, maps: Rows) -> np.ndarray:
        """Return no values, because colours have a fixed range."""
        return np.zeros(0)


class Flow(Source):
    """The flow between ten consecutive pairs of frames, with stillness at a brightness of 0.5."""

    stage = "flow"
    dataset = "flow"
    stacked = 10
    channels = 20
    is_temporal = True
    rightward = slice(0, None, 2)

    def images(self, maps: np.ndarray, reference: np.ndarray | None = None) -> np.ndarray:
        return np.asarray((widen(maps) / (2 * MAX_FLOW_PIXELS) + 0.5).clip(0, 1))

    def reference(self, maps: Rows) -> np.ndarray:
        """Return no values, because flow has a fixed range."""
        return np.zeros(0)
