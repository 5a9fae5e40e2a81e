"""Training videos' local descriptors to a PCA and a codebook: VLAD's, or a Fisher vector's."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from configs.errors import DamagedArtifactError, Depth2ActionError
from models.encoders.fisher import FisherCodebook, Mixture, fit_mixture_model, with_places
from models.encoders.vlad import DESCRIPTORS_PER_IMAGE, Codebook, fit_codebook, latent_concepts
from models.halves import to_half, widen
from storage.cache.artifacts import read_arrays, read_attributes, read_random_rows
from tasks.cluster.parallel import on_cores
from tasks.sources import SOURCES
from tasks.stages.after_features import FeatureStage
from tasks.stages.fine_tune import FineTune
from tasks.stages.stage import Stage
from tasks.steps.features import ExtractFeatures
from tasks.steps.step import Step
from tasks.steps.stream import Arrays, Encoder
from tasks.steps.workspace import Workspace


class FitCodebook(FeatureStage):
    """Fit PCA, and k-means or Gaussians, to a sample of the training videos' local descriptors."""

    folder = "codebooks"
    version = 2

    @classmethod
    def steps(cls, workspace: Workspace) -> list[Step]:
        """What `--needed-by FitCodebook` asks of the stages before it."""
        return ExtractFeatures.steps(workspace) + FineTune.steps(workspace)

    def streams(self) -> list[str]:
        streams = self.job.settings.streams.items()
        return [name for name, stream in streams if not SOURCES[stream.source].project]

    @property
    def options(self) -> dict[str, object]:
        settings = self.job.settings
        options = settings.codebook.model_dump(exclude={"neighbors"})
        if self.reads.encoder is FisherCodebook:
            options = settings.trajectories.model_dump(exclude={"most"}) | {
                "samples": options["samples"]
            }
        return options | {"seed": settings.seed}

    def depends_on(self) -> object:
        return [video.file for video in self.training_videos()]

    def inputs(self) -> list[Stage]:
        return self.features()

    def fit(self) -> None:
        codebook = self._fit_fisher() if self.reads.encoder is FisherCodebook else self._fit_vlad()
        network = self.network_fingerprint()
        with self.create(units="whitened descriptors", precision="fp32", network=network) as writer:
            writer.put(codebook.arrays)

    def read(self) -> Encoder:
        if read_attributes(self.path).get("network", "") != self.network_fingerprint():
            raise DamagedArtifactError(self.path, "was made with a network since replaced")
        return self.reads.encoder.from_arrays(read_arrays(self.path))

    def _fit_vlad(self) -> Codebook:
        def draw(file: Path, count: int, rng: np.random.Generator) -> np.ndarray:
            """Reads no more of the video's images than its share takes."""
            conv5 = read_random_rows(file, "conv5", math.ceil(count / DESCRIPTORS_PER_IMAGE), rng)
            return to_half(rng.permutation(latent_concepts(conv5))[:count])

        settings = self.job.settings
        sample = widen(np.concatenate(self._from_videos(draw)))
        return fit_codebook(sample, settings.codebook, settings.seed)

    def _fit_fisher(self) -> FisherCodebook:
        datasets, options = self.reads.datasets, self.job.settings.trajectories

        def draw(file: Path, count: int, rng: np.random.Generator) -> Arrays:
            tracks = with_places(read_arrays(file, *datasets))
            chosen = rng.permutation(len(tracks["hog"]))[:count]
            return {kind: rows[chosen] for kind, rows in tracks.items()}

        def fit(kind: str) -> Mixture:
            rows = np.concatenate([tracks[kind] for tracks in drawn])
            return fit_mixture_model(
                rows, options.gaussians, self.job.settings.seed, options.place_weight
            )

        drawn = self._from_videos(draw)
        if sum(len(tracks["hog"]) for tracks in drawn) < 2:
            raise Depth2ActionError(
                f"{self.stream} found nothing that moves in the training videos of split "
                f"{self.split}. Leave that stream out."
            )
        kinds = list(drawn[0])
        mixtures = on_cores(fit, kinds, self.job.workspace.share.cores)
        return FisherCodebook(dict(zip(kinds, mixtures, strict=True)))

    def _from_videos[T](self, draw: Callable[[Path, int, np.random.Generator], T]) -> list[T]:
        """Each video's even share of the sample. A large dataset fills it from some videos."""
        samples, seed = self.job.settings.codebook.samples, self.job.settings.seed
        files = list(map(self.reads.path, self.training_videos()))
        order = np.random.default_rng(seed).permutation(len(files))
        chosen = order[: samples // DESCRIPTORS_PER_IMAGE].tolist()
        each = math.ceil(samples / len(chosen))

        def share(index: int) -> T:
            return draw(files[index], each, np.random.default_rng([seed, index]))

        return list(on_cores(share, chosen, self.job.workspace.share.cores, at_once=32))
