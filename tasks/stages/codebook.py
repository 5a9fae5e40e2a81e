"""Fit an encoder, such as VLAD's PCA and codebook, to a split's training videos."""

import math
from functools import partial
from pathlib import Path

import numpy as np

from configs.errors import DamagedArtifactError, Depth2ActionError
from models.encoders.encoder import Encoder, LearnedEncoder
from models.encoders.vlad import DESCRIPTORS_PER_IMAGE
from models.rows import Arrays
from models.streams import encoder_name, encoder_type
from storage.cache.artifacts import Reader, read_arrays, read_attributes
from tasks.cluster.parallel import on_cores
from tasks.stages.after_features import FeatureStage
from tasks.stages.fine_tune import FineTune
from tasks.stages.stage import Stage
from tasks.stages.videos import ExtractFeatures
from tasks.steps.step import Step
from tasks.steps.workspace import Workspace


class FitCodebook(FeatureStage):
    """Fit PCA, and k-means or Gaussians, to a sample of the training videos' local descriptors."""

    folder = "codebooks"
    version = 3

    @classmethod
    def steps(cls, workspace: Workspace) -> list[Step]:
        """Return what `--needed-by FitCodebook` asks of the stages before it."""
        return ExtractFeatures.steps(workspace) + FineTune.steps(workspace)

    def streams(self) -> list[str]:
        streams = self.job.settings.streams.items()
        return [name for name, each in streams if issubclass(encoder_type(each), LearnedEncoder)]

    @property
    def encoder_type(self) -> type[LearnedEncoder]:
        kind = super().encoder_type
        assert issubclass(kind, LearnedEncoder)
        return kind

    @property
    def options(self) -> dict[str, object]:
        settings, name = self.job.settings, encoder_name(self.stream_settings)
        options = self.encoder_type.fit_options(settings)
        return options | {
            "encoder": name,
            "samples": settings.codebook.samples,
            "seed": settings.seed,
        }

    def depends_on(self) -> object:
        return [video.file for video in self.training_videos()]

    def inputs(self) -> list[Stage]:
        return self.feature_tasks()

    def fit(self) -> None:
        drawn, mapper = self._draw_sample(), partial(on_cores, cores=self.cores)
        try:
            encoder = self.encoder_type.fit(drawn, self.job.settings, mapper)
        except Depth2ActionError as error:
            raise Depth2ActionError(f"{self.stream}, in split {self.split}: {error}") from None
        network = self._network_fingerprint()
        with self.create(units="whitened descriptors", precision="fp32", network=network) as writer:
            writer.put(encoder.arrays)

    def read(self) -> Encoder:
        if read_attributes(self.path).get("network", "") != self._network_fingerprint():
            raise DamagedArtifactError(self.path, "was made with a network since replaced")
        return self.encoder_type.from_arrays(read_arrays(self.path))

    def _network_fingerprint(self) -> str:
        return self.tuning.fingerprint() if self.tuning else ""

    def _draw_sample(self) -> list[Arrays]:
        """Draw equally many descriptors from each video, or from a subset in a large dataset."""
        samples, seed = self.job.settings.codebook.samples, self.job.settings.seed
        step, videos = self.step, self.training_videos()
        order = np.random.default_rng(seed).permutation(len(videos))
        chosen = order[: samples // DESCRIPTORS_PER_IMAGE].tolist()
        files = [(index, self.job.cache.path(step, videos[index])) for index in chosen]
        draw = partial(_draw, self.encoder_type, math.ceil(samples / len(chosen)), seed)
        return list(on_cores(draw, files, self.cores, batch_size=32))


def _draw(encoder: type[LearnedEncoder], count: int, seed: int, video: tuple[int, Path]) -> Arrays:
    index, path = video
    return encoder.draw(Reader(path), count, np.random.default_rng([seed, index]))
