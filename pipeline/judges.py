"""How each method turns a video's maps into probabilities, for `Recognizer`."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from models.classifiers.fusion import fuse_streams
from tasks.fitted.model_file import SplitModel
from tasks.steps.depth import depth_step
from tasks.steps.features import stream_step
from tasks.steps.stream import StreamStep, Windows
from tasks.steps.tuned import TunedStep
from tasks.steps.workspace import Video, Workspace

if TYPE_CHECKING:
    from models.prnn.network import Prnn

type Descriptors = dict[str, dict[str, np.ndarray]]


class StreamJudge:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._settings = workspace, workspace.settings
        streams = self._settings.streams.values()
        self.reads = [stream_step(workspace, stream).upstream for stream in streams]

    def judge(
        self, video: Video, windows: Windows, models: Sequence[SplitModel]
    ) -> Iterator[list[np.ndarray]]:
        """For each window, each model's probabilities of its own classes, as one row."""
        weights = [np.array([each.weight for each in model.streams.values()]) for model in models]
        streams = [self._opinions(name, video, windows, models) for name in self._settings.streams]
        for opinions in zip(*streams, strict=True):
            yield list(map(fuse_streams, zip(*opinions, strict=True), weights, strict=True))

    def describe(self, video: Video, model: SplitModel) -> Descriptors:
        return {
            name: stream.codebook.describe(features, self._settings.codebook.neighbors)
            for name, stream in model.streams.items()
            for features in self._step(name, model).features(video, [None])
        }

    def _opinions(
        self, name: str, video: Video, windows: Windows, models: Sequence[SplitModel]
    ) -> Iterator[list[np.ndarray]]:
        """One stream's, for each window and model. The models share a frozen network's pass."""
        rule, neighbors = self._settings.fusion.descriptors, self._settings.codebook.neighbors
        steps = [self._step(name, model) for model in models]
        if rule == "end-to-end":
            views = [(video, window) for window in windows]
            scores = [step.classify(views) for step in steps if isinstance(step, TunedStep)]
            yield from ([row[None] for row in rows] for rows in zip(*scores, strict=True))
            return
        passes = {step: step.features(video, windows) for step in steps}
        for found in zip(*passes.values(), strict=True):
            features, opinions = dict(zip(passes, found, strict=True)), []
            for step, stream in zip(steps, (model.streams[name] for model in models), strict=True):
                described = stream.codebook.describe(features[step], neighbors)
                rows = {kind: row[None] for kind, row in described.items()}
                opinions.append(stream.classifier.probabilities(rows, rule))
            yield opinions

    def _step(self, name: str, model: SplitModel) -> StreamStep:
        workspace, stream = self._workspace, self._settings.streams[name]
        if not stream.tuned:
            return stream_step(workspace, stream)
        weights = model.streams[name].network
        return workspace.once(
            id(weights), lambda: TunedStep(workspace, stream, name, lambda: weights)
        )


class PrnnJudge:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.reads = [depth_step(workspace)]

    def judge(
        self, video: Video, windows: Windows, models: Sequence[SplitModel]
    ) -> Iterator[list[np.ndarray]]:
        from models.prnn.network import Watcher
        from tasks.training.prnn_examples import read_images

        for window in windows:
            path, options = self.reads[0].path(video), self._workspace.settings.prnn.input
            images = list(read_images(path, options, window))
            yield [Watcher(self.network(model)).see(images)[-1:] for model in models]

    def network(self, model: SplitModel) -> Prnn:
        from models.prnn.network import load_prnn

        workspace = self._workspace
        options, device = workspace.settings.prnn, workspace.runtime("fp32").device
        return workspace.once(id(model), lambda: load_prnn(options, model.network, device))
