"""A stream's maps to fc6 and conv5."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from configs import settings
from models.halves import to_half
from storage.artifacts import count_rows, read_pieces
from tasks.catalog import find_network
from tasks.motion import ComputeMotionMaps
from tasks.parallel import on_cores
from tasks.sharded import ShardedStage
from tasks.sources import SOURCES, Sample
from tasks.step import Step
from tasks.workspace import Video, Workspace

if TYPE_CHECKING:
    from models.runtime import Batcher
    from storage.video import Header

Tag = TypeVar("Tag")


class FeaturesStep(Step):
    stage = "features"
    version = 1

    def __init__(self, workspace: Workspace, stream: settings.Stream) -> None:
        super().__init__(workspace)
        self.stream = stream
        self.maps = SOURCES[stream.source]
        self.network = find_network(stream.network)
        self.upstream = self.maps.step.of(workspace)
        self.weights = self.network.weights
        self.prefix = f"{stream.source}-{stream.network}-"

    @property
    def options(self) -> dict[str, object]:
        precision = {"precision": self.settings.features.precision}
        return self.stream.model_dump() | self.maps.options(self.settings) | precision

    @property
    def batcher(self) -> "Batcher":
        return self.workspace.once(self.network, self._load)

    def _load(self) -> "Batcher":
        from models.networks.extractor import activations
        from models.runtime import Batcher

        runtime = self.workspace.runtime(self.settings.features.precision)
        network = runtime.adopt(
            self.network.load(*(each.fetch() for each in self.weights)), cast=True
        )
        forward = partial(activations, network)
        return Batcher(forward, runtime, self.workspace.batch_size(runtime, on_cpu=4))

    def sample(self, video: Video, frames: range | None = None) -> Sample:
        """The rows that stand for the video, or for some of its `frames`, and their images."""
        rows = range(count_rows(self.source(video), self.maps.dataset))
        if frames is not None:
            step = self.maps.frames_per_row(self.settings)
            first = min((frames.start + step // 2) // step, len(rows) - 1)
            rows = rows[first : max((frames.stop + step // 2) // step, first + 1)]
        read = partial(read_pieces, self.source(video), self.maps.dataset)
        return self.maps.sample(rows, read, self.settings)

    def activations(
        self, samples: Iterable[tuple[Tag, np.ndarray]]
    ) -> Iterator[tuple[Tag, np.ndarray, np.ndarray]]:
        """For each tagged stack of images, its fc6 and conv5 as they are stored."""
        from models.networks.extractor import stretch

        size = self.network.size
        images = ((tag, image) for tag, stack in samples for image in stretch(stack, size))
        for tag, group in groupby(self.batcher.map(images), key=itemgetter(0)):
            fc6, conv5 = zip(*(outputs for _, outputs in group), strict=True)
            yield tag, to_half(np.stack(fc6)), to_half(np.stack(conv5))

    def process(self, videos: Sequence[Video]) -> Iterator[Video]:
        # Projecting costs more than its networks. For the other sources, forking would slow theirs.
        cores = self.workspace.share.cores if self.maps.is_aligned else 1
        sampled = zip(on_cores(self.sample, videos, cores), videos, strict=True)
        samples = (((video, rows), images) for (rows, images), video in sampled)
        facts = {"units": "activations", "precision": self.batcher.runtime.precision}
        for (video, rows), fc6, conv5 in self.activations(samples):
            with self.create(video, **facts) as writer:
                writer.append("fc6", fc6)
                writer.append("conv5", conv5)
                writer.put({"rows": np.array(rows)})
            yield video

    def expected_bytes(self, header: "Header") -> float:
        rows = header.stored_frames(self.settings.frames) / self.maps.frames_per_row(self.settings)
        return 14_000 * min(max(rows, 1), self.settings.features.frames)


class ExtractFeatures(ShardedStage):
    """Run each stream's network on `features.frames` of its maps."""

    folder = FeaturesStep.stage
    needs = "network"
    previous = ComputeMotionMaps

    @classmethod
    def steps(cls, workspace: Workspace) -> list[Step]:
        streams = dict.fromkeys(workspace.settings.streams.values())
        return [FeaturesStep.of(workspace, stream) for stream in streams]
