"""The source interface. A source picks some of a clip's maps and turns them into network inputs."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from configs.settings import Settings
from models.backbones.backbone import Backbone
from models.encoders.encoder import FeatureKind
from models.halves import to_half
from models.rows import Output, Rows, evenly_spaced, evenly_spaced_runs, take

_MAX_ROWS_IN_MEMORY = 3072
_REFERENCE_MAPS = 8
REFERENCE_VALUES = 2000


class Sample(NamedTuple):
    rows: list[int]  # The row of the maps that each input stands for.
    inputs: np.ndarray  # (inputs, channels, [time,] height, width), from 0 to 1.


class Source(ABC):
    """A subclass names the `stage` and `dataset` that it reads, and defines `images`.

    Raise its `version` whenever a change to its code changes its images.
    """

    stage: ClassVar[Literal["frames", "flow", "normalized", "motion"]]
    dataset: ClassVar[str]
    version: ClassVar[int] = 1
    stacked: ClassVar[int] = 1  # How many maps make one image, as its channels.
    channels: ClassVar[int] = 3  # The network's input has this many. A grey image is repeated.
    feature_kind: ClassVar[FeatureKind] = "activations"
    is_tunable: ClassVar[bool] = True
    is_temporal: ClassVar[bool] = False  # Whether it is fine-tuned by `tuning.temporal`.
    is_slow: ClassVar[bool] = False  # Whether sampling it costs more than a network does.
    rightward: ClassVar[slice | None] = None  # The channels that a mirror turns from x to 1 - x.

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @abstractmethod
    def images(self, maps: np.ndarray, reference: np.ndarray | None = None) -> np.ndarray:
        """Turn some maps of one video into float32 (maps, [3,] height, width), from 0 to 1.

        If the brightness depends on the video's range of values, take that from `reference`, or
        from `maps` if it is None. Stored maps are float16, with 0 where a pixel is invalid.
        """

    @classmethod
    def sees_depth(cls) -> bool:
        return cls.stage in ("normalized", "motion")

    @classmethod
    def suits(cls, backbone: Backbone) -> bool:
        return cls.stacked <= backbone.max_stacked

    @property
    def options(self) -> dict[str, object]:
        """Return the settings that decide what an input looks like. They go into the keys."""
        return {"source_version": self.version} if self.version > 1 else {}

    def count_options(self, backbone: Backbone, max_count: int) -> dict[str, object]:
        """Return the settings that decide how many inputs a video has."""
        return {backbone.count_setting: max_count}

    @property
    def gap(self) -> int:
        """How many rows apart the maps of one input lie."""
        return 1

    @property
    def frames_per_row(self) -> int:
        return 1

    def maps(self, output: Output) -> Rows:
        return output[self.dataset]

    def rows_of(self, maps: Rows, frames: range | None) -> range:
        """Return the rows that stand for some `frames` of the video, or for all of it."""
        rows = range(len(maps))
        if frames is None:
            return rows
        step = self.frames_per_row
        first = min((frames.start + step // 2) // step, len(rows) - 1)
        return rows[first : max((frames.stop + step // 2) // step, first + 1)]

    def sample(self, maps: Rows, rows: range, backbone: Backbone, max_count: int) -> Sample:
        """Make up to `max_count` inputs, evenly spaced over `rows`."""
        length = backbone.frames * self.stacked
        count = min(max_count, _MAX_ROWS_IN_MEMORY // length, backbone.max_inputs(len(rows)))
        runs = evenly_spaced_runs(rows, count, length, self.gap)
        return Sample([run[len(run) // 2] for run in runs], self._inputs(maps, runs, backbone))

    def draw(
        self, maps: Rows, backbone: Backbone, reference: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Make one input from a random moment, for fine-tuning."""
        length = backbone.frames * self.stacked
        span = min((length - 1) * self.gap + 1, len(maps))
        first = int(rng.integers(len(maps) - span + 1))
        runs = evenly_spaced_runs(range(first, first + span), 1, length, self.gap)
        return np.asarray(self._inputs(maps, runs, backbone, reference)[0])

    def reference(self, maps: Rows) -> np.ndarray:
        """Return up to REFERENCE_VALUES valid values that have the range of the whole video."""
        some_maps = take(maps, evenly_spaced(range(len(maps)), _REFERENCE_MAPS))
        values = np.sort(some_maps.astype(np.float32), axis=None)
        values = values[np.searchsorted(values, 0, "right") :]
        return to_half(values[evenly_spaced(range(len(values)), REFERENCE_VALUES)])

    def _inputs(
        self,
        maps: Rows,
        runs: list[list[int]],
        backbone: Backbone,
        reference: np.ndarray | None = None,
    ) -> np.ndarray:
        images = self.images(take(maps, [row for run in runs for row in run]), reference)
        return backbone.arrange(images.reshape(len(runs), len(runs[0]), -1, *images.shape[-2:]))
