"""Fisher vectors (Perronnin et al., 2010): PCA to half, diagonal Gaussians, signed root, L2."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Self

import numpy as np

from configs.errors import Depth2ActionError
from configs.settings import Settings
from models.encoders.encoder import LearnedEncoder, signed_root, unit, whitened_pca
from models.halves import to_half, widen
from models.rows import Arrays, Output
from models.work import Mapper

TRACK_DATASETS = ("shape", "hog", "hof", "mbhx", "mbhy", "points", "ends")
_TRACK_WIDTH = 426  # The five descriptors of a track, together.
_EM_STEPS = 12
_LEAST_VARIANCE = 0.01  # of whitened points
_PLACE = 3  # a track's column, row and time


def with_places(tracks: Mapping[str, np.ndarray]) -> Arrays:
    """Each descriptor, followed by where and when its track lies among the video's others."""
    places = np.column_stack([widen(tracks["points"]).mean(axis=1), tracks["ends"]])
    if len(places):
        places -= places.mean(axis=0)
        across, down, in_time = places.var(axis=0)
        places /= 1 + np.sqrt([(across + down) / 2] * 2 + [in_time])
    kinds = (name for name in tracks if name not in ("points", "ends"))
    return {kind: np.hstack([widen(tracks[kind]), places], dtype=np.float32) for kind in kinds}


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


def fit_mixture_model(
    rows: np.ndarray, gaussians: int, seed: int, place_weight: float = 0
) -> Mixture:
    """By EM, from random rows. With few rows there are fewer Gaussians, twenty rows to each.

    The rows end with their places, which pass the PCA by, with `place_weight`.
    """
    from scipy.linalg import block_diag
    from threadpoolctl import threadpool_limits

    rows = widen(rows)
    with threadpool_limits(1):  # as for k-means: the same on any number of cores
        mean, projection = whitened_pca(rows[:, :-_PLACE], (rows.shape[1] - _PLACE) // 2)
        passing = np.eye(_PLACE, _PLACE if place_weight else 0, dtype=np.float32) * place_weight
        return _fit(
            rows, np.pad(mean, (0, _PLACE)), block_diag(projection, passing), gaussians, seed
        )


def _fit(
    rows: np.ndarray, mean: np.ndarray, projection: np.ndarray, gaussians: int, seed: int
) -> Mixture:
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
class FisherVector(LearnedEncoder):
    """It has a Gaussian mixture for each kind of local descriptor."""

    takes = ("tracks",)

    mixtures: Mapping[str, Mixture]

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        kinds = sorted({name.partition("/")[0] for name in arrays})
        return cls({k: Mixture(*(arrays[f"{k}/{f.name}"] for f in fields(Mixture))) for k in kinds})

    @property
    def arrays(self) -> Arrays:
        mixtures = self.mixtures.items()
        return {f"{k}/{name}": array for k, each in mixtures for name, array in vars(each).items()}

    @property
    def fingerprint(self) -> str:
        centers = b"".join(self.mixtures[kind].centers.tobytes() for kind in sorted(self.mixtures))
        return hashlib.sha256(centers).hexdigest()[:16]

    def transform(self, features: Mapping[str, np.ndarray], settings: Settings) -> Arrays:
        """A video with no tracks gets a direction of its own. Zeros would fix the SVM's bias."""
        rows = with_places(features)
        parts = [self.mixtures[k].fisher_vector(rows[k]) for k in sorted(self.mixtures)]
        joined = np.concatenate(parts)
        return {"fisher": to_half(unit(joined + (not joined.any())))}

    @classmethod
    def width(cls, settings: Settings) -> int:
        return _TRACK_WIDTH * settings.trajectories.gaussians

    @classmethod
    def fit_options(cls, settings: Settings) -> dict[str, object]:
        return settings.trajectories.model_dump(include={"gaussians", "place_weight"})

    @classmethod
    def draw(cls, features: Output, count: int, rng: np.random.Generator) -> Arrays:
        tracks = with_places({name: features[name][:] for name in TRACK_DATASETS})
        chosen = rng.permutation(len(tracks["hog"]))[:count]
        return {kind: rows[chosen] for kind, rows in tracks.items()}

    @classmethod
    def fit(cls, drawn: Sequence[Arrays], settings: Settings, mapper: Mapper = map) -> Self:
        tracks = {kind: np.concatenate([video[kind] for video in drawn]) for kind in drawn[0]}
        if len(tracks["hog"]) < 2:
            raise Depth2ActionError("nothing moves in the training videos. Leave that stream out.")
        fit_one = partial(
            fit_mixture_model,
            gaussians=settings.trajectories.gaussians,
            seed=settings.seed,
            place_weight=settings.trajectories.place_weight,
        )
        return cls(dict(zip(tracks, mapper(fit_one, list(tracks.values())), strict=True)))
