"""The encoder interface. An encoder turns a video's features into fixed-length descriptors."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal, Self

import numpy as np

from configs.settings import Settings
from models.rows import Arrays, Output
from models.work import Mapper

# A backbone gives `fc6` and `conv5`, with a row for each image. They are "aligned" if every video
# has the same views in the same order, and else "activations". Trajectories give "tracks".
type FeatureKind = Literal["activations", "aligned", "tracks"]


class Encoder(ABC):
    """A subclass says which features it `takes`, and defines `transform`.

    An encoder that has to be fitted derives from `LearnedEncoder` instead.
    """

    takes: ClassVar[tuple[FeatureKind, ...]]

    @abstractmethod
    def transform(self, features: Mapping[str, np.ndarray], settings: Settings) -> Arrays:
        """Return one video's descriptors, as float16 vectors of unit length.

        Return either one descriptor under any name, or two that are named `fc6` and `conv5`.
        """

    @classmethod
    def transform_options(cls, settings: Settings) -> dict[str, object]:
        """Return the settings that `transform` reads. They go into the keys."""
        return {}

    @classmethod
    def width(cls, settings: Settings) -> int:
        """Return roughly how many numbers describe a video, to estimate the disk that they need."""
        return 4096 + settings.codebook.centers * settings.codebook.dimensions

    @property
    def arrays(self) -> Arrays:
        """The learned parameters, as they are stored."""
        return {}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls()

    @property
    def fingerprint(self) -> str:
        """A hash of the learned parameters, which can differ between machines under one key."""
        return "none"


class LearnedEncoder(Encoder):
    """An encoder that FitCodebook fits. It also overrides the three members that store it."""

    @classmethod
    @abstractmethod
    def fit_options(cls, settings: Settings) -> dict[str, object]:
        """Return the settings that decide the fit, apart from the sample's size and seed."""

    @classmethod
    @abstractmethod
    def draw(cls, features: Output, count: int, rng: np.random.Generator) -> Arrays:
        """Draw up to `count` local descriptors from one training video's features."""

    @classmethod
    @abstractmethod
    def fit(cls, drawn: Sequence[Arrays], settings: Settings, mapper: Mapper = map) -> Self:
        """Fit to what was drawn from each video. `mapper` may spread work over the cores."""


def l2_normalize(vectors: np.ndarray) -> np.ndarray:
    """Scale the last axis to length 1. Zero stays zero."""
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-12))


def signed_root(values: np.ndarray) -> np.ndarray:
    return np.asarray(np.copysign(np.sqrt(np.abs(values)), values))


def whitened_pca(points: np.ndarray, dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean, and the projection onto the leading components at unit variance."""
    mean = points.mean(axis=0, dtype=np.float64).astype(np.float32)
    centered = points - mean
    variances, axes = np.linalg.eigh((centered.T @ centered).astype(np.float64) / len(points))
    variances, axes = variances[::-1][:dimensions], axes[:, ::-1][:, :dimensions]
    floor = 1e-6 * variances[0] + 1e-12  # Whitening must not blow up directions with no variance.
    return mean, (axes / np.sqrt(variances.clip(min=floor))).astype(np.float32)
