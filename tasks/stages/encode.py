"""Turn every video's features into descriptors, with one split's encoder."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import batched
from pathlib import Path

import numpy as np

from configs.errors import DamagedArtifactError
from configs.settings import Settings
from models.encoders.encoder import Encoder
from models.rows import Arrays
from models.streams import encoder_name
from storage.cache.artifacts import Reader, read_arrays, read_attributes, read_layout
from tasks.cluster.parallel import on_cores
from tasks.fitted.streams import ENCODING_VERSION
from tasks.running.video import Video
from tasks.stages.after_features import FeatureStage
from tasks.stages.codebook import FitCodebook
from tasks.stages.per_stream import StreamStage
from tasks.stages.stage import Stage

_VIDEOS_PER_BLOCK = 32


class EncodeVideos(FeatureStage):
    """Describe each video by its mean fc6 and the VLAD of its conv5, or by another encoder."""

    folder = "encodings"
    version = ENCODING_VERSION

    @property
    def options(self) -> dict[str, object]:
        return self.encoder_type.transform_options(self.job.settings)

    @property
    def codebook(self) -> FitCodebook | None:
        """The task that fits the encoder, if it learns anything."""
        task = self.sibling(FitCodebook)
        return task if self.stream in task.streams() else None

    def depends_on(self) -> object:
        return self.encoder_key(), self._labels()

    def inputs(self) -> list[Stage]:
        if codebook := self.codebook:
            return [codebook, *self.feature_tasks()]
        return self.feature_tasks()

    def encoder_key(self) -> str:
        """Return what decides a video's descriptors, beside its features and the `options`."""
        return self.codebook.path.name if self.codebook else encoder_name(self.stream_settings)

    def encoder(self, *made_with_it: StreamStage) -> Encoder:
        """Return the encoder. Raise if one of these tasks' artifacts used an earlier fit of it.

        Refitting on other hardware gives different centres under the same key.
        """
        encoder = self.codebook.read() if self.codebook else self.encoder_type()
        for task in made_with_it:
            if read_attributes(task.path)["codebook"] != encoder.fingerprint:
                raise DamagedArtifactError(task.path, "was made with a codebook since replaced")
        return encoder

    def expected_bytes(self) -> float:
        return 2 * self.encoder_type.width(self.job.settings) * len(self.split_videos())

    def fit(self) -> None:
        encoder, step, labels = self.encoder(), self.step, self._labels()
        paths = [self.job.cache.path(step, video) for video in self.split_videos()]
        encode = partial(_encode, encoder, self.job.settings, step.datasets)
        attributes = {"units": "unit vectors", "precision": "fp32", "codebook": encoder.fingerprint}
        with self.create(**attributes) as writer:
            writer.put({"videos": np.array(list(labels)), "labels": np.array([*labels.values()])})
            encoded = on_cores(encode, paths, self.cores, batch_size=_VIDEOS_PER_BLOCK)
            for block in batched(encoded, _VIDEOS_PER_BLOCK, strict=False):
                for name in block[0]:
                    writer.append(
                        name, np.stack([video[name] for video in block]), uncompressed_rows=1
                    )

    def read(self, videos: Sequence[Video]) -> Arrays:
        """Return the stored descriptors, with a row for each of `videos`."""
        row_of = {video.file: row for row, video in enumerate(self.split_videos())}
        file, descriptors = Reader(self.path), {}
        for name, (shape, dtype) in read_layout(self.path).items():
            if name not in ("videos", "labels"):
                stored = file[name]
                rows = (stored[row_of[video.file]] for video in videos)
                descriptors[name] = np.fromiter(rows, (dtype, shape[1]), len(videos))
        return descriptors

    def _labels(self) -> dict[str, str]:
        """Return each row's label by its file. A file that is listed under several has them all."""
        labels = defaultdict(set)
        for video in self.training_videos() + self.test_videos():
            labels[video.file].add(video.label)
        return {file: " | ".join(sorted(labels[file])) for file in sorted(labels)}


def _encode(encoder: Encoder, settings: Settings, datasets: Sequence[str], path: Path) -> Arrays:
    return encoder.transform(read_arrays(path, *datasets), settings)
