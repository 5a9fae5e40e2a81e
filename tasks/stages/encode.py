"""Every video's features to its descriptors, under one split's codebook."""

from collections.abc import Sequence
from itertools import batched

import numpy as np

from configs.errors import DamagedArtifactError
from configs.settings import Codebook as CodebookSettings
from models.encoders.fisher import FisherCodebook
from models.encoders.vlad import Codebook, Layout
from storage.cache.artifacts import read_arrays, read_attributes, read_layout, read_pieces
from tasks.cluster.parallel import on_cores
from tasks.stages.after_features import FeatureStage
from tasks.stages.codebook import FitCodebook
from tasks.stages.per_stream import FittedStage
from tasks.stages.stage import Stage
from tasks.steps.stream import Encoder
from tasks.steps.workspace import Video

_AT_ONCE = 32


class EncodeVideos(FeatureStage):
    """Describe each video by its mean fc6 and the VLAD of its conv5, or by a Fisher vector."""

    folder = "encodings"
    version = 1

    @property
    def options(self) -> dict[str, object]:
        return {"neighbors": self.neighbors}

    @property
    def neighbors(self) -> int:
        """Only VLAD has a use for them, so for other encoders they stay at their default."""
        is_vlad = self.reads.encoder is Codebook
        return (self.job.settings.codebook if is_vlad else CodebookSettings()).neighbors

    def depends_on(self) -> object:
        return self.encoder_name(), self._files()

    def inputs(self) -> list[Stage]:
        codebook = [] if self.reads.encoder is Layout else [self.sibling(FitCodebook)]
        return [*codebook, *self.features()]

    def encoder_name(self) -> object:
        """What decides a video's descriptors, beside its features."""
        return "layout" if self.reads.encoder is Layout else self.sibling(FitCodebook).path.name

    def encoder(self, *made_with_it: FittedStage) -> Encoder:
        """Refitted on other hardware it has other centres, so what used the old ones is stale."""
        encoder = Layout() if self.reads.encoder is Layout else self.sibling(FitCodebook).read()
        for task in made_with_it:
            if read_attributes(task.path)["codebook"] != encoder.fingerprint:
                raise DamagedArtifactError(task.path, "was made with a codebook since replaced")
        return encoder

    def expected_bytes(self) -> float:
        settings = self.job.settings
        width = 4096 + settings.codebook.centers * settings.codebook.dimensions
        if self.reads.encoder is FisherCodebook:
            width = 426 * settings.trajectories.gaussians
        return 2 * width * len(self._files())

    def fit(self) -> None:
        codebook = self.encoder()
        files, step = self._files(), self.reads
        neighbors = self.neighbors

        def describe(file: str) -> dict[str, np.ndarray]:
            return codebook.describe(read_arrays(step.folder / file, *step.datasets), neighbors)

        with self.create(
            units="unit vectors", precision="fp32", codebook=codebook.fingerprint
        ) as writer:
            writer.put({"videos": np.array(files)})
            described = on_cores(describe, files, self.job.workspace.share.cores, at_once=_AT_ONCE)
            for block in batched(described, _AT_ONCE, strict=False):
                for name in block[0]:
                    writer.append(name, np.stack([video[name] for video in block]), plain_rows=1)

    def read(self, videos: Sequence[Video]) -> dict[str, np.ndarray]:
        """The stored descriptors, with a row for each of `videos`."""
        path, row_of = self.path, {file: row for row, file in enumerate(self._files())}
        layout, rows = read_layout(path), [row_of[video.file] for video in videos]
        return {
            name: np.fromiter(read_pieces(path, name, rows), (dtype, shape[1]), len(rows))
            for name, (shape, dtype) in layout.items()
            if name != "videos"
        }

    def _files(self) -> list[str]:
        return [video.file for video in self.split_videos()]
