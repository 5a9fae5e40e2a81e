"""Accuracy metrics for action recognition and depth estimation."""

import math
from collections.abc import Sequence

import numpy as np

_RESAMPLES = 2000


def confusion_matrix(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Return the counts, with a row for each true class."""
    counts = np.bincount(truth * classes + predicted, minlength=classes**2)
    return counts.reshape(classes, classes)


def mean_class_accuracy(confusion: np.ndarray) -> float:
    """Return the mean accuracy over the classes that have a test video."""
    totals = confusion.sum(axis=1)
    return float(np.mean(confusion.diagonal()[totals > 0] / totals[totals > 0]))


def accuracy_interval(
    correct: Sequence[np.ndarray], groups: Sequence[np.ndarray]
) -> tuple[float, float]:
    """Return the 95% interval of the accuracy, averaged over videos and then over splits.

    This is Wilson's interval for as many independent videos as would vary as much as resampled
    groups do (Korn and Graubard, 1998). The resamples' own percentiles would be too narrow with few
    groups. If there is only one group, the interval is for that group, and resamples its videos.
    """
    from scipy.special import stdtrit

    if not any(each.any() for each in groups):
        groups = [np.arange(len(each)) for each in groups]
    count = 1 + max(each.max() for each in groups)
    accuracy = float(np.mean([each.mean() for each in correct]))
    videos = np.max([np.bincount(each, minlength=count) for each in groups], axis=0).sum()
    variance = _resampled_means(correct, groups).var() * count / max(count - 1, 1)
    # Groups that happen to agree count for no more than their videos.
    equivalent = min(accuracy * (1 - accuracy) / variance, videos) if variance else videos
    student = (stdtrit(max(videos - 1, 1), 0.975) / stdtrit(max(count - 1, 1), 0.975)) ** 2
    return wilson_interval(accuracy, max(student * equivalent, count))


def wilson_interval(accuracy: float, videos: float) -> tuple[float, float]:
    """Return the 95% interval of an accuracy that was measured on this many independent videos."""
    spread = 1.959964**2 / videos
    middle = (accuracy + spread / 2) / (1 + spread)
    half = math.sqrt(spread * (accuracy * (1 - accuracy) + spread / 4)) / (1 + spread)
    return float(max(middle - half, 0)), float(min(middle + half, 1))


def paired_interval(
    gains: Sequence[np.ndarray], groups: Sequence[np.ndarray]
) -> tuple[float, float]:
    """Return the 95% bootstrap interval of the gain, averaged over videos and then over splits."""
    low, high = np.percentile(_resampled_means(gains, groups), [2.5, 97.5])
    return float(low), float(high)


def _resampled_means(values: Sequence[np.ndarray], groups: Sequence[np.ndarray]) -> np.ndarray:
    """Return the mean over videos and then over splits, for each bootstrap sample.

    It resamples whole groups, numbered from 0. A group that two splits test is drawn for both.
    """
    count = 1 + max(each.max() for each in groups)
    sums = np.array([np.bincount(g, each, count) for g, each in zip(groups, values, strict=True)])
    sizes = np.array([np.bincount(each, minlength=count) for each in groups])
    rng, means = np.random.default_rng(0), []
    for _ in range(_RESAMPLES):
        draws = np.bincount(rng.integers(count, size=count), minlength=count)
        drawn = sizes @ draws
        means.append(np.mean((sums @ draws)[drawn > 0] / drawn[drawn > 0]))
    return np.array(means)


def depth_errors(predicted: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Return one image's errors over its known pixels, with no rescaling to the truth."""
    predicted, truth = predicted[truth > 0], truth[truth > 0]
    return {
        "abs_rel": float(np.mean(np.abs(predicted - truth) / truth)),
        "rmse_metres": float(np.sqrt(np.mean((predicted - truth) ** 2))),
        "delta_1.25": float(np.mean(np.maximum(predicted / truth, truth / predicted) < 1.25)),
    }
