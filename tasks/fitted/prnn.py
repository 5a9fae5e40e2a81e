"""PRNN's model: one recurrent network, which reads the depth maps in order."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from models.rows import Arrays, Output
from tasks.fitted.model import SplitModel, under_prefix, with_prefix
from tasks.steps.chain import Chain
from tasks.steps.depth import depth_step
from tasks.steps.stream import Windows
from tasks.steps.workspace import Workspace

if TYPE_CHECKING:
    from models.prnn.network import Prnn

_VERSION = 1  # Of the images that the network sees, and of its layers.


@dataclass(frozen=True)
class PrnnModel(SplitModel):
    weights: Arrays

    @cached_property
    def network(self) -> Prnn:
        from models.prnn.network import load_prnn

        device = self.workspace.runtime("fp32").device
        return load_prnn(self.workspace.settings.prnn, self.weights, device)

    def predict_frames(self, depth: Output, frames: range | None = None) -> np.ndarray:
        """Return the probabilities after each frame that the network takes."""
        from models.prnn.inputs import network_images
        from models.prnn.network import StreamingPredictor

        options = self.workspace.settings.prnn.input
        return StreamingPredictor(self.network).predict(
            network_images(depth["depth"], options, frames)
        )

    def predict(self, clip: Chain, windows: Windows) -> np.ndarray:
        depth = clip.output(depth_step(self.workspace))
        return np.stack([self.predict_frames(depth, window)[-1] for window in windows])

    @classmethod
    def recipes(cls, workspace: Workspace) -> dict[str, object]:
        return {"prnn": depth_step(workspace).recipe | {"inputs": {"version": _VERSION}}}

    def arrays(self) -> Arrays:
        return with_prefix("network/", self.weights)

    @classmethod
    def from_arrays(cls, workspace: Workspace, classes: Sequence[str], arrays: Arrays) -> Self:
        return cls(workspace, classes, under_prefix("network/", arrays))
