"""The step that makes a stream's features, whether by a network or by trajectories."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from configs.settings import Stream
from models.encoders.fisher import FisherCodebook
from models.encoders.vlad import Codebook, Layout
from tasks.sources import SOURCES
from tasks.steps.step import Step
from tasks.steps.workspace import Video, Workspace

type Arrays = dict[str, np.ndarray]
type Encoder = Codebook | Layout | FisherCodebook
type Windows = Sequence[range | None]  # of frames, with None for the whole video


class StreamStep(Step):
    stage = "features"
    upstream: Step
    datasets: tuple[str, ...]  # those of its artifacts that are encoded
    encoder: type[Encoder]

    def __init__(self, workspace: Workspace, stream: Stream) -> None:
        super().__init__(workspace)
        self.stream = stream
        self.maps = SOURCES[stream.source]
        method = [stream.stdn or self.settings.stdn.method] * stream.sees_depth
        self.upstream = self.maps.step.of(workspace, *method)
        self.prefix = f"{stream.source}-{stream.network}-"

    @abstractmethod
    def features(self, video: Video, windows: Windows) -> Iterator[Arrays]:
        """For each window, `datasets` as they would be stored."""

    def rows(self, video: Video, frames: range | None = None) -> range:
        """The rows of its source that stand for the video, or for some of its `frames`."""
        rows = range(self.maps.count(self.source(video)))
        if frames is None:
            return rows
        step = self.maps.frames_per_row(self.settings)
        first = min((frames.start + step // 2) // step, len(rows) - 1)
        return rows[first : max((frames.stop + step // 2) // step, first + 1)]
