"""The paper's encoder: the mean of fc6, and conv5 by latent concept descriptors, PCA and VLAD."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from configs.settings import Codebook, Settings
from models.encoders.encoder import LearnedEncoder, l2_normalize, whitened_pca
from models.halves import to_half, widen
from models.rows import Arrays, Output, take
from models.work import Mapper

_PYRAMID = (6, 3, 2, 1)
DESCRIPTORS_PER_IMAGE = sum(side * side for side in _PYRAMID)


def latent_concepts(conv5: np.ndarray) -> np.ndarray:
    """Max-pool (images, channels, height, width) over a pyramid: (images * 50, channels).

    A clip's (channels, time, height, width) counts as an image for each time step.
    """
    if conv5.ndim == 5:
        conv5 = np.concatenate(list(conv5.swapaxes(1, 2)))
    bits = _flip_negatives(np.asarray(conv5, np.float16).view(np.int16))
    cells = np.ascontiguousarray(bits.transpose(2, 3, 0, 1))
    levels = [_pool(_pool(cells, side).swapaxes(0, 1), side).swapaxes(0, 1) for side in _PYRAMID]
    pooled = np.concatenate([level.reshape(-1, *conv5.shape[:2]) for level in levels])
    rows = _flip_negatives(pooled.swapaxes(0, 1).reshape(-1, conv5.shape[1]))
    return widen(rows.view(np.float16))


def _flip_negatives(bits: np.ndarray) -> np.ndarray:
    """Make float16's bits sort as its values do, or undo that. NumPy is faster on integers."""
    return np.asarray(bits ^ ((bits >> 15) & 0x7FFF))


def _pool(cells: np.ndarray, bins: int) -> np.ndarray:
    """Return the maximum over each of `bins` equal parts of the first axis, rounded outwards."""
    size = len(cells)
    return np.stack(
        [cells[i * size // bins : -(-(i + 1) * size // bins)].max(axis=0) for i in range(bins)]
    )


@dataclass(frozen=True)
class Vlad(LearnedEncoder):
    takes = ("activations", "aligned")

    mean: np.ndarray  # (channels,)
    projection: np.ndarray  # (channels, dimensions), a whitened PCA.
    centers: np.ndarray  # (centers, dimensions)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(**arrays)

    @property
    def arrays(self) -> Arrays:
        return vars(self)

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.projection.tobytes() + self.centers.tobytes()).hexdigest()[:16]

    def vlad(self, concepts: np.ndarray, neighbors: int) -> np.ndarray:
        """Sum each centre's residuals, from the descriptors that have it among their nearest."""
        points = concepts @ self.projection - self.mean @ self.projection
        distances = points @ (-2 * self.centers.T) + (self.centers**2).sum(axis=1)
        count = min(neighbors, len(self.centers))
        farthest = np.partition(distances, count - 1, axis=1)[:, count - 1, None]
        assigned = (distances <= farthest).astype(np.float32)
        residuals = assigned.T @ points - assigned.sum(axis=0)[:, None] * self.centers
        return l2_normalize(l2_normalize(residuals).ravel())

    def transform(self, features: Mapping[str, np.ndarray], settings: Settings) -> Arrays:
        concepts = latent_concepts(features["conv5"])
        return {
            "fc6": to_half(l2_normalize(widen(features["fc6"]).mean(axis=0))),
            "conv5": to_half(self.vlad(concepts, settings.codebook.neighbors)),
        }

    @classmethod
    def transform_options(cls, settings: Settings) -> dict[str, object]:
        return settings.codebook.model_dump(include={"neighbors"})

    @classmethod
    def fit_options(cls, settings: Settings) -> dict[str, object]:
        return settings.codebook.model_dump(include={"dimensions", "centers"})

    @classmethod
    def draw(cls, features: Output, count: int, rng: np.random.Generator) -> Arrays:
        """Draw up to `count` descriptors, reading no more of the video's images than needed."""
        conv5 = features["conv5"]
        images = rng.permutation(len(conv5))[: math.ceil(count / DESCRIPTORS_PER_IMAGE)]
        concepts = latent_concepts(take(conv5, images.tolist()))
        return {"concepts": to_half(rng.permutation(concepts)[:count])}

    @classmethod
    def fit(cls, drawn: Sequence[Arrays], settings: Settings, mapper: Mapper = map) -> Self:
        concepts = widen(np.concatenate([video["concepts"] for video in drawn]))
        return cls(*fit_codebook(concepts, settings.codebook, settings.seed))


def fit_codebook(concepts: np.ndarray, options: Codebook, seed: int) -> tuple[np.ndarray, ...]:
    """Return the mean and projection of a whitened PCA, and the centres of k-means.

    With few descriptors there are fewer centres, so that each has at least four.
    """
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    # Threads add up in any order, and k-means magnifies the rounding errors.
    with threadpool_limits(1):
        mean, projection = whitened_pca(concepts, options.dimensions)
        points = np.unique((concepts - mean) @ projection, axis=0)
        count = min(options.centers, max(len(points) // 4, 1))
        kmeans = KMeans(count, init="random", n_init=1, max_iter=20, random_state=seed).fit(points)
    return mean, projection, kmeans.cluster_centers_
