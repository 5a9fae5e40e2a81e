"""Fisher vectors (Perronnin et al., 2010): PCA to half, diagonal Gaussians, signed root, L2."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from models.encoding import signed_root, unit, whitened_pca
from models.halves import to_half, widen

_EM_STEPS = 12
_LEAST_VARIANCE = 0.01  # of whitened points


@dataclass(frozen=True)
class Mixture:
    mean: np.ndarray  # (width,)
    projection: np.ndarray  # (width, dimensions)
    weights: np.ndarray  # (Gaussians,)
    centers: np.ndarray  # (Gaussians, dimensions)
    variances: np.ndarray  # (Gaussians, dimensions)

    def moments(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each Gaussian's share of the points, of their sum, and of the sum of their squares."""
        powers = np.hstack([np.ones((len(points), 1), np.float32), points, points**2])
        constants = np.log(self.variances) + self.centers**2 / self.variances
        offsets = np.log(self.weights)[:, None] - constants.sum(axis=1, keepdims=True) / 2
        logs = powers @ np.hstack([offsets, self.centers / self.variances, -0.5 / self.variances]).T
        logs -= logs.max(axis=1, keepdims=True)
        shares = np.exp(np.maximum(logs, -40, out=logs), out=logs)  # denormals are slow
        sums = shares.T @ (powers / shares.sum(axis=1, keepdims=True))
        counts, firsts, seconds = np.split(sums, [1, 1 + points.shape[1]], axis=1)
        return counts, firsts, seconds

    def fisher_vector(self, rows: np.ndarray) -> np.ndarray:
        """The gradient in the centres, then in the deviations. No rows give zeros."""
        counts, firsts, seconds = self.moments((widen(rows) - self.mean) @ self.projection)
        shifts = firsts - counts * self.centers
        spreads = (seconds - self.centers * (firsts + shifts)) / self.variances - counts
        gradients = np.stack([shifts / np.sqrt(self.variances), spreads / 2**0.5])
        return unit(signed_root(gradients / np.sqrt(self.weights)[:, None]).ravel())


def fit_mixture_model(rows: np.ndarray, gaussians: int, seed: int) -> Mixture:
    """By EM, from random rows. With few rows there are fewer Gaussians, twenty rows to each."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):  # as for k-means: the same on any number of cores
        return _fit(widen(rows), gaussians, seed)


def _fit(rows: np.ndarray, gaussians: int, seed: int) -> Mixture:
    mean, projection = whitened_pca(rows, rows.shape[1] // 2)
    points = (rows - mean) @ projection
    count = min(gaussians, max(len(points) // 20, 1))
    centers = points[np.random.default_rng(seed).permutation(len(points))[:count]]
    weights = np.full(count, 1 / count, np.float32)
    mixture = Mixture(mean, projection, weights, centers, np.ones_like(centers))
    for _ in range(_EM_STEPS):
        blocks = [mixture.moments(points[i : i + 2048]) for i in range(0, len(points), 2048)]
        counts, firsts, seconds = (np.sum(parts, axis=0) for parts in zip(*blocks, strict=True))
        counts += 1e-3
        centers = firsts / counts
        variances = np.maximum(seconds / counts - centers**2, _LEAST_VARIANCE)
        mixture = Mixture(mean, projection, counts[:, 0] / counts.sum(), centers, variances)
    return mixture


@dataclass(frozen=True)
class FisherCodebook:
    """A mixture for each kind of local descriptor."""

    mixtures: Mapping[str, Mixture]

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        kinds = sorted({name.partition("/")[0] for name in arrays})
        return cls({k: Mixture(*(arrays[f"{k}/{f.name}"] for f in fields(Mixture))) for k in kinds})

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        mixtures = self.mixtures.items()
        return {f"{k}/{name}": array for k, each in mixtures for name, array in vars(each).items()}

    @property
    def fingerprint(self) -> str:
        centers = b"".join(self.mixtures[kind].centers.tobytes() for kind in sorted(self.mixtures))
        return hashlib.sha256(centers).hexdigest()[:16]

    def describe(self, features: Mapping[str, np.ndarray], neighbors: int) -> dict[str, np.ndarray]:
        """A video with no tracks gets a direction of its own. Zeros would fix the SVM's bias."""
        parts = [self.mixtures[k].fisher_vector(features[k]) for k in sorted(self.mixtures)]
        joined = np.concatenate(parts)
        return {"fisher": to_half(unit(joined + (not joined.any())))}
