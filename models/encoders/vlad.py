"""From a video's activations to its descriptor: mean fc6, and conv5 by LCD, SPP, PCA and VLAD."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from configs import settings
from models.halves import to_half, widen

_PYRAMID = (6, 3, 2, 1)
DESCRIPTORS_PER_IMAGE = sum(side * side for side in _PYRAMID)


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale the last axis to length 1. Zero stays zero."""
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-12))


def signed_root(values: np.ndarray) -> np.ndarray:
    return np.asarray(np.copysign(np.sqrt(np.abs(values)), values))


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
    """Make float16's bits sort as its values do, or undo that. NumPy is quicker on integers."""
    return np.asarray(bits ^ ((bits >> 15) & 0x7FFF))


def _pool(cells: np.ndarray, bins: int) -> np.ndarray:
    """The maximum over each of `bins` equal stretches of the first axis, rounded outwards."""
    size = len(cells)
    return np.stack(
        [cells[i * size // bins : -(-(i + 1) * size // bins)].max(axis=0) for i in range(bins)]
    )


@dataclass(frozen=True)
class Codebook:
    mean: np.ndarray  # (channels,)
    projection: np.ndarray  # (channels, dimensions): PCA, whitened
    centers: np.ndarray  # (centers, dimensions)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(**arrays)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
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
        return unit(unit(residuals).ravel())

    def describe(self, features: Mapping[str, np.ndarray], neighbors: int) -> dict[str, np.ndarray]:
        """A video's two descriptors, from a row of activations for each of its images."""
        return {
            "fc6": to_half(unit(widen(features["fc6"]).mean(axis=0))),
            "conv5": to_half(self.vlad(latent_concepts(features["conv5"]), neighbors)),
        }


@dataclass(frozen=True)
class Layout:
    """Stands in for a codebook where images are aligned, so that place matters."""

    fingerprint = "none"

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls()

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return {}

    def describe(self, features: Mapping[str, np.ndarray], neighbors: int) -> dict[str, np.ndarray]:
        """The roots of each image's activations at unit length, end to end."""
        return {
            name: to_half(unit(unit(signed_root(widen(rows)).reshape(len(rows), -1)).ravel()))
            for name, rows in features.items()
        }


def fit_codebook(concepts: np.ndarray, options: settings.Codebook, seed: int) -> Codebook:
    """Whitened PCA, then k-means. With few descriptors there are fewer centres, four to each."""
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):  # threads add up in any order, and k-means magnifies the rounding
        mean, projection = whitened_pca(concepts, options.dimensions)
        points = np.unique((concepts - mean) @ projection, axis=0)
        count = min(options.centers, max(len(points) // 4, 1))
        kmeans = KMeans(count, init="random", n_init=1, max_iter=20, random_state=seed).fit(points)
    return Codebook(mean, projection, kmeans.cluster_centers_)


def whitened_pca(concepts: np.ndarray, dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    mean = concepts.mean(axis=0, dtype=np.float64).astype(np.float32)
    centered = concepts - mean
    variances, axes = np.linalg.eigh((centered.T @ centered).astype(np.float64) / len(concepts))
    variances, axes = variances[::-1][:dimensions], axes[:, ::-1][:, :dimensions]
    floor = 1e-6 * variances[0] + 1e-12  # whitening must not blow up directions with no variance
    return mean, (axes / np.sqrt(variances.clip(min=floor))).astype(np.float32)
