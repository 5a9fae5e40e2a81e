"""Training videos' conv5 to a PCA and a VLAD codebook."""

import math
from dataclasses import asdict

import numpy as np

from configs.errors import DamagedArtifactError
from models.encoding import DESCRIPTORS_PER_IMAGE, Codebook, fit_codebook, latent_concepts
from storage.artifacts import read_arrays, read_attributes
from tasks.features import ExtractFeatures
from tasks.fitted import FittedStage
from tasks.stage import Stage
from tasks.step import Step
from tasks.workspace import Workspace


class FitCodebook(FittedStage):
    """Fit PCA and k-means to a sample of the training videos' latent concept descriptors."""

    folder = "codebooks"
    version = 1

    @classmethod
    def steps(cls, workspace: Workspace) -> list[Step]:
        """What `--needed-by FitCodebook` asks of the stages before it."""
        return ExtractFeatures.steps(workspace)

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
        rng = np.random.default_rng(seed)
        videos = self.training_videos()
        # Every video has an image, so a large dataset fills the sample from some of its videos.
        chosen = rng.permutation(len(videos))[: options.samples // DESCRIPTORS_PER_IMAGE]
        each = math.ceil(options.samples / len(chosen))
        sample = []
        for index in chosen:
            conv5 = read_arrays(self.features.path(videos[index]), "conv5")["conv5"]
            concepts = latent_concepts(conv5)
            sample.append(rng.permutation(concepts)[:each].copy())
        codebook = fit_codebook(np.concatenate(sample), options, seed)
        with self.create(units="whitened activations", precision="fp32") as writer:
            writer.put(asdict(codebook))

    def read(self, *made_with_it: FittedStage) -> Codebook:
        """Refitted on other hardware it has other centres, so what used the old ones is stale."""
        codebook = Codebook(**read_arrays(self.path))
        for task in made_with_it:
            if read_attributes(task.path)["codebook"] != codebook.fingerprint:
                raise DamagedArtifactError(task.path, "was made with a codebook since replaced")
        return codebook
