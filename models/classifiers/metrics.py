"""Accuracy metrics for action recognition and depth estimation."""

import math
from collections.abc import Sequence

import numpy as np


def confusion_matrix(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Return the counts, with a row for each true class."""
    counts = np.bincount(truth * classes + predicted, minlength=classes**2)
    return counts.reshape(classes, classes)


def mean_class_accuracy(confusion: np.ndarray) -> float:
    """Return the mean accuracy over the classes that have a test video."""
    totals = confusion.sum(axis=1)
    return float(np.mean(confusion.diagonal()[totals > 0] / totals[totals > 0]))


def wilson_interval(accuracy: float, videos: int) -> tuple[float, float]:
    """Return the 95% interval of an accuracy that was measured on this many independent videos."""
    spread = 1.959964**2 / videos
    middle = (accuracy + spread / 2) / (1 + spread)
    half = math.sqrt(spread * (accuracy * (1 - accuracy) + spread / 4)) / (1 + spread)
    return max(middle - half, 0.0), min(middle + half, 1.0)


def paired_interval(
    gains: Sequence[np.ndarray], groups: Sequence[np.ndarray]
) -> tuple[float, float]:
    """Return the 95% bootstrap interval of the gain, averaged over videos and then over splits.

    It resamples whole groups, numbered from 0. A group that two splits test is drawn for both.
    """
    count = 1 + max(each.max() for each in groups)
    sums = np.array([np.bincount(g, gain, count) for g, gain in zip(groups, gains, strict=True)])
    sizes = np.array([np.bincount(each, minlength=count) for each in groups])
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), 2000).T
    drawn = sizes @ draws
    means = (sums @ draws / drawn.clip(min=1)).sum(axis=0) / (drawn > 0).sum(axis=0).clip(min=1)
    low, high = np.percentile(means, [2.5, 97.5])
    return float(low), float(high)


def depth_errors(predicted: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Return one image's errors over its known pixels, with no rescaling to the truth."""
    predicted, truth = predicted[truth > 0], truth[truth > 0]
    return {
        "abs_rel": float(np.mean(np.abs(predicted - truth) / truth)),
        "rmse_metres": float(np.sqrt(np.mean((predicted - truth) ** 2))),
        "delta_1.25": float(np.mean(np.maximum(predicted / truth, truth / predicted) < 1.25)),
    }
