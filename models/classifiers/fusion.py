"""Turn scores into probabilities, and mix probabilities, both fitted on out-of-fold scores.

Every fit weights the classes equally, however many videos each has.
"""

from collections.abc import Sequence

import numpy as np

_DEFAULT_INVERSE_TEMPERATURE = 2.0
# The prior on the factors of a class's share and of the log of its size, in the SVM's margins.
_PRIOR_FACTORS, _PRIOR_DEVIATION = np.array([1.0, 0.0]), 0.3


def softmax(scores: np.ndarray) -> np.ndarray:
    powers = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))


def balanced_weights(labels: np.ndarray) -> np.ndarray:
    """Return a weight for each video. They average 1, and every class has the same total."""
    inverse_counts = 1 / np.bincount(labels)[labels]
    return np.asarray(inverse_counts / inverse_counts.mean())


def _loss(scores: np.ndarray, labels: np.ndarray) -> float:
    """Return the cross-entropy of the scores' softmax.

    As in Platt scaling, the targets fall just short of certain, so that a few videos that are all
    right do not give infinite confidence.
    """
    from scipy.special import log_softmax

    count, classes = scores.shape
    targets = np.full(scores.shape, 1 / (count + 2) / (classes - 1))
    targets[np.arange(count), labels] = (count + 1) / (count + 2)
    return float(-balanced_weights(labels) @ (targets * log_softmax(scores, axis=1)).sum(axis=1))


def fit_inverse_temperature(scores: np.ndarray, labels: np.ndarray) -> float:
    """Return the factor on the scores whose softmax best predicts `labels`."""
    from scipy.optimize import minimize_scalar

    best = minimize_scalar(lambda x: _loss(np.exp(x) * scores, labels), bounds=(-3, 6))
    return float(np.exp(best.x))


def calibrate(
    scores: np.ndarray, labels: np.ndarray, fold_sizes: np.ndarray, class_sizes: np.ndarray
) -> tuple[np.ndarray, float, np.ndarray]:
    """Return each class's offset, the inverse temperature, and the probabilities of `scores`.

    An SVM favours its large classes. Weights in its own loss do not mend that, since it separates
    the training videos anyway. So a class's score is lowered by a fitted multiple of its share of
    the training videos, and by another of the log of their number.

    For each row of `scores`, `fold_sizes` has the classes' sizes in its fold's training videos.
    """
    from scipy.optimize import minimize

    if not len(labels):
        return _offsets(class_sizes, _PRIOR_FACTORS), _DEFAULT_INVERSE_TEMPERATURE, scores

    def corrected(factors: np.ndarray) -> np.ndarray:
        shifted, is_trained = scores + _offsets(fold_sizes, factors), fold_sizes > 0
        return np.asarray(np.where(is_trained, shifted, shifted[is_trained].min()))

    def loss(parameters: np.ndarray) -> float:
        log_temperature, factors = parameters[0], parameters[1:]
        penalty = float((((factors - _PRIOR_FACTORS) / _PRIOR_DEVIATION) ** 2).sum()) / 2
        return _loss(corrected(factors) / np.exp(log_temperature), labels) + penalty

    bounds = [(0.0, 3.0)] * 2
    if len(np.unique(labels)) == 1:  # The videos of one class would only argue for that class.
        bounds = [(factor, factor) for factor in _PRIOR_FACTORS]
    best = minimize(loss, [-1, *_PRIOR_FACTORS], bounds=[(-6, 3), *bounds], tol=1e-12).x
    inverse_temperature, factors = float(np.exp(-best[0])), best[1:]
    probabilities = softmax(inverse_temperature * corrected(factors))
    return _offsets(class_sizes, factors), inverse_temperature, probabilities


def _offsets(sizes: np.ndarray, factors: np.ndarray) -> np.ndarray:
    shares = sizes / sizes.sum(axis=-1, keepdims=True)
    return np.asarray(-factors[0] * shares - factors[1] * np.log(shares.clip(min=1e-9)))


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
    """Return the weights for mixing two sets of probabilities that best predict `labels`."""
    from scipy.optimize import minimize_scalar

    if not len(labels):
        return np.full(2, 0.5)
    first, second = (each[np.arange(len(labels)), labels] for each in probabilities)
    weights = balanced_weights(labels)

    def loss(share: float) -> float:
        likelihoods = share * first + (1 - share) * second
        return float(-weights @ np.log(likelihoods + 1e-12)) + (share - 0.5) ** 2

    share = minimize_scalar(loss, bounds=(0, 1)).x
    return np.array([share, 1 - share])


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
