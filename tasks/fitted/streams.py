"""Depth2Action's model: streams, each with its encoder and SVMs, and their fusion."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from configs.settings import Rule
from models.classifiers.classifier import Classifier
from models.classifiers.fusion import fuse_streams
from models.encoders.encoder import Encoder
from models.rows import Arrays
from models.streams import encoder_type
from tasks.fitted.model import SplitModel, under_prefix, with_prefix
from tasks.steps.chain import Chain
from tasks.steps.features import frozen_step
from tasks.steps.stream import StreamStep, Windows
from tasks.steps.tuned import TunedStep
from tasks.steps.workspace import Workspace

ENCODING_VERSION = 1


@dataclass(frozen=True)
class StreamModel:
    step: StreamStep
    encoder: Encoder
    classifier: Classifier

    def describe(self, clip: Chain, windows: Windows) -> Arrays:
        """Return the descriptors, with a row for each window."""
        features = clip.features(self.step, windows)
        rows = [self.encoder.transform(each, self.step.settings) for each in features]
        return {name: np.stack([row[name] for row in rows]) for name in rows[0]}

    def predict(self, clip: Chain, windows: Windows, rule: Rule) -> np.ndarray:
        if rule != "end-to-end":
            return self.classifier.probabilities(self.describe(clip, windows), rule)
        assert isinstance(self.step, TunedStep)
        maps = clip.output(self.step.inputs[0])
        return np.stack(list(self.step.classify((maps, window) for window in windows)))


@dataclass(frozen=True)
class FusedModel(SplitModel):
    streams: Mapping[str, StreamModel]
    weights: Mapping[str, float]
    # The digests of the videos that a network was fine-tuned on, for a run that starts from it.
    trained: frozenset[str] = frozenset()

    def predict(self, clip: Chain, windows: Windows) -> np.ndarray:
        rule = self.workspace.settings.fusion.descriptors
        return self.fuse({n: each.predict(clip, windows, rule) for n, each in self.streams.items()})

    def fuse(self, probabilities: Mapping[str, np.ndarray]) -> np.ndarray:
        """Turn each stream's (videos, classes) probabilities into the model's."""
        weights = np.array(list(self.weights.values()))
        return fuse_streams([probabilities[name] for name in self.weights], weights)

    @classmethod
    def recipes(cls, workspace: Workspace) -> dict[str, object]:
        settings, encoding = workspace.settings, {"encodings": {"version": ENCODING_VERSION}}
        return {
            name: frozen_step(workspace, settings.streams[name]).recipe | encoding
            for name in settings.fused_streams
        }

    def arrays(self) -> Arrays:
        rule = self.workspace.settings.fusion.descriptors
        arrays = {"trained": np.array(sorted(self.trained))} if self.trained else {}
        for name, stream in self.streams.items():
            arrays[f"{name}/weight"] = np.array(self.weights[name])
            arrays |= with_prefix(f"{name}/codebook/", stream.encoder.arrays)
            arrays |= with_prefix(f"{name}/network/", stream.step.tuned_weights())
            arrays |= with_prefix(f"{name}/classifier/", stream.classifier.needed_by(rule))
        return arrays

    @classmethod
    def from_arrays(cls, workspace: Workspace, classes: Sequence[str], arrays: Arrays) -> Self:
        streams, weights = {}, {}
        for name, stream in workspace.settings.streams.items():
            own = under_prefix(f"{name}/", arrays)
            step = frozen_step(workspace, stream)
            if stream.tuned:
                step = TunedStep(workspace, stream, name, partial(under_prefix, "network/", own))
            encoder = encoder_type(stream).from_arrays(under_prefix("codebook/", own))
            streams[name] = StreamModel(step, encoder, Classifier(under_prefix("classifier/", own)))
            weights[name] = float(own["weight"])
        return cls(workspace, classes, streams, weights)
