"""Turn scores into probabilities, and mix probabilities, both fitted on out-of-fold scores."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np

_DEFAULT_INVERSE_TEMPERATURE = 2.0


def softmax(scores: np.ndarray) -> np.ndarray:
    powers = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))


def _loss(scores: np.ndarray, labels: np.ndarray) -> float:
    """Return the cross-entropy of the scores' softmax.

    As in Platt scaling, the targets fall just short of certain, so that a few videos that are all
    right do not give infinite confidence.
    """
    from scipy.special import log_softmax

    count, classes = scores.shape
    targets = np.full(scores.shape, 1 / (count + 2) / (classes - 1))
    targets[np.arange(count), labels] = (count + 1) / (count + 2)
    return float(-(targets * log_softmax(scores, axis=1)).sum())


def fit_inverse_temperature(scores: np.ndarray, labels: np.ndarray) -> float:
    """Return the factor on the scores whose softmax best predicts `labels`."""
    from scipy.optimize import minimize_scalar

    if not len(labels):
        return _DEFAULT_INVERSE_TEMPERATURE
    best = minimize_scalar(lambda x: _loss(np.exp(x) * scores, labels), bounds=(-3, 6))
    return float(np.exp(best.x))


def fit_stream_weights(probabilities: Sequence[np.ndarray], labels: np.ndarray) -> np.ndarray:
    """Return the weights under which `fuse_streams` best predicts `labels`.

    A weak prior keeps them near equal when there are few videos to go by.
    """
    from scipy.optimize import minimize

    count, scores = len(probabilities), _log_probabilities(probabilities)
    if count == 1 or not len(labels):
        return np.full(count, 1 / count)

    def loss(shift: np.ndarray) -> float:
        return _loss(mix(scores, np.exp(shift) / count), labels) + float(shift @ shift)

    return np.asarray(np.exp(minimize(loss, np.zeros(count), bounds=[(-6, 3)] * count).x) / count)


def fuse_streams(probabilities: Sequence[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """Return the softmax of the weighted sum of the streams' calibrated scores."""
    return softmax(mix(_log_probabilities(probabilities), weights))


def _log_probabilities(probabilities: Sequence[np.ndarray]) -> list[np.ndarray]:
    return [np.log(np.maximum(each, 1e-30, dtype=np.float64)) for each in probabilities]


def fit_mixture(probabilities: Sequence[np.ndarray], labels: np.ndarray) -> np.ndarray:
    """Return the mixture weights, in tenths, that give `labels` the highest likelihood."""
    count = len(probabilities)
    if not len(labels):
        return np.full(count, 1 / count)
    truth = np.stack([p[np.arange(len(labels)), labels] for p in probabilities], axis=1)
    tenths = combinations_with_replacement(range(count), 10)
    grid = [np.bincount(choice, minlength=count) / 10 for choice in tenths]
    return max(grid, key=lambda weights: np.log(truth @ weights + 1e-12).sum())


def mix(probabilities: Sequence[np.ndarray], weights: np.ndarray) -> np.ndarray:
    return np.tensordot(weights, np.stack(probabilities), axes=1)


def mean_probabilities(
    probabilities: Sequence[np.ndarray],
    classes: Sequence[Sequence[str]],
    all_classes: Sequence[str],
) -> np.ndarray:
    """Average one row of probabilities from each model. Each model has its own `classes`."""
    rows = [
        expand_classes(row, known, all_classes)
        for row, known in zip(probabilities, classes, strict=True)
    ]
    return np.asarray(np.mean(rows, axis=0)[0])


def expand_classes(
    probabilities: np.ndarray, classes: Sequence[str], all_classes: Sequence[str]
) -> np.ndarray:
    """Expand probabilities of `classes` to `all_classes`. An untrained class gets 0."""
    wide = np.zeros((len(probabilities), len(all_classes)))
    wide[:, [all_classes.index(name) for name in classes]] = probabilities
    return wide
