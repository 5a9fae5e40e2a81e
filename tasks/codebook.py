"""Training videos' conv5 to a PCA and a VLAD codebook."""

import math
from dataclasses import asdict

import numpy as np

from models.encoding import DESCRIPTORS_PER_IMAGE, Codebook, fit_codebook, latent_concepts
from models.halves import to_half, widen
from storage.artifacts import read_arrays, read_random_rows
from tasks.features import ExtractFeatures
from tasks.fitted import FittedStage
from tasks.parallel import on_cores
from tasks.sources import SOURCES
from tasks.stage import Stage
from tasks.step import Step
from tasks.workspace import Workspace


class FitCodebook(FittedStage):
    """Fit PCA and k-means to a sample of the training videos' latent concept descriptors."""

    folder = "codebooks"
    version = 2

    @classmethod
    def steps(cls, workspace: Workspace) -> list[Step]:
        """What `--needed-by FitCodebook` asks of the stages before it."""
        return ExtractFeatures.steps(workspace)

    def streams(self) -> list[str]:
        streams = self.job.settings.streams.items()
        return [name for name, stream in streams if not SOURCES[stream.source].is_aligned]

    @property
    def options(self) -> dict[str, object]:
        settings = self.job.settings
        return settings.codebook.model_dump(exclude={"neighbors"}) | {"seed": settings.seed}

    def depends_on(self) -> object:
        return [video.file for video in self.training_videos()]

    def inputs(self) -> list[Stage]:
        return [self.spawn(ExtractFeatures, needed_by=self.task_family)]

    def fit(self) -> None:
        options, seed = self.job.settings.codebook, self.job.settings.seed
        videos = self.training_videos()
        # Every video has an image, so a large dataset fills the sample from some of its videos.
        order = np.random.default_rng(seed).permutation(len(videos))
        chosen = order[: options.samples // DESCRIPTORS_PER_IMAGE]
        each = math.ceil(options.samples / len(chosen))
        folder = self.reads.folder

        def draw(index: int) -> np.ndarray:
            """Reads no more of the video's images than its share takes."""
            rng = np.random.default_rng([seed, index])
            images = math.ceil(each / DESCRIPTORS_PER_IMAGE)
            conv5 = read_random_rows(folder / videos[index].file, "conv5", images, rng)
            return to_half(rng.permutation(latent_concepts(conv5))[:each])

        sample = list(on_cores(draw, chosen.tolist(), self.job.workspace.share.cores, at_once=32))
        codebook = fit_codebook(widen(np.concatenate(sample)), options, seed)
        with self.create(units="whitened activations", precision="fp32") as writer:
            writer.put(asdict(codebook))

    def read(self) -> Codebook:
        return Codebook(**read_arrays(self.path))
