"""From each split's probabilities to `results.json` and `predictions.csv`."""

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
class Scored:
    """One split's test videos. `chosen` has the headline's (videos, classes) probabilities."""

    number: int
    train_videos: int
    videos: Sequence[Video]
    truth: np.ndarray
    chosen: np.ndarray
    figures: dict[str, Any]  # the method's own tables, which are averaged over the splits
    facts: dict[str, Any]  # and what else it has to say of this split
    without_depth: np.ndarray | None = None  # `chosen` from the fused streams that see no depth
    notes: Sequence[str] = ()


def accuracy_of(probabilities: np.ndarray, truth: np.ndarray) -> float:
    return float(is_right(probabilities, truth).mean())


def headline_figures(probabilities: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    return {
        "accuracy": accuracy_of(probabilities, truth),
        "mean_class_accuracy": mean_class_accuracy(_confusion(probabilities, truth)),
    }


def summarize(splits: Sequence[Scored], classes: Sequence[str]) -> dict[str, Any]:
    figures = [headline_figures(split.chosen, split.truth) | split.figures for split in splits]
    mean, tested = _mean(figures), len({video for split in splits for video in split.videos})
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
                **split.facts,
            }
            for split, own in zip(splits, figures, strict=True)
        ],
        "classes": list(classes),
        "confusion": np.sum([_confusion(s.chosen, s.truth) for s in splits], axis=0).tolist(),
    }


def paired_gain(videos: Sequence[Sequence[Video]], gains: Sequence[np.ndarray]) -> dict[str, Any]:
    """From each split's test videos, and for each of those 1, 0 or -1."""
    groups = np.unique(linked_groups([v for split in videos for v in split]), return_inverse=True)[
        1
    ]
    by_split = np.split(groups, np.cumsum([len(split) for split in videos])[:-1])
    return {"gain": fmean(map(np.mean, gains)), "interval": paired_interval(gains, by_split)}


def is_right(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return np.asarray(probabilities.argmax(axis=1) == truth, int)


def _depth_gain(splits: Sequence[Scored]) -> dict[str, Any]:
    without = [is_right(s.without_depth, s.truth) for s in splits if s.without_depth is not None]
    if not without:
        return {}
    gains = [is_right(s.chosen, s.truth) - right for s, right in zip(splits, without, strict=True)]
    gain = paired_gain([split.videos for split in splits], gains)
    return {"depth_adds": gain | {"accuracy_without": fmean(map(np.mean, without))}}


def _confusion(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return confusion_matrix(truth, probabilities.argmax(axis=1), probabilities.shape[1])


def _mean(trees: Sequence[Any]) -> Any:
    if not isinstance(trees[0], dict):
        return fmean(trees)
    return {key: _mean([tree[key] for tree in trees]) for key in trees[0]}


def predictions_csv(splits: Sequence[Scored], classes: Sequence[str]) -> str:
    def rows() -> Iterator[tuple[object, ...]]:
        for split in splits:
            for video, probabilities in zip(split.videos, split.chosen, strict=True):
                guess, sureness = classes[probabilities.argmax()], round(probabilities.max(), 6)
                yield (
                    split.number,
                    video.name,
                    video.label,
                    guess,
                    sureness,
                    int(guess == video.label),
                )

    return to_csv(("split", "video", "label", "predicted", "probability", "correct"), rows())
