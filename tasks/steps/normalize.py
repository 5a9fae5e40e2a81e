"""Depth to normalised depth."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from configs.settings import Normalization
from models.halves import to_half
from models.maps.stdn import stdn
from storage.cache.artifacts import count_rows, read_attributes, read_chunks, read_pieces
from tasks.stages.per_video import ShardedStage
from tasks.steps.depth import EstimateDepth, depth_step
from tasks.steps.flow import FlowStep
from tasks.steps.step import LightStep, Step
from tasks.steps.workspace import Video, Workspace

if TYPE_CHECKING:
    from storage.media.video import Header

_AT_ONCE = 64  # frames
_OF_STDN = {"window", "bands", "percentile"}
_OPTIONS = {"stdn": _OF_STDN, "blended": _OF_STDN, "none": set(), "intra-frame": set()}


class NormalizeStep(LightStep):
    stage = "normalized"
    version = 1
    upstream: Step

    def __init__(self, workspace: Workspace, method: Normalization) -> None:
        super().__init__(workspace)
        self.method = method
        self.upstream = depth_step(workspace)
        self.beside = FlowStep.of(workspace) if self.method == "warp" else None

    @property
    def options(self) -> dict[str, object]:
        own = _OPTIONS.get(self.method, {"radius"})
        return self.settings.stdn.model_dump(include=own) | {"method": self.method}

    def make(self, video: Video) -> None:
        facts = self.inherited(video)
        if self.method == "intra-frame":
            facts["units"] = "relative"
        with self.create(video, **facts) as writer:
            for depth in (self._averaged if "radius" in self.options else self._scaled)(video):
                writer.append("depth", to_half(depth))

    def _scaled(self, video: Video) -> Iterator[np.ndarray]:
        from models.maps.smoothing import stretch_each

        options = self.settings.stdn
        for depth in read_chunks(self.source(video), "depth", options.window):
            if self.method in ("stdn", "blended"):
                blended = self.method == "blended"
                yield stdn(depth, **options.model_dump(include=_OF_STDN), blended=blended)
            else:
                yield stretch_each(depth) if self.method == "intra-frame" else depth

    def _averaged(self, video: Video) -> Iterator[np.ndarray]:
        """A run of frames at a time, each with the frames around it that it needs."""
        from models.maps.smoothing import average_along_flow, average_in_time

        radius = self.settings.stdn.radius
        for start in range(0, count_rows(self.source(video), "depth"), _AT_ONCE):
            around = slice(max(start - radius, 0), start + _AT_ONCE + radius)
            (depth,) = read_pieces(self.source(video), "depth", [around])
            if self.beside:
                (flow,) = read_pieces(self.beside.path(video), "flow", [around])
                frame_height = read_attributes(self.beside.path(video))["frame_height"]
                depth = average_along_flow(depth, flow, frame_height, radius)
            else:
                depth = average_in_time(depth, radius, is_gaussian=self.method == "gaussian")
            yield depth[start - around.start :][:_AT_ONCE]

    def expected_bytes(self, header: Header) -> float:
        return self.upstream.expected_bytes(header)


class NormalizeDepth(ShardedStage):
    """Steady the depth from frame to frame, by `stdn.method`."""

    folder = NormalizeStep.stage
    needs = "light"
    previous = EstimateDepth

    @classmethod
    def steps(cls, workspace: Workspace) -> list[Step]:
        return [NormalizeStep.of(workspace, each) for each in workspace.settings.normalizations]
