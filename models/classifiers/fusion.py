"""Turn scores into probabilities, and mix probabilities, both fitted on out-of-fold scores."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np

_UNCALIBRATED = 2.0


def softmax(scores: np.ndarray) -> np.ndarray:
    powers = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))


def _loss(scores: np.ndarray, labels: np.ndarray) -> float:
    """Cross-entropy of the scores' softmax.

    As in Platt scaling, the targets fall just short of certain, so that a few videos that are all
    right do not give infinite confidence.
    """
    from scipy.special import log_softmax

    count, classes = scores.shape
    targets = np.full(scores.shape, 1 / (count + 2) / (classes - 1))
    targets[np.arange(count), labels] = (count + 1) / (count + 2)
    return float(-(targets * log_softmax(scores, axis=1)).sum())


def fit_inverse_temperature(scores: np.ndarray, labels: np.ndarray) -> float:
    """The factor on the scores whose softmax best predicts `labels`."""
    from scipy.optimize import minimize_scalar

    if not len(labels):
        return _UNCALIBRATED
    best = minimize_scalar(lambda x: _loss(np.exp(x) * scores, labels), bounds=(-3, 6))
    return float(np.exp(best.x))


def fit_stream_weights(probabilities: Sequence[np.ndarray], labels: np.ndarray) -> np.ndarray:
    """The weights under which `fuse_streams` best predicts `labels`.

    A weak prior keeps them near equal when there are few videos to go by.
    """
    from scipy.optimize import minimize

    count, scores = len(probabilities), _scores(probabilities)
    if count == 1 or not len(labels):
        return np.full(count, 1 / count)

    def loss(shift: np.ndarray) -> float:
        return _loss(mix(scores, np.exp(shift) / count), labels) + float(shift @ shift)

    return np.asarray(np.exp(minimize(loss, np.zeros(count), bounds=[(-6, 3)] * count).x) / count)


def fuse_streams(probabilities: Sequence[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """The softmax of the weighted sum of the streams' calibrated scores."""
    return softmax(mix(_scores(probabilities), weights))


def _scores(probabilities: Sequence[np.ndarray]) -> list[np.ndarray]:
    return [np.log(np.maximum(each, 1e-30, dtype=np.float64)) for each in probabilities]


def fit_mixture(probabilities: Sequence[np.ndarray], labels: np.ndarray) -> np.ndarray:
    """The weights, in tenths, under which the mean gives `labels` the highest likelihood."""
    count = len(probabilities)
    if not len(labels):
        return np.full(count, 1 / count)
    truth = np.stack([p[np.arange(len(labels)), labels] for p in probabilities], axis=1)
    tenths = combinations_with_replacement(range(count), 10)
    grid = [np.bincount(choice, minlength=count) / 10 for choice in tenths]
    return max(grid, key=lambda weights: np.log(truth @ weights + 1e-12).sum())


def mix(probabilities: Sequence[np.ndarray], weights: np.ndarray) -> np.ndarray:
    return np.tensordot(weights, np.stack(probabilities), axes=1)


def consensus(
    probabilities: Sequence[np.ndarray], classes: Sequence[Sequence[str]], over: Sequence[str]
) -> np.ndarray:
    """The mean of several models' single rows, each over its own `classes`."""
    rows = [spread(row, known, over) for row, known in zip(probabilities, classes, strict=True)]
    return np.asarray(np.mean(rows, axis=0)[0])


def spread(probabilities: np.ndarray, classes: Sequence[str], over: Sequence[str]) -> np.ndarray:
    """Widen probabilities of `classes` to the classes `over`. One never trained on gets 0."""
    wide = np.zeros((len(probabilities), len(over)))
    wide[:, [over.index(name) for name in classes]] = probabilities
    return wide
