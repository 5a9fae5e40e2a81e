"""Fisher vectors (Perronnin et al., 2010).

The steps are PCA to half the width, a diagonal Gaussian mixture, a signed square root and L2
normalisation.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Self

import numpy as np

from configs.errors import Depth2ActionError
from configs.settings import Settings
from models.encoders.encoder import LearnedEncoder, l2_normalize, signed_root, whitened_pca
from models.halves import to_half, widen
from models.rows import Arrays, Output
from models.work import Mapper

TRACK_DATASETS = ("shape", "hog", "hof", "mbhx", "mbhy", "points", "ends")
_TRACK_WIDTH = 426  # This is the total width of a track's five descriptors.
_EM_STEPS = 12
_MIN_VARIANCE = 0.01  # This floor applies to whitened points.
_PLACE_DIMS = 3  # A track's place is its column, row and time.


class TrackLottery:
    """Draws a track's lot from where it begins and when it ends, and not from its row."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._tables = rng.integers(2**32, size=(3, 4093))

    def lots(self, tracks: Mapping[str, np.ndarray]) -> np.ndarray:
        columns, rows = np.rint(tracks["points"][:, 0]).astype(int).T
        places = columns, rows, tracks["ends"]
        pairs = zip(self._tables, places, strict=True)
        return np.asarray(sum(table.take(at, mode="wrap") for table, at in pairs) % 2**32)


def with_places(tracks: Mapping[str, np.ndarray]) -> Arrays:
    """Return each descriptor with its track's place appended, relative to the other tracks."""
    places = np.column_stack([widen(tracks["points"]).mean(axis=1), tracks["ends"]])
    if len(places):
        places -= places.mean(axis=0)
        var_x, var_y, var_t = places.var(axis=0)
        places /= 1 + np.sqrt([(var_x + var_y) / 2] * 2 + [var_t])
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
        """Return each Gaussian's soft count of the points, their sum and their sum of squares."""
        powers = np.hstack([np.ones((len(points), 1), np.float32), points, points**2])
        constants = np.log(self.variances) + self.centers**2 / self.variances
        offsets = np.log(self.weights)[:, None] - constants.sum(axis=1, keepdims=True) / 2
        logs = powers @ np.hstack([offsets, self.centers / self.variances, -0.5 / self.variances]).T
        logs -= logs.max(axis=1, keepdims=True)
        # The floor avoids denormals, which are slow.
        posteriors = np.exp(np.maximum(logs, -40, out=logs), out=logs)
        sums = posteriors.T @ (powers / posteriors.sum(axis=1, keepdims=True))
        counts, moment1, moment2 = np.split(sums, [1, 1 + points.shape[1]], axis=1)
        return counts, moment1, moment2

    def fisher_vector(self, rows: np.ndarray) -> np.ndarray:
        """Return the gradients for the means and then the deviations, or zeros for no rows."""
        counts, moment1, moment2 = self.moments((widen(rows) - self.mean) @ self.projection)
        shifts = moment1 - counts * self.centers
        spreads = (moment2 - self.centers * (moment1 + shifts)) / self.variances - counts
        gradients = np.stack([shifts / np.sqrt(self.variances), spreads / 2**0.5])
        return l2_normalize(signed_root(gradients / np.sqrt(self.weights)[:, None]).ravel())


def fit_mixture_model(rows: np.ndarray, gaussians: int, place_weight: float = 0) -> Mixture:
    """Fit a Gaussian mixture by EM. It starts from the first rows, so their order must be random.

    With few rows there are fewer Gaussians, so that each has twenty rows. Each row ends with its
    place, which bypasses the PCA and is scaled by `place_weight`.
    """
    from scipy.linalg import block_diag
    from threadpoolctl import threadpool_limits

    rows = widen(rows)
    with threadpool_limits(1):  # One thread gives the same result on any number of cores.
        mean, projection = whitened_pca(rows[:, :-_PLACE_DIMS], (rows.shape[1] - _PLACE_DIMS) // 2)
        bypass = (
            np.eye(_PLACE_DIMS, _PLACE_DIMS if place_weight else 0, dtype=np.float32) * place_weight
        )
        return _fit(rows, np.pad(mean, (0, _PLACE_DIMS)), block_diag(projection, bypass), gaussians)


def _fit(rows: np.ndarray, mean: np.ndarray, projection: np.ndarray, gaussians: int) -> Mixture:
    points = (rows - mean) @ projection
    count = min(gaussians, max(len(points) // 20, 1))
    centers = points[:count]
    weights = np.full(count, 1 / count, np.float32)
    mixture = Mixture(mean, projection, weights, centers, np.ones_like(centers))
    for _ in range(_EM_STEPS):
        blocks = [mixture.moments(points[i : i + 2048]) for i in range(0, len(points), 2048)]
        counts, moment1, moment2 = (np.sum(parts, axis=0) for parts in zip(*blocks, strict=True))
        counts += 1e-3
        centers = moment1 / counts
        variances = np.maximum(moment2 / counts - centers**2, _MIN_VARIANCE)
        mixture = Mixture(mean, projection, counts[:, 0] / counts.sum(), centers, variances)
    return mixture


@dataclass(frozen=True)
class FisherVector(LearnedEncoder):
    """A Fisher vector encoder with a Gaussian mixture for each kind of local descriptor."""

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
        """Return the Fisher vector of a video's tracks.

        A video with no tracks gets a direction of its own, because zeros would fix the SVM's bias.
        """
        rows = with_places(features)
        parts = [self.mixtures[k].fisher_vector(rows[k]) for k in sorted(self.mixtures)]
        joined = np.concatenate(parts)
        offset = 0 if joined.any() else 1
        return {"fisher": to_half(l2_normalize(joined + offset))}

    @classmethod
    def width(cls, settings: Settings) -> int:
        return _TRACK_WIDTH * settings.trajectories.gaussians

    @classmethod
    def fit_options(cls, settings: Settings) -> dict[str, object]:
        return settings.trajectories.model_dump(include={"gaussians", "place_weight"})

    @classmethod
    def draw(cls, features: Output, count: int, rng: np.random.Generator) -> Arrays:
        tracks = {name: features[name][:] for name in TRACK_DATASETS}
        lots = TrackLottery(rng).lots(tracks)
        chosen = np.argsort(lots, kind="stable")[:count]
        return {kind: rows[chosen] for kind, rows in (with_places(tracks) | {"lot": lots}).items()}

    @classmethod
    def fit(cls, drawn: Sequence[Arrays], settings: Settings, mapper: Mapper = map) -> Self:
        tracks = {kind: np.concatenate([video[kind] for video in drawn]) for kind in drawn[0]}
        order = np.argsort(tracks.pop("lot"), kind="stable")
        if len(order) < 2:
            raise Depth2ActionError("nothing moves in the training videos. Leave that stream out.")
        fit_one = partial(
            fit_mixture_model,
            gaussians=settings.trajectories.gaussians,
            place_weight=settings.trajectories.place_weight,
        )
        mixtures = mapper(fit_one, [rows[order] for rows in tracks.values()])
        return cls(dict(zip(tracks, mixtures, strict=True)))
