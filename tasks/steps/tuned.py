"""A fine-tuned network at work: as a feature extractor, and as a classifier by itself."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from configs.errors import DamagedArtifactError
from configs.settings import Stream
from models.classifiers.fusion import softmax
from storage.cache.artifacts import read_arrays, read_attributes
from storage.cache.keys import derive_key
from tasks.running import history
from tasks.stages.fine_tune import FineTune, TunedStage
from tasks.stages.stage import Needs, Stage
from tasks.steps.features import FeaturesStep
from tasks.steps.workspace import Video, Workspace

if TYPE_CHECKING:
    from models.runtime import Batcher
    from models.training.network import Classifying


class TunedStep(FeaturesStep):
    """`name` is the network's, and `read` gives the weights that fine-tuning changed."""

    def __init__(
        self,
        workspace: Workspace,
        stream: Stream,
        name: str,
        read: Callable[[], Mapping[str, np.ndarray]],
    ) -> None:
        super().__init__(workspace, stream)
        self.name, self._read, self.prefix = name, read, f"{name}-"

    @property
    def options(self) -> dict[str, object]:
        return super().options | {"tuned": self.name}

    @cached_property
    def classifier(self) -> Classifying:
        from models.training.network import Classifying

        weights = self._read()
        network = Classifying(self.load(), len(weights["last.bias"]))
        network.overlay(weights)
        self.runtime.adopt(network, cast=True)
        return network

    @cached_property
    def batcher(self) -> Batcher:
        from models.backbones.extractor import activations

        return self.batched(partial(activations, self.classifier.trunk))

    def classify(self, views: Iterable[tuple[Video, range | None]]) -> Iterator[np.ndarray]:
        """For each video or window of one, the softmax of the mean score of all its crops."""
        from models.training.crops import TEN_CROPS

        options, network = self.settings.tuning, self.classifier
        crops = (
            (number, crop.cut(whole, self.network.size, self.maps.rightward))
            for number, view in enumerate(views)
            for whole in self.sample(*view, options.test_frames)[1]
            for crop in TEN_CROPS[: options.test_crops]
        )
        batcher = self.batched(lambda inputs: (network(inputs),))
        for _, found in groupby(batcher.map(crops), key=itemgetter(0)):
            yield softmax(np.mean([scores for _, (scores,) in found], axis=0))


class _AfterTuning(TunedStage):
    needs: ClassVar[Needs] = "network"

    def inputs(self) -> list[Stage]:
        return [*self.maps(), self.sibling(FineTune)]

    @property
    def reads(self) -> TunedStep:
        """A new one each time, so that no network outlives its task."""
        tuning = self.sibling(FineTune)
        return TunedStep(self.job.workspace, self.definition, tuning.path.stem, tuning.read_weights)


class ExtractTunedFeatures(_AfterTuning):
    """As ExtractFeatures, with each split's own network."""

    folder = FeaturesStep.stage
    unit = "video"

    def remaining(self) -> int:
        return len(self._lacking())

    def expected_bytes(self) -> float:
        return self.frozen.expected_total(self._lacking())

    def artifacts(self) -> list[Path]:
        return list(map(self.reads.path, self.split_videos()))

    def ledgers(self) -> list[str]:
        return [derive_key(self.reads.recipe)]

    def work(self, advance: Callable[[], None]) -> None:
        step = self.reads
        with history.timed(self.job.root, self.ledgers()[0]):
            for _ in step.process(self._lacking()):
                advance()

    def _lacking(self) -> list[Video]:
        """All, while there is no network: the next one's features will be different."""
        videos = self.split_videos()
        return videos if self.sibling(FineTune).remaining() else self.reads.lacking(videos)


class ClassifyVideos(_AfterTuning):
    """Classify the test videos, and those held out of fine-tuning, with the network alone."""

    folder = "scores"
    version = 1

    @property
    def prefix(self) -> str:
        return self.frozen.prefix

    @property
    def options(self) -> dict[str, object]:
        return self.job.settings.tuning.model_dump(include={"test_frames", "test_crops"})

    def depends_on(self) -> object:
        return [video.file for video in self._videos()]

    def gigaflops(self) -> float:
        options = self.job.settings.tuning
        inputs = len(self._videos()) * options.test_frames * options.test_crops
        return inputs * self.frozen.network.gigaflops

    def fit(self) -> None:
        step, videos = self.reads, self._videos()
        probabilities = np.stack(list(step.classify((video, None) for video in videos)))
        facts = {
            "precision": step.runtime.precision,
            "network": self.sibling(FineTune).fingerprint(),
        }
        with self.create(units="probabilities", **facts) as writer:
            writer.put(
                {"videos": np.array([v.file for v in videos]), "probabilities": probabilities}
            )

    def read(self) -> dict[str, np.ndarray]:
        """Each video's probabilities, by its `file`."""
        if read_attributes(self.path)["network"] != self.sibling(FineTune).fingerprint():
            raise DamagedArtifactError(self.path, "was made with a network since replaced")
        arrays = read_arrays(self.path)
        return dict(zip(arrays["videos"].tolist(), arrays["probabilities"], strict=True))

    def _videos(self) -> list[Video]:
        videos = self.sibling(FineTune).held_out() + self.test_videos()
        return sorted({video.file: video for video in videos}.values(), key=lambda v: v.file)
