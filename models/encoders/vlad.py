"""The paper's encoder: the mean of fc6, and conv5 by latent concept descriptors, PCA and VLAD.

A descriptor is shared among its nearest centres, both in k-means and in VLAD. With a hard
assignment, the last bits of a feature decide where it goes, and so they change the answer.
"""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from configs.settings import Codebook, Settings
from models.encoders.encoder import LearnedEncoder, l2_normalize, whitened_pca
from models.halves import to_half, widen
from models.rows import Arrays, Output, chunks, take
from models.work import Mapper

_PYRAMID = (6, 3, 2, 1)
DESCRIPTORS_PER_IMAGE = sum(side * side for side in _PYRAMID)
_KMEANS_STEPS = 5  # Each further step magnifies rounding errors, and gains no accuracy.
_KMEANS_NEIGHBORS = 10
_TIE_DISTANCE = 0.01  # Squared distances that differ by much less than this count as equal.
_MIN_LENGTH = 0.1  # Only a blank video's VLAD is shorter, and it is all rounding errors.
_BLOCK_ROWS = 4096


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


def _distances(points: np.ndarray, centers: np.ndarray) -> np.ndarray:
    """Return the squared distances, less each point's own squared length."""
    return np.asarray(points @ (-2 * centers.T) + (centers**2).sum(axis=1))


def soft_assign(points: np.ndarray, centers: np.ndarray, count: int) -> np.ndarray:
    """Share each point among its `count` nearest centres, as (points, centres).

    A centre's share is in proportion to how much nearer it is than the first one left out.
    """
    if len(centers) == 1:
        return np.ones((len(points), 1), np.float32)
    distances, count = _distances(points, centers), min(count, len(centers) - 1)
    shares = (np.partition(distances, count, axis=1)[:, count, None] - distances).clip(min=0)
    return np.asarray(shares / (shares.sum(axis=1, keepdims=True) + _TIE_DISTANCE))


@dataclass(frozen=True)
class Vlad(LearnedEncoder):
    takes = ("activations", "aligned")

    mean: np.ndarray  # (channels,)
    projection: np.ndarray  # (channels, dimensions), a whitened PCA.
    centers: np.ndarray  # (centers, dimensions)
    is_soft: bool = True  # Models from before 0.4 were trained with a hard assignment.

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        is_soft = bool(arrays.get("is_soft", False))
        return cls(arrays["mean"], arrays["projection"], arrays["centers"], is_soft)

    @property
    def arrays(self) -> Arrays:
        return {name: np.asarray(value) for name, value in vars(self).items()}

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.projection.tobytes() + self.centers.tobytes()).hexdigest()[:16]

    def vlad(self, concepts: np.ndarray, neighbors: int) -> np.ndarray:
        """Sum each centre's residuals, normalise each sum, and then the whole."""
        points = concepts @ self.projection - self.mean @ self.projection
        if not self.is_soft:
            distances, count = _distances(points, self.centers), min(neighbors, len(self.centers))
            is_near = distances <= np.partition(distances, count - 1, axis=1)[:, count - 1, None]
            sums = self._sum_residuals(points, is_near.astype(np.float32))
            return l2_normalize(l2_normalize(sums).ravel())
        # Shares that taper over twice as many centres have the same total as full ones.
        shares = neighbors * soft_assign(points, self.centers, 2 * neighbors)
        sums = self._sum_residuals(points, shares)
        # A sum that is shorter than one descriptor is mostly rounding, so it stays short.
        lengths = np.linalg.norm(sums, axis=1, keepdims=True) + math.sqrt(points.shape[1])
        whole = (sums / lengths).ravel()
        return np.asarray(whole / max(float(np.linalg.norm(whole)), _MIN_LENGTH))

    def _sum_residuals(self, points: np.ndarray, shares: np.ndarray) -> np.ndarray:
        return np.asarray(shares.T @ points - shares.sum(axis=0)[:, None] * self.centers)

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


def fit_codebook(
    concepts: np.ndarray, options: Codebook, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the mean and projection of a whitened PCA, and the centres of soft k-means.

    With few descriptors there are fewer centres, so that each has at least four.
    """
    mean, projection = whitened_pca(concepts, options.dimensions)
    points = (concepts - mean) @ projection
    count = min(options.centers, max(len(points) // 4, 1))
    centers = points[np.random.default_rng(seed).permutation(len(points))[:count]]
    neighbors = min(_KMEANS_NEIGHBORS, 2 + count // 8)  # Centres that share all points would merge.
    for _ in range(_KMEANS_STEPS):
        # A centre counts as one of its own points, so it stays put if it gets no others.
        sums, totals = centers.copy(), np.ones((count, 1), np.float32)
        for block in chunks(points, _BLOCK_ROWS):
            shares = soft_assign(block, centers, neighbors)
            sums += shares.T @ block
            totals += shares.sum(axis=0)[:, None]
        centers = sums / totals
    return mean, projection, centers
