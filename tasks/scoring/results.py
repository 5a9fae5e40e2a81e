"""Turn each split's probabilities into `results.json` and `predictions.csv`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from models.classifiers.metrics import (
    confusion_matrix,
    mean_class_accuracy,
    paired_interval,
    wilson_interval,
)
from storage.tables import to_csv
from tasks.running.splits import linked_groups
from tasks.running.video import Video


@dataclass(frozen=True)
class SplitResult:
    """One split's test results. `probabilities` are the main model's, as (videos, classes)."""

    number: int
    train_videos: int
    videos: Sequence[Video]
    truth: np.ndarray
    probabilities: np.ndarray
    metrics: dict[str, Any]  # The method's own tables, which are averaged over the splits.
    details: dict[str, Any]  # Other entries for this split in results.json.
    without_depth: np.ndarray | None = None  # The probabilities when depth is left out of fusion.
    notes: Sequence[str] = ()


def accuracy_of(probabilities: np.ndarray, truth: np.ndarray) -> float:
    return float(is_correct(probabilities, truth).mean())


def accuracy_metrics(probabilities: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    return {
        "accuracy": accuracy_of(probabilities, truth),
        "mean_class_accuracy": mean_class_accuracy(_confusion(probabilities, truth)),
    }


def summarize(splits: Sequence[SplitResult], classes: Sequence[str]) -> dict[str, Any]:
    metrics = [
        accuracy_metrics(split.probabilities, split.truth) | split.metrics for split in splits
    ]
    mean, tested = _mean(metrics), len({video for split in splits for video in split.videos})
    return {
        **mean,
        "interval": wilson_interval(mean["accuracy"], tested),
        "test_videos": tested,
        **_depth_gain(splits),
        "splits": [
            {
                "split": split.number,
                "train_videos": split.train_videos,
                "test_videos": len(split.videos),
                "interval": wilson_interval(own["accuracy"], len(split.videos)),
                **own,
                **split.details,
            }
            for split, own in zip(splits, metrics, strict=True)
        ],
        "classes": list(classes),
        "confusion": np.sum(
            [_confusion(s.probabilities, s.truth) for s in splits], axis=0
        ).tolist(),
    }


def paired_gain(videos: Sequence[Sequence[Video]], gains: Sequence[np.ndarray]) -> dict[str, Any]:
    """Return the mean gain and its interval. `gains` has 1, 0 or -1 for each split's videos."""
    all_videos = [video for split in videos for video in split]
    _, groups = np.unique(linked_groups(all_videos), return_inverse=True)
    by_split = np.split(groups, np.cumsum([len(split) for split in videos])[:-1])
    return {"gain": fmean(map(np.mean, gains)), "interval": paired_interval(gains, by_split)}


def is_correct(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return np.asarray(probabilities.argmax(axis=1) == truth, int)


def _depth_gain(splits: Sequence[SplitResult]) -> dict[str, Any]:
    without = [is_correct(s.without_depth, s.truth) for s in splits if s.without_depth is not None]
    if not without:
        return {}
    gains = [
        is_correct(s.probabilities, s.truth) - right
        for s, right in zip(splits, without, strict=True)
    ]
    gain = paired_gain([split.videos for split in splits], gains)
    return {"depth_adds": gain | {"accuracy_without": fmean(map(np.mean, without))}}


def _confusion(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return confusion_matrix(truth, probabilities.argmax(axis=1), probabilities.shape[1])


def _mean(trees: Sequence[Any]) -> Any:
    if not isinstance(trees[0], dict):
        return fmean(trees)
    return {key: _mean([tree[key] for tree in trees]) for key in trees[0]}


def predictions_csv(splits: Sequence[SplitResult], classes: Sequence[str]) -> str:
    def rows() -> Iterator[tuple[object, ...]]:
        for split in splits:
            for video, probabilities in zip(split.videos, split.probabilities, strict=True):
                predicted = classes[probabilities.argmax()]
                confidence = round(probabilities.max(), 6)
                correct = int(predicted == video.label)
                yield split.number, video.name, video.label, predicted, confidence, correct

    return to_csv(("split", "video", "label", "predicted", "probability", "correct"), rows())
