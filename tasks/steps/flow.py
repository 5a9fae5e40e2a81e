"""Compute optical flow from frames."""

from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from models.halves import to_half
from models.rows import Arrays, Output
from tasks.steps.frames import FramesStep
from tasks.steps.step import LightStep
from tasks.steps.workspace import Workspace

if TYPE_CHECKING:
    from storage.media.header import Header

_STEPS_PER_PIXEL = 32  # Finer digits are noise, and would not compress.


class FlowStep(LightStep):
    stage = "flow"
    version = 1

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.inputs = [FramesStep.of(workspace)]

    @property
    def options(self) -> dict[str, object]:
        return self.settings.flow.model_dump()

    def attributes(self, frames: Output) -> dict[str, object]:
        from models.maps.jpeg import JpegFrames

        height = len(JpegFrames(frames)[0])
        return {"units": "pixels of the frame", "precision": "fp32", "frame_height": height}

    def compute(self, frames: Output) -> Iterator[Arrays]:
        """Yield the flow of each pair of frames. A clip's only frame is paired with itself."""
        from models.images import fit_short_side, resize
        from models.maps.flow import farneback, grey
        from models.maps.jpeg import JpegFrames

        pictures = JpegFrames(frames)
        size = pictures[0].shape[:2]
        shape = fit_short_side(size, min(self.settings.flow.size, *size))
        rows = range(len(pictures)) if len(pictures) > 1 else (0, 0)
        for pair in pairwise(resize(grey(pictures[row]), shape) for row in rows):
            steps = np.rint(farneback(*pair) * (_STEPS_PER_PIXEL * size[0] / shape[0]))
            yield {"flow": to_half(steps.transpose(2, 0, 1)[None] / _STEPS_PER_PIXEL)}

    def expected_bytes(self, header: Header) -> float:
        shape = header.stored_shape(self.settings.frames)
        pixels = min(self.settings.flow.size, *shape) ** 2 * max(shape) / min(shape)
        return 1.5 * pixels * header.stored_frames(self.settings.frames)
