"""A stream's maps to fc6 and conv5."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING

import numpy as np

from configs.settings import TRAJECTORIES, Stream
from models.encoders.vlad import Codebook, Layout
from models.halves import to_half
from models.maps.shading import evenly_spaced
from tasks.cluster.parallel import on_cores
from tasks.feed import Feed, Sample
from tasks.stages.per_video import ShardedStage
from tasks.steps.motion import ComputeMotionMaps
from tasks.steps.step import Step
from tasks.steps.stream import Arrays, StreamStep, Windows
from tasks.steps.trajectories import TrajectoryStep
from tasks.steps.workspace import Video, Workspace

if TYPE_CHECKING:
    from torch import Tensor, nn

    from models.runtime import Batcher, Runtime
    from storage.media.video import Header

type Outputs = Sequence[Sequence[np.ndarray]]


class FeaturesStep(StreamStep):
    version = 1
    datasets = ("fc6", "conv5")

    def __init__(self, workspace: Workspace, stream: Stream) -> None:
        super().__init__(workspace, stream)
        self.feed = Feed.of(stream, self.settings)
        self.network = self.feed.network
        self.weights = self.network.weights(self.settings, workspace.root)
        self.encoder = Layout if self.maps.project else Codebook

    @property
    def options(self) -> dict[str, object]:
        precision = {"precision": self.settings.features.precision}
        return self.stream.model_dump(include={"source", "network"}) | self.feed.options | precision

    @property
    def runtime(self) -> Runtime:
        return self.workspace.runtime(self.settings.features.precision)

    @property
    def batcher(self) -> Batcher:
        """Streams that can share a network do."""
        from models.backbones.extractor import activations

        def make() -> Batcher:
            # DINOv2 is prepared as in the depth stage, which may compute these features too.
            network = self.runtime.adopt(self.load(), cast=not self.network.patch)
            return self.batched(partial(activations, network))

        return self.workspace.once((self.network, self.stream.source == "flow"), make)

    def load(self) -> nn.Module:
        """The pretrained network."""
        from models.backbones.extractor import adapt_to_flow

        network = self.network.load(*(each.fetch() for each in self.weights))
        if self.stream.source == "flow":
            adapt_to_flow(network, self.maps.stacked)
        return network

    def batched(self, forward: Callable[[Tensor], tuple[Tensor, ...]]) -> Batcher:
        from models.runtime import Batcher

        size = self.workspace.batch_size(self.runtime, on_cpu=4, of_clips=bool(self.network.clip))
        return Batcher(forward, self.runtime, size)

    def sample(self, video: Video, frames: range | None = None, most: int | None = None) -> Sample:
        """The rows that stand for the video, or for some of its `frames`, and their images."""
        read = partial(self.maps.read, self.source(video))
        return self.feed.sample(self.rows(video, frames), read, most)

    def wanted_rows(self, video: Video) -> list[int]:
        """Those that `sample` would take, of a source whose rows are images."""
        return evenly_spaced(self.rows(video), self.feed.most)

    def activations[Tag](
        self, samples: Iterable[tuple[Tag, np.ndarray]]
    ) -> Iterator[tuple[Tag, Outputs]]:
        """For each tagged stack of images, each image's fc6 and conv5."""
        from models.backbones.extractor import stretch

        size, patch = self.network.size, self.network.patch
        images = (
            (tag, stretch(one[None], size, patch)[0]) for tag, stack in samples for one in stack
        )
        for tag, group in groupby(self.batcher.map(images), key=itemgetter(0)):
            yield tag, [outputs for _, outputs in group]

    def as_stored(self, outputs: Outputs) -> Arrays:
        columns = zip(self.datasets, *outputs, strict=True)
        return {name: to_half(np.stack(rows)) for name, *rows in columns}

    def features(self, video: Video, windows: Windows) -> Iterator[Arrays]:
        samples = enumerate(self.sample(video, window)[1] for window in windows)
        return (self.as_stored(outputs) for _, outputs in self.activations(samples))

    def process(self, videos: Sequence[Video]) -> Iterator[Video]:
        # Projecting costs more than its networks. For the other sources, forking would slow theirs.
        cores = self.workspace.share.cores if self.maps.project else 1
        sampled = zip(on_cores(self.sample, videos, cores), videos, strict=True)
        samples = (((video, rows), images) for (rows, images), video in sampled)
        precision = self.batcher.runtime.precision
        for (video, rows), outputs in self.activations(samples):
            self.write(video, rows, outputs, precision)
            yield video

    def write(self, video: Video, rows: list[int], outputs: Outputs, precision: str) -> None:
        with self.create(video, units="activations", precision=precision) as writer:
            for name, values in self.as_stored(outputs).items():
                writer.append(name, values)
            writer.put({"rows": np.array(rows)})

    def expected_bytes(self, header: Header) -> float:
        rows = header.stored_frames(self.settings.frames) / self.maps.frames_per_row(self.settings)
        is_dense = self.network.clip or self.network.patch
        return (35_000 if is_dense else 14_000) * min(max(rows, 1), self.feed.most)


def stream_step(workspace: Workspace, stream: Stream) -> StreamStep:
    """For a stream that is fine-tuned, the step as it would be without."""
    kind = TrajectoryStep if stream.network == TRAJECTORIES else FeaturesStep
    return kind.of(workspace, stream)


class ExtractFeatures(ShardedStage):
    """Run each frozen stream's network on `features.frames` of its maps, or track them."""

    folder = FeaturesStep.stage
    needs = "network"
    previous = ComputeMotionMaps

    @classmethod
    def steps(cls, workspace: Workspace) -> list[Step]:
        streams = workspace.settings.streams.values()
        steps = (stream_step(workspace, stream) for stream in streams if not stream.tuned)
        return list({step.folder: step for step in steps}.values())
