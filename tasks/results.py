"""From each split's probabilities to `results.json` and `predictions.csv`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from models.metrics import confusion_matrix, mean_class_accuracy, wilson_interval
from storage.tables import to_csv
from tasks.workspace import Video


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


def accuracy_of(probabilities: np.ndarray, truth: np.ndarray) -> float:
    return float(np.mean(probabilities.argmax(axis=1) == truth))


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
