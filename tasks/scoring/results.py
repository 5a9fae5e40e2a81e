"""Turn each split's probabilities into `results.json` and `predictions.csv`."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np

from models.classifiers.metrics import (
    accuracy_interval,
    confusion_matrix,
    mean_class_accuracy,
    paired_interval,
)
from storage.tables import to_csv
from tasks.running.splits import Protocol, linked_groups
from tasks.running.video import Video

type Tree = dict[str, Any]  # Its values are leaves, or trees in turn.


@dataclass(frozen=True)
class SplitResult:
    """One split's test results. `probabilities` are the main model's, as (videos, classes)."""

    number: int
    train_videos: int
    videos: Sequence[Video]
    truth: np.ndarray
    probabilities: np.ndarray
    details: dict[str, Any]  # Other entries for this split in results.json.
    by_rule: Tree = field(default_factory=dict)  # The probabilities of `streams` and of `fused`.
    by_variant: dict[str, np.ndarray] = field(default_factory=dict)  # Those of PRNN's variants.
    without_depth: np.ndarray | None = None  # The probabilities when depth is left out of fusion.
    notes: Sequence[str] = ()


def is_correct(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return np.asarray(probabilities.argmax(axis=1) == truth, int)


def summarize(
    splits: Sequence[SplitResult], classes: Sequence[str], protocol: Protocol
) -> dict[str, Any]:
    parts = [_measure(pool) for pool in protocol.pools(splits)]
    mean, tested = _combine(fmean, parts), len({v for split in splits for v in split.videos})
    correct = [is_correct(split.probabilities, split.truth) for split in splits]
    return {
        **mean,
        "interval": interval_over(protocol, [split.videos for split in splits], correct),
        "test_videos": tested,
        **_depth_gain(splits, protocol),
        "splits": [_describe_split(split, protocol) for split in splits],
        "groups": _by_group(splits),
        "classes": list(classes),
        "confusion": np.sum(
            [_confusion(s.probabilities, s.truth) for s in splits], axis=0
        ).tolist(),
    }


def mean_over(protocol: Protocol, values: Sequence[np.ndarray]) -> float:
    """Return the protocol's mean of a value that each split has for each of its test videos."""
    return fmean(np.concatenate(pool).mean() for pool in protocol.pools(values))


def interval_over(
    protocol: Protocol, videos: Sequence[Sequence[Video]], correct: Sequence[np.ndarray]
) -> tuple[float, float]:
    """Return the interval of the protocol's accuracy. `correct` has 1 or 0 for each of `videos`."""
    return accuracy_interval(*_pool_with_groups(protocol, videos, correct))


def paired_gain(
    protocol: Protocol, videos: Sequence[Sequence[Video]], gains: Sequence[np.ndarray]
) -> dict[str, Any]:
    """Return the mean gain and its interval. `gains` has 1, 0 or -1 for each split's videos."""
    interval = paired_interval(*_pool_with_groups(protocol, videos, gains))
    return {"gain": mean_over(protocol, gains), "interval": interval}


def _pool_with_groups(
    protocol: Protocol, videos: Sequence[Sequence[Video]], values: Sequence[np.ndarray]
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return each pool's values, and the numbers of their videos' groups."""
    pooled = [np.concatenate(pool) for pool in protocol.pools(values)]
    all_videos = [video for split in videos for video in split]
    _, groups = np.unique(linked_groups(all_videos), return_inverse=True)
    return pooled, np.split(groups, np.cumsum([len(pool) for pool in pooled])[:-1])


def without_videos(splits: Sequence[SplitResult], names: Collection[str]) -> dict[str, Any]:
    """Return how many test videos do not have one of these names, and the accuracy on them."""
    correct = [right for _, video, _, right in _rows(splits) if video.name not in names]
    return {"test_videos": len(correct), "accuracy": fmean(correct) if correct else None}


def predictions_csv(splits: Sequence[SplitResult], classes: Sequence[str]) -> str:
    header = "split", "video", "label", "predicted", "probability", "correct", "group"
    rows = (
        (number, v.name, v.label, classes[int(p.argmax())], round(p.max(), 6), correct, v.group)
        for number, v, p, correct in _rows(splits)
    )
    return to_csv(header, rows)


def _rows(splits: Sequence[SplitResult]) -> Iterator[tuple[int, Video, np.ndarray, int]]:
    """Yield each test's split, video and probabilities, and 1 if they are right or else 0."""
    for split in splits:
        correct = is_correct(split.probabilities, split.truth).tolist()
        for video, row, right in zip(split.videos, split.probabilities, correct, strict=True):
            yield split.number, video, row, right


def _measure(splits: Sequence[SplitResult]) -> Tree:
    """Return the accuracies on these splits' test videos, taken together."""
    truth = np.concatenate([split.truth for split in splits])

    def top1(probabilities: Sequence[np.ndarray]) -> float:
        return float(is_correct(np.concatenate(probabilities), truth).mean())

    def both(probabilities: Sequence[np.ndarray]) -> dict[str, float]:
        confusion = _confusion(np.concatenate(probabilities), truth)
        return {
            "accuracy": top1(probabilities),
            "mean_class_accuracy": mean_class_accuracy(confusion),
        }

    measures: Tree = both([split.probabilities for split in splits])
    measures["largest_class_accuracy"] = float(np.bincount(truth).max() / len(truth))
    measures |= _combine(top1, [split.by_rule for split in splits])
    if variants := _combine(both, [split.by_variant for split in splits]):
        measures["variants"] = variants
    return measures


def _describe_split(split: SplitResult, protocol: Protocol) -> dict[str, Any]:
    correct = is_correct(split.probabilities, split.truth)
    return {
        "split": split.number,
        "train_videos": split.train_videos,
        "test_videos": len(split.videos),
        "interval": interval_over(protocol, [split.videos], [correct]),
        **_measure([split]),
        **split.details,
    }


def _by_group(splits: Sequence[SplitResult]) -> list[dict[str, Any]]:
    """Return each group's accuracy, the worst first."""
    spelling: dict[str, str] = {}
    correct = defaultdict(list)
    for _, video, _, right in _rows(splits):
        if video.group:
            correct[spelling.setdefault(video.group.casefold(), video.group)].append(right)
    return [
        {"group": group, "accuracy": fmean(correct[group]), "tests": len(correct[group])}
        for group in sorted(correct, key=lambda group: (fmean(correct[group]), group))
    ]


def _depth_gain(splits: Sequence[SplitResult], protocol: Protocol) -> dict[str, Any]:
    without = [is_correct(s.without_depth, s.truth) for s in splits if s.without_depth is not None]
    if not without:
        return {}
    gains = [
        is_correct(s.probabilities, s.truth) - right
        for s, right in zip(splits, without, strict=True)
    ]
    gain = paired_gain(protocol, [split.videos for split in splits], gains)
    return {"depth_adds": gain | {"accuracy_without": mean_over(protocol, without)}}


def _confusion(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return confusion_matrix(truth, probabilities.argmax(axis=1), probabilities.shape[1])


def _combine(function: Callable[[Any], Any], trees: Sequence[Any]) -> Any:
    """Return a tree of the same shape, with `function` applied to each leaf's list of values."""
    if not isinstance(trees[0], dict):
        return function(trees)
    return {key: _combine(function, [tree[key] for tree in trees]) for key in trees[0]}
