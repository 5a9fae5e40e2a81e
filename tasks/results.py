"""From each split's probabilities to `results.json` and `predictions.csv`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from models.metrics import confusion_matrix, mean_class_accuracy, wilson_interval
from storage.tables import to_csv
from tasks.workspace import Video

ByRule = dict[str, np.ndarray]  # (test videos, classes) under each way of fusing fc6 and conv5


@dataclass(frozen=True)
class Scored:
    """One split's test videos under every stream and fusion. `chosen` is the headline's."""

    number: int
    train_videos: int
    videos: Sequence[Video]
    truth: np.ndarray
    streams: dict[str, ByRule]
    fused: ByRule
    chosen: np.ndarray
    stream_weights: dict[str, float]

    def accuracy(self, probabilities: np.ndarray) -> float:
        return float(np.mean(probabilities.argmax(axis=1) == self.truth))

    def accuracies(self, by_rule: ByRule) -> dict[str, float]:
        return {rule: self.accuracy(probabilities) for rule, probabilities in by_rule.items()}

    def confusion(self) -> np.ndarray:
        return confusion_matrix(self.truth, self.chosen.argmax(axis=1), self.chosen.shape[1])


def summarize(splits: Sequence[Scored], classes: Sequence[str]) -> dict[str, Any]:
    each = [_summarize_split(split) for split in splits]
    accuracy = fmean(split["accuracy"] for split in each)
    tested = len({video for split in splits for video in split.videos})

    def mean(tables: list[dict[str, float]]) -> dict[str, float]:
        return {rule: fmean(table[rule] for table in tables) for rule in tables[0]}

    return {
        "accuracy": accuracy,
        "interval": wilson_interval(accuracy, tested),
        "mean_class_accuracy": fmean(split["mean_class_accuracy"] for split in each),
        "test_videos": tested,
        "streams": {name: mean([s["streams"][name] for s in each]) for name in splits[0].streams},
        "fused": mean([split["fused"] for split in each]),
        "splits": each,
        "classes": list(classes),
        "confusion": np.sum([split.confusion() for split in splits], axis=0).tolist(),
    }


def _summarize_split(split: Scored) -> dict[str, Any]:
    accuracy = split.accuracy(split.chosen)
    return {
        "split": split.number,
        "accuracy": accuracy,
        "interval": wilson_interval(accuracy, len(split.videos)),
        "mean_class_accuracy": mean_class_accuracy(split.confusion()),
        "train_videos": split.train_videos,
        "test_videos": len(split.videos),
        "streams": {name: split.accuracies(by_rule) for name, by_rule in split.streams.items()},
        "fused": split.accuracies(split.fused),
        "stream_weights": split.stream_weights,
    }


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
