"""The step that makes a stream's features, whether with a network or by tracking."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

import numpy as np

from configs.errors import Depth2ActionError
from configs.settings import Stream
from models.rows import Arrays, Output
from models.sources import SOURCES
from tasks.steps.flow import FlowStep
from tasks.steps.frames import FramesStep
from tasks.steps.motion import MotionStep
from tasks.steps.normalize import NormalizeStep
from tasks.steps.step import Step
from tasks.steps.workspace import Workspace

type Windows = Sequence[range | None]  # Ranges of frames, with None for the whole clip.


class StreamStep(Step):
    stage = "features"
    datasets: ClassVar[tuple[str, ...]]  # Those of its output that an encoder reads.

    def __init__(self, workspace: Workspace, stream: Stream) -> None:
        super().__init__(workspace)
        self.stream = stream
        self.source = SOURCES[stream.source](self.settings)
        self.inputs = [self._maps_step()]
        self.prefix = f"{stream.source}-{stream.network}-"

    @abstractmethod
    def features(self, maps: Output, windows: Windows) -> Iterator[Arrays]:
        """Yield each window's `datasets`, as they would be stored for a clip of that window."""

    def tuned_weights(self) -> Mapping[str, np.ndarray]:
        """Return the weights that fine-tuning changed."""
        return {}

    def _maps_step(self) -> Step:
        method = self.stream.stdn or self.settings.stdn.method
        match self.source.stage:
            case "frames":
                return FramesStep.of(self.workspace)
            case "flow":
                return FlowStep.of(self.workspace)
            case "normalized":
                return NormalizeStep.of(self.workspace, method)
            case "motion":
                return MotionStep.of(self.workspace, method)
        raise Depth2ActionError(
            f"The source {self.stream.source} reads the stage {self.source.stage!r}. "
            "It must be frames, flow, normalized or motion."
        )
