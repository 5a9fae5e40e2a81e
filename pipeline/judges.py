"""How each method turns a video's maps into probabilities, for `Recognizer`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from models.fusion import fuse_streams
from tasks.depth import depth_step
from tasks.features import FeaturesStep
from tasks.model_file import SplitModel
from tasks.workspace import Video, Workspace

if TYPE_CHECKING:
    from models.prnn.network import Prnn

Windows = Sequence[range | None]  # of frames, with None for the whole video
Activations = Mapping[str, tuple[np.ndarray, np.ndarray]]  # each stream's fc6 and conv5
Descriptors = dict[str, dict[str, np.ndarray]]


class StreamJudge:
    def __init__(self, workspace: Workspace) -> None:
        self._settings = workspace.settings
        streams = self._settings.streams.items()
        self._streams = {name: FeaturesStep.of(workspace, stream) for name, stream in streams}
        self.reads = [step.upstream for step in self._streams.values() if step.upstream]

    def judge(
        self, video: Video, windows: Windows, models: Sequence[SplitModel]
    ) -> Iterator[list[np.ndarray]]:
        """For each window, each model's probabilities of its own classes, as one row."""
        for activations in self.activations(video, windows):
            yield [self._probabilities(model, activations) for model in models]

    def activations(self, video: Video, windows: Windows) -> Iterator[Activations]:
        def of(step: FeaturesStep) -> Iterator[tuple[np.ndarray, np.ndarray]]:
            samples = ((n, step.sample(video, window)[1]) for n, window in enumerate(windows))
            return ((fc6, conv5) for _, fc6, conv5 in step.activations(samples))

        for found in zip(*map(of, self._streams.values()), strict=True):
            yield dict(zip(self._streams, found, strict=True))

    def describe(self, model: SplitModel, activations: Activations) -> Descriptors:
        neighbors = self._settings.codebook.neighbors
        return {
            name: stream.codebook.describe(*activations[name], neighbors)
            for name, stream in model.streams.items()
        }

    def _probabilities(self, model: SplitModel, activations: Activations) -> np.ndarray:
        each = [
            model.streams[name].classifier.probabilities(
                {key: row[None] for key, row in described.items()},
                self._settings.fusion.descriptors,
            )
            for name, described in self.describe(model, activations).items()
        ]
        return fuse_streams(each, np.array([stream.weight for stream in model.streams.values()]))


class PrnnJudge:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.reads = [depth_step(workspace)]

    def judge(
        self, video: Video, windows: Windows, models: Sequence[SplitModel]
    ) -> Iterator[list[np.ndarray]]:
        from models.prnn.network import Watcher
        from tasks.prnn_examples import read_images

        for window in windows:
            path, options = self.reads[0].path(video), self._workspace.settings.prnn.input
            images = list(read_images(path, options, window))
            yield [Watcher(self.network(model)).see(images)[-1:] for model in models]

    def network(self, model: SplitModel) -> "Prnn":
        from models.prnn.network import load_prnn

        workspace = self._workspace
        options, device = workspace.settings.prnn, workspace.runtime("fp32").device
        return workspace.once(id(model), lambda: load_prnn(options, model.network, device))
