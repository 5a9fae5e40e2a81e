"""Extract a backbone's features from a stream's maps."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING

import numpy as np

from configs.settings import TRAJECTORIES, Stream
from models.backbones import BACKBONES
from models.halves import to_half
from models.rows import Arrays, Output
from models.sources.source import Sample
from tasks.cluster.parallel import on_cores
from tasks.steps.step import Slot
from tasks.steps.stream import StreamStep, Windows
from tasks.steps.trajectories import TrajectoryStep
from tasks.steps.workspace import Workspace

if TYPE_CHECKING:
    from torch import Tensor, nn

    from models.runtime import Batcher, Runtime
    from storage.media.header import Header


class FeaturesStep(StreamStep):
    datasets = ("fc6", "conv5")

    def __init__(self, workspace: Workspace, stream: Stream) -> None:
        super().__init__(workspace, stream)
        backbone = BACKBONES[stream.network]
        self.backbone = backbone.as_before_0_4() if workspace.is_before_0_4 else backbone
        self.version = self.backbone.version
        self.weights = list(map(workspace.find_weights, self.backbone.weights(self.settings)))
        self.max_count: int = stream.frames or getattr(
            self.settings.features, self.backbone.count_setting
        )

    @property
    def options(self) -> dict[str, object]:
        return {
            **self.stream.model_dump(include={"source", "network"}),
            **self.source.count_options(self.backbone, self.max_count),
            **self.source.options,
            "precision": self.settings.features.precision,
        }

    @property
    def runtime(self) -> Runtime:
        return self.workspace.runtime(self.settings.features.precision)

    @property
    def batcher(self) -> Batcher:
        """The batcher, which streams with the same network share."""
        from models.backbones.extractor import activations

        def make() -> Batcher:
            network = self.runtime.prepare(self.load(), cast=self.backbone.casts_all_weights)
            return self.batched(partial(activations, network))

        return self.workspace.memoize((self.backbone, self.source.channels), make)

    def load(self) -> nn.Module:
        """Return the pretrained network."""
        from models.backbones.extractor import adapt_to_flow

        network = self.backbone.load(*(each.fetch() for each in self.weights))
        if self.source.channels > 3:
            adapt_to_flow(network, self.source.stacked)
        return network

    def batched(self, forward: Callable[[Tensor], tuple[Tensor, ...]]) -> Batcher:
        from models.runtime import Batcher

        size = self.workspace.batch_size(self.runtime, on_cpu=4, frames=self.backbone.frames)
        return Batcher(forward, self.runtime, size)

    def sample(
        self, maps: Output, frames: range | None = None, max_count: int | None = None
    ) -> Sample:
        """Return the network's inputs for a clip, or for some of its `frames`."""
        rows = self.source.maps(maps)
        chosen = self.source.rows_of(rows, frames)
        return self.source.sample(rows, chosen, self.backbone, max_count or self.max_count)

    def extract(self, samples: Iterable[Sample]) -> Iterator[Arrays]:
        """Yield each sample's `datasets` and `rows`. A batch may hold inputs of several samples."""
        inputs = (
            ((index, sample.rows), self.backbone.resize(one[None])[0])
            for index, sample in enumerate(samples)
            for one in sample.inputs
        )
        for (_, rows), tagged in groupby(self.batcher.map(inputs), key=itemgetter(0)):
            columns = zip(self.datasets, *(outputs for _, outputs in tagged), strict=True)
            features = {name: to_half(np.stack(values)) for name, *values in columns}
            yield features | {"rows": np.array(rows)}

    def features(self, maps: Output, windows: Windows) -> Iterator[Arrays]:
        for found in self.extract(self.sample(maps, window) for window in windows):
            yield {name: found[name] for name in self.datasets}

    def run(self, slots: Sequence[Slot]) -> Iterator[None]:
        cores = self.workspace.share.cores if self.source.is_slow else 1
        attributes = {"units": "activations", "precision": self.batcher.runtime.precision}
        samples = on_cores(self._sample_slot, slots, cores)
        for features, slot in zip(self.extract(samples), slots, strict=True):
            slot.store(attributes, [features])
            yield

    def _sample_slot(self, slot: Slot) -> Sample:
        return self.sample(*slot.inputs())

    def expected_bytes(self, header: Header) -> float:
        rows = header.stored_frames(self.settings.frames) / self.source.frames_per_row
        return self.backbone.stored_bytes * min(max(rows, 1), self.max_count)


def frozen_step(workspace: Workspace, stream: Stream) -> StreamStep:
    """Return the step that makes a stream's features, or would if it were not fine-tuned."""
    kind = TrajectoryStep if stream.network == TRAJECTORIES else FeaturesStep
    return kind.of(workspace, stream)
