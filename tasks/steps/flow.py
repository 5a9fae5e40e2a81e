"""Frames to optical flow."""

from itertools import chain, pairwise
from typing import TYPE_CHECKING

import numpy as np

from models.halves import to_half
from storage.cache.artifacts import count_rows
from tasks.stages.per_video import ShardedStage
from tasks.steps.frames import ExtractFrames, FramesStep
from tasks.steps.step import LightStep, Step
from tasks.steps.workspace import Video, Workspace

if TYPE_CHECKING:
    from storage.media.video import Header

_STEPS_PER_PIXEL = 32  # finer digits are noise, and would not compress


class FlowStep(LightStep):
    stage = "flow"
    version = 1

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.upstream = FramesStep.of(workspace)

    @property
    def options(self) -> dict[str, object]:
        return self.settings.flow.model_dump()

    def make(self, video: Video) -> None:
        from models.images import fit_short_side, resize
        from models.maps.flow import farneback, grey
        from models.maps.jpeg import read_frames

        count = count_rows(self.source(video), "seconds")
        rows = range(count) if count > 1 else (0, 0)
        frames = map(grey, read_frames(self.source(video), rows))
        first = next(frames)
        shape = fit_short_side(first.shape, min(self.settings.flow.size, *first.shape))
        facts = {"units": "pixels of the frame", "precision": "fp32", "frame_height": len(first)}
        with self.create(video, **facts) as writer:
            for pair in pairwise(resize(frame, shape) for frame in chain([first], frames)):
                steps = np.rint(farneback(*pair) * (_STEPS_PER_PIXEL * len(first) / shape[0]))
                writer.append("flow", to_half(steps.transpose(2, 0, 1)[None] / _STEPS_PER_PIXEL))

    def expected_bytes(self, header: Header) -> float:
        shape = header.stored_shape(self.settings.frames)
        pixels = min(self.settings.flow.size, *shape) ** 2 * max(shape) / min(shape)
        return 1.5 * pixels * header.stored_frames(self.settings.frames)


class ComputeFlow(ShardedStage):
    """Compute the optical flow between consecutive frames, by Farneback's method."""

    folder = FlowStep.stage
    needs = "light"
    previous = ExtractFrames

    @classmethod
    def steps(cls, workspace: Workspace) -> list[Step]:
        return [] if workspace.settings.from_sensor else [FlowStep.of(workspace)]
