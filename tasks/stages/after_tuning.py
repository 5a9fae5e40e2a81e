"""The stages that run a split's fine-tuned network."""

from collections.abc import Callable
from pathlib import Path
from typing import ClassVar

import numpy as np

from configs.errors import DamagedArtifactError
from storage.cache.artifacts import read_arrays, read_attributes
from storage.cache.keys import derive_key
from tasks.running import history
from tasks.running.video import Video
from tasks.stages.fine_tune import FineTune, TunedStage
from tasks.stages.stage import Artifact, SlurmSection, Stage
from tasks.steps.tuned import TunedStep


class _AfterTuning(TunedStage):
    slurm_section: ClassVar[SlurmSection] = "network"

    def inputs(self) -> list[Stage]:
        return [*self.map_tasks(), self.sibling(FineTune)]

    @property
    def step(self) -> TunedStep:
        """A new step each time, so that no network outlives its task."""
        tuning = self.sibling(FineTune)
        return TunedStep(
            self.job.workspace, self.stream_settings, tuning.path.stem, tuning.read_weights
        )


class ExtractTunedFeatures(_AfterTuning):
    """Extract features as ExtractFeatures does, with each split's fine-tuned network."""

    folder = TunedStep.stage
    unit = "video"

    def remaining(self) -> int:
        return len(self._missing_videos())

    def expected_bytes(self) -> float:
        return self.job.cache.expected_bytes(self.pretrained_step, self._missing_videos())

    def artifacts(self) -> list[Path]:
        step = self.step
        return [self.job.cache.path(step, video) for video in self.split_videos()]

    def describe_artifacts(self) -> list[Artifact]:
        step, stream, split = self.step, str(self.stream), str(self.split)
        return [
            Artifact(self.job.cache.path(step, video), video.name, video.label, stream, split)
            for video in self.job.clips_of(self.split_videos())
        ]

    def timing_keys(self) -> list[str]:
        return [derive_key(self.step.recipe)]

    def work(self, advance: Callable[[], None]) -> None:
        step = self.step
        with history.timed(self.job.root, self.timing_keys()[0]):
            for _ in self.job.cache.make(step, self._missing_videos()):
                advance()

    def _missing_videos(self) -> list[Video]:
        """Return the videos without features. Until the network is trained, that is all of them."""
        videos = self.split_videos()
        if self.sibling(FineTune).remaining():
            return videos
        return self.job.cache.missing_videos(self.step, videos)


class ClassifyVideos(_AfterTuning):
    """Classify the test videos, and those held out of fine-tuning, with the network alone."""

    folder = "scores"
    version = 1

    @property
    def prefix(self) -> str:
        return self.pretrained_step.prefix

    @property
    def options(self) -> dict[str, object]:
        return self.job.settings.tuning.model_dump(include={"test_frames", "test_crops"})

    def depends_on(self) -> object:
        return [video.file for video in self._videos()]

    def gigaflops(self) -> float:
        options = self.job.settings.tuning
        inputs = len(self._videos()) * options.test_frames * options.test_crops
        return inputs * self.pretrained_step.backbone.gigaflops

    def fit(self) -> None:
        step, videos = self.step, self._videos()
        maps = (self.job.cache.read(step.inputs[0], video) for video in videos)
        probabilities = np.array(list(step.classify((each, None) for each in maps)))
        attributes = {
            "precision": step.runtime.precision,
            "network": self.sibling(FineTune).fingerprint(),
        }
        with self.create(units="probabilities", **attributes) as writer:
            writer.put(
                {"videos": np.array([v.file for v in videos], str), "probabilities": probabilities}
            )

    def read(self) -> dict[str, np.ndarray]:
        """Return each video's probabilities, by its `file`."""
        if read_attributes(self.path)["network"] != self.sibling(FineTune).fingerprint():
            raise DamagedArtifactError(self.path, "was made with a network since replaced")
        arrays = read_arrays(self.path)
        return dict(zip(arrays["videos"].tolist(), arrays["probabilities"], strict=True))

    def _videos(self) -> list[Video]:
        videos = self.sibling(FineTune).held_out() + self.test_videos()
        return sorted({video.file: video for video in videos}.values(), key=lambda v: v.file)
