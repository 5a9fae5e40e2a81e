"""Normalise depth maps."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from configs.settings import Normalization
from models.halves import to_half
from models.maps.stdn import stdn
from models.rows import Arrays, Output, Rows, chunks
from tasks.steps.depth import depth_step
from tasks.steps.flow import FlowStep
from tasks.steps.step import LightStep, inherited_attributes
from tasks.steps.workspace import Workspace

if TYPE_CHECKING:
    from storage.media.header import Header

_FRAMES_PER_CHUNK = 64
_STDN_SETTINGS = {"window", "bands", "percentile"}
_AVERAGES = ("uniform", "gaussian", "warp")


class NormalizeStep(LightStep):
    stage = "normalized"
    version = 1

    def __init__(self, workspace: Workspace, method: Normalization) -> None:
        super().__init__(workspace)
        self.method = method
        self.inputs = [depth_step(workspace)]
        if method == "warp":
            self.inputs.append(FlowStep.of(workspace))

    @property
    def options(self) -> dict[str, object]:
        names = set()
        if self.method in ("stdn", "blended"):
            names = _STDN_SETTINGS
        elif self.method in _AVERAGES:
            names = {"radius"}
        return self.settings.stdn.model_dump(include=names) | {"method": self.method}

    def attributes(self, depth: Output, flow: Output | None = None) -> dict[str, object]:
        attributes = inherited_attributes(depth)
        if self.method == "intra-frame":
            attributes["units"] = "relative"
        return attributes

    def compute(self, depth: Output, flow: Output | None = None) -> Iterator[Arrays]:
        maps = depth["depth"]
        normalized = self._averaged(maps, flow) if self.method in _AVERAGES else self._scaled(maps)
        for chunk in normalized:
            yield {"depth": to_half(chunk)}

    def _scaled(self, maps: Rows) -> Iterator[np.ndarray]:
        from models.maps.smoothing import stretch_each

        options = self.settings.stdn.model_dump(include=_STDN_SETTINGS)
        for depth in chunks(maps, self.settings.stdn.window):
            if self.method == "none":
                yield depth
            elif self.method == "intra-frame":
                yield stretch_each(depth)
            else:
                yield stdn(depth, **options, blended=self.method == "blended")

    def _averaged(self, maps: Rows, flow: Output | None) -> Iterator[np.ndarray]:
        """Yield chunks averaged over time, reading each with the neighbouring frames it needs."""
        from models.maps.smoothing import average_along_flow, average_in_time

        radius = self.settings.stdn.radius
        for start in range(0, len(maps), _FRAMES_PER_CHUNK):
            around = slice(max(start - radius, 0), start + _FRAMES_PER_CHUNK + radius)
            if flow is None:
                depth = average_in_time(maps[around], radius, is_gaussian=self.method == "gaussian")
            else:
                frame_height = flow.attributes["frame_height"]
                depth = average_along_flow(maps[around], flow["flow"][around], frame_height, radius)
            yield depth[start - around.start :][:_FRAMES_PER_CHUNK]

    def expected_bytes(self, header: Header) -> float:
        return self.inputs[0].expected_bytes(header)
