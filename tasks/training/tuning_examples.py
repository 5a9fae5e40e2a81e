"""The batches of fine-tuning, read from the stored maps."""

from collections.abc import Generator, Iterator, Sequence
from functools import partial
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import numpy as np

from models.halves import to_half
from models.sources.source import REFERENCE_VALUES, Source
from models.training.crops import TEN_CROPS, random_crop
from storage.cache.artifacts import Reader
from tasks.cluster.parallel import on_cores
from tasks.steps.features import FeaturesStep

type Batch = tuple[np.ndarray, np.ndarray]  # The inputs, and their labels.


class LabelledVideo(NamedTuple):
    maps: Path  # The artifact that holds a video's maps.
    label: int


class Examples:
    """Training examples. Each depends only on its number, not on its process or batch."""

    def __init__(self, step: FeaturesStep, videos: Sequence[LabelledVideo], cores: int) -> None:
        self.step, self.videos = step, videos
        # Each video's values for `Source.images` to take its range from, padded with zeros.
        self._references = np.zeros((len(videos), REFERENCE_VALUES), np.float16)
        self.input_count = 0  # How many inputs the videos hold, with no frame in two clips.
        measured = on_cores(partial(_measure, step.source), videos, cores, batch_size=32)
        for row, (count, reference) in zip(self._references, measured, strict=True):
            row[: len(reference)] = reference
            self.input_count += max(count // step.backbone.frames, 1)

    def batches(self, numbers: Sequence[range], cores: int) -> Generator[Batch]:
        """Yield batches of random crops at random times, prefetched by `cores` processes."""
        return on_cores(self.batch, numbers, cores)

    def center_crops(self, size: int) -> Iterator[Batch]:
        """Yield a centre crop from the middle of each video, in batches of `size`."""
        for videos in batched(self.videos, size, strict=False):
            samples = (self.step.sample(Reader(video.maps), max_count=1) for video in videos)
            crops = [TEN_CROPS[0].cut(each.inputs[0], self.step.backbone.size) for each in samples]
            yield np.stack(crops), np.array([video.label for video in videos])

    def batch(self, numbers: range) -> Batch:
        inputs, labels = zip(*map(self._example, numbers), strict=True)
        return to_half(np.stack(inputs)), np.array(labels)

    def _example(self, number: int) -> tuple[np.ndarray, int]:
        """Return an input and its label. Each epoch takes every video once."""
        source, backbone, seed = self.step.source, self.step.backbone, self.step.settings.seed
        epoch, place = divmod(number, len(self.videos))
        index = int(np.random.default_rng([seed, 0, epoch]).permutation(len(self.videos))[place])
        video, rng = self.videos[index], np.random.default_rng([seed, 1, number])
        whole = source.draw(source.maps(Reader(video.maps)), backbone, self._references[index], rng)
        return random_crop(rng).cut(whole, backbone.size, source.rightward), video.label


def _measure(source: Source, video: LabelledVideo) -> tuple[int, np.ndarray]:
    maps = source.maps(Reader(video.maps))
    return len(maps), source.reference(maps)
