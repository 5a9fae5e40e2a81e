import numpy as np
import pytest

from tasks.running.splits import Protocol, SplitVideos
from tasks.running.video import Video
from tasks.scoring.results import SplitResult, predictions_csv, summarize

CLASSES = ["run", "skip", "walk"]
FOLDS = Protocol("", {}, [], all_clips=SplitVideos([], []))
OFFICIAL = Protocol("", {}, [])


def always_walk():
    """Return five folds of 9 walk, 2 run and 2 skip clips, and a model that only says walk."""
    splits = []
    for number, truth in enumerate([[2, 2, 0, 1], [2, 0, 1], [2, 2], [2, 2], [2, 2]], start=1):
        group = ("eli", "Eli", "ira", "ira", "ira")[number - 1]
        videos = [
            Video(f"{number}-{n}", "", CLASSES[label], group, f"{number}-{n}", "", "")
            for n, label in enumerate(truth)
        ]
        walk, right = np.eye(3)[[2] * len(truth)], np.eye(3)[truth]
        splits.append(
            SplitResult(
                number,
                13 - len(truth),
                videos,
                np.array(truth),
                walk,
                details={},
                by_rule={"fused": {"early": walk}},
                by_variant={"prnn": walk},
                without_depth=right,
            )
        )
    return splits


def test_cross_validation_pools_its_folds():
    results = summarize(always_walk(), CLASSES, FOLDS)
    expected = {"accuracy": 9 / 13, "mean_class_accuracy": 1 / 3}
    assert {name: results[name] for name in expected} == pytest.approx(expected)
    assert results["variants"]["prnn"] == pytest.approx(expected)
    assert results["fused"]["early"] == results["largest_class_accuracy"] == pytest.approx(9 / 13)
    assert results["depth_adds"]["gain"] == pytest.approx(-4 / 13)


def test_official_splits_keep_their_mean():
    results, mean = summarize(always_walk(), CLASSES, OFFICIAL), (1 / 2 + 1 / 3 + 3) / 5
    assert results["accuracy"] == results["fused"]["early"] == pytest.approx(mean)
    assert results["depth_adds"]["gain"] == pytest.approx(mean - 1)


def test_each_group_has_its_accuracy_whatever_its_letter_case():
    assert summarize(always_walk(), CLASSES, FOLDS)["groups"] == [
        {"group": "eli", "accuracy": pytest.approx(3 / 7), "tests": 7},
        {"group": "ira", "accuracy": 1, "tests": 6},
    ]
    header, first, *_ = predictions_csv(always_walk(), CLASSES).splitlines()
    assert (header.split(",")[-1], first.split(",")[-1]) == ("group", "eli")
