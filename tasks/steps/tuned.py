"""Run a fine-tuned network, as a feature extractor or as a classifier."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING

import numpy as np

from configs.settings import Stream
from models.classifiers.fusion import softmax
from models.rows import Output
from tasks.steps.features import FeaturesStep
from tasks.steps.workspace import Workspace

if TYPE_CHECKING:
    from models.runtime import Batcher
    from models.training.network import ClassifierNetwork


class TunedStep(FeaturesStep):
    """`name` identifies the network, and `read_weights` returns what fine-tuning changed."""

    def __init__(
        self,
        workspace: Workspace,
        stream: Stream,
        name: str,
        read_weights: Callable[[], Mapping[str, np.ndarray]],
    ) -> None:
        super().__init__(workspace, stream)
        self.name, self._read_weights, self.prefix = name, read_weights, f"{name}-"

    @property
    def options(self) -> dict[str, object]:
        return super().options | {"tuned": self.name}

    def tuned_weights(self) -> Mapping[str, np.ndarray]:
        return self._read_weights()

    @cached_property
    def network(self) -> ClassifierNetwork:
        from models.training.network import ClassifierNetwork

        weights = self.tuned_weights()
        network = ClassifierNetwork(self.load(), len(weights["last.bias"]))
        network.load_tuned_weights(weights)
        self.runtime.prepare(network, cast=True)
        return network

    @cached_property
    def batcher(self) -> Batcher:
        from models.backbones.extractor import activations

        return self.batched(partial(activations, self.network.trunk))

    def classify(self, windows: Iterable[tuple[Output, range | None]]) -> Iterator[np.ndarray]:
        """For each clip's maps and window, yield the softmax of the mean score of all its crops."""
        from models.training.crops import TEN_CROPS

        options, network = self.settings.tuning, self.network
        crops = (
            (index, crop.cut(whole, self.backbone.size, self.source.rightward))
            for index, (maps, frames) in enumerate(windows)
            for whole in self.sample(maps, frames, options.test_frames).inputs
            for crop in TEN_CROPS[: options.test_crops]
        )
        batcher = self.batched(lambda inputs: (network(inputs),))
        for _, found in groupby(batcher.map(crops), key=itemgetter(0)):
            yield softmax(np.mean([scores for _, (scores,) in found], axis=0))
