"""The batches of fine-tuning, read from the stored maps."""

from collections.abc import Generator, Iterator, Sequence
from functools import partial
from itertools import batched
from typing import NamedTuple

import numpy as np

from models.halves import to_half
from models.maps.shading import Shading, evenly_spaced
from models.training.crops import TEN_CROPS, random_crop
from tasks.cluster.parallel import on_cores
from tasks.steps.features import FeaturesStep
from tasks.steps.workspace import Video

type Batch = tuple[np.ndarray, np.ndarray]  # inputs, and their labels

_FOR_RANGE = (8, 2000)  # the maps, and of them the values, that set a video's range


class Labelled(NamedTuple):
    video: Video
    label: int


class Examples:
    """An example depends on its number alone, and not on the process or the batch that has it."""

    def __init__(self, step: FeaturesStep, videos: Sequence[Labelled], cores: int) -> None:
        self.step, self.videos = step, videos
        self._facts = list(on_cores(self._measure, videos, cores, at_once=32))

    @property
    def inputs(self) -> int:
        """How many the videos hold, with no frame in two clips."""
        return sum(max(count // (self.step.network.clip or 1), 1) for count, _ in self._facts)

    def batches(self, numbers: Sequence[range], cores: int) -> Generator[Batch]:
        """Random crops of random moments, made ahead by `cores` processes."""
        return on_cores(self._batch, numbers, cores)

    def middles(self, size: int) -> Iterator[Batch]:
        """The centre of the middle of each video."""
        for some in batched(self.videos, size, strict=False):
            videos, labels = zip(*some, strict=True)
            inputs = (self.step.sample(video, most=1)[1][0] for video in videos)
            crops = [TEN_CROPS[0].cut(each, self.step.network.size) for each in inputs]
            yield np.stack(crops), np.array(labels)

    def _batch(self, numbers: range) -> Batch:
        inputs, labels = zip(*map(self._example, numbers), strict=True)
        return to_half(np.stack(inputs)), np.array(labels)

    def _example(self, number: int) -> tuple[np.ndarray, int]:
        """Each pass over the videos takes every one once."""
        step, seed = self.step, self.step.settings.seed
        passes, place = divmod(number, len(self.videos))
        index = int(np.random.default_rng([seed, 0, passes]).permutation(len(self.videos))[place])
        (video, label), (count, range_of) = self.videos[index], self._facts[index]
        rng = np.random.default_rng([seed, 1, number])
        whole = step.feed.draw(count, partial(step.maps.read, step.source(video)), range_of, rng)
        return random_crop(rng).cut(whole, step.network.size, step.maps.rightward), label

    def _measure(self, labelled: Labelled) -> tuple[int, np.ndarray]:
        rows, maps = self.step.rows(labelled.video), self.step.maps
        if not isinstance(maps.shade, Shading):
            return len(rows), np.zeros(0)
        read = maps.read(self.step.source(labelled.video), evenly_spaced(rows, _FOR_RANGE[0]))
        values = np.sort(np.stack(list(read)).astype(np.float32), axis=None)
        values = values[np.searchsorted(values, 0, "right") :]
        return len(rows), to_half(values[evenly_spaced(range(len(values)), _FOR_RANGE[1])])
