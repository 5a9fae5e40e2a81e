"""`depth2action compare`: runs side by side, with whether they differ and in which settings."""

import csv
import json
from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from configs.errors import Depth2ActionError
from configs.loading import flatten
from models.classifiers.folds import join_groups
from models.classifiers.metrics import paired_interval
from pipeline.reports.console import accuracy_table, interval, percent, points, print_table
from storage.cache.integrity import has_changed
from tasks.running.progress import log

_HOW_COMPUTED = ("run.", "slurm.", "depth_training.")
# If fewer groups than this change, even all one way, that happens by chance more than 1 time in 20.
_MIN_GROUPS = 6
_GAIN, _VERDICT = "gain on them (paired 95% interval)", "differs from the first"


class Outcome(NamedTuple):
    """How a run did on one video. `correct` is the mean over the splits that tested it."""

    correct: float
    group: str


class Run(NamedTuple):
    name: str
    figures: dict[str, str]
    settings: dict[str, str]
    outcomes: dict[tuple[str, str], Outcome]  # By the video's name and label.


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "runs", nargs="*", type=Path, default=[Path("work")], help="results folders"
    )
    parser.set_defaults(run=lambda arguments: compare(arguments.runs))


def compare(paths: Sequence[Path]) -> int:
    """Print the runs that can be read, and return the exit code.

    A path is a results folder or its results.json. A folder of runs stands for them all.
    """
    files = list(dict.fromkeys(file for path in paths for file in _result_files(path)))
    runs = []
    for file in files:
        try:
            runs.append(_read_run(file))
        except Depth2ActionError as error:
            log(f"error: {error}")
    if runs:
        _print_runs(runs)
    return int(len(runs) < len(files))


def _print_runs(runs: Sequence[Run]) -> None:
    columns = [dict(run.figures) for run in runs]
    for column, run in zip(columns[1:], runs[1:], strict=True):
        column |= _difference(runs[0], run)
    for key in dict.fromkeys(key for run in runs for key in run.settings):
        values = [run.settings.get(key, "-") for run in runs]
        if len(set(values)) > 1 and not key.startswith(_HOW_COMPUTED):
            for column, value in zip(columns, values, strict=True):
                column[key] = value
    # The last column has the difference, whose rows go before the settings.
    names = [name for run in runs for name in run.figures]
    names += [name for column in reversed(columns) for name in column]
    rows = ([name, *(column.get(name, "-") for column in columns)] for name in dict.fromkeys(names))
    print_table(["", *(run.name for run in runs)], rows)


def _difference(first: Run, other: Run) -> dict[str, str]:
    """Compare two runs on the videos that both tested, resampling the coarser of their groups."""
    if not (first.outcomes and other.outcomes):
        return {_VERDICT: "no predictions.csv"}
    videos = [video for video in first.outcomes if video in other.outcomes]
    rows = {"videos shared with the first": f"{len(videos):,}"}
    if not videos:
        return rows
    gains = np.array([other.outcomes[v].correct - first.outcomes[v].correct for v in videos])
    groupings = (join_groups([run.outcomes[v].group for v in videos]) for run in (first, other))
    groups = min((np.unique(each, return_inverse=True)[1] for each in groupings), key=np.max)
    if groups.max() + 1 < _MIN_GROUPS:
        return rows | {_GAIN: f"{100 * gains.mean():+.1f}", _VERDICT: "too few groups to tell"}
    low, high = paired_interval([gains], [groups])
    changed = np.count_nonzero(np.bincount(groups, gains).round(9))
    verdict = "not shown"
    if changed >= _MIN_GROUPS and not low <= 0 <= high:
        verdict = "yes, better" if low > 0 else "yes, worse"
    return rows | {
        _GAIN: points({"gain": gains.mean(), "interval": (low, high)}),
        _VERDICT: verdict,
    }


def _result_files(run: Path) -> list[Path]:
    if run.is_file():
        return [run.absolute()]
    for pattern in ("results.json", "*/results.json", "results/*/results.json"):
        if files := sorted(run.absolute().glob(pattern), key=lambda file: file.stat().st_mtime):
            return files
    raise Depth2ActionError(f"No results.json in {run}")


def _read_run(file: Path) -> Run:
    predictions = file.with_name("predictions.csv")
    for each in (file, predictions):
        if has_changed(each):
            raise Depth2ActionError(
                f"{each} is damaged or was edited. The command that made it makes it again."
            )
    try:
        results = json.loads(file.read_bytes())
        settings = dict(flatten(results["settings"]))
        return Run(file.parent.name, _figures(results), settings, _read_outcomes(predictions))
    except (ValueError, LookupError, TypeError, AttributeError, csv.Error) as error:
        raise Depth2ActionError(f"{file.parent} is damaged, or not a run's results") from error


def _read_outcomes(predictions: Path) -> dict[tuple[str, str], Outcome]:
    if not predictions.exists():
        return {}
    tests = defaultdict(list)
    with predictions.open(encoding="utf-8", newline="") as lines:
        for row in csv.DictReader(lines):
            tests[row["video"], row["label"]].append(row)
    return {
        video: Outcome(fmean(int(r["correct"]) for r in rows), rows[0].get("group", "").casefold())
        for video, rows in tests.items()
    }


def _figures(results: Mapping[str, Any]) -> dict[str, str]:
    table = accuracy_table(results)
    return {
        "accuracy": f"{results['accuracy']:.1%}",
        "95% interval": interval(results),
        "mean class accuracy": f"{results['mean_class_accuracy']:.1%}",
        "test videos": f"{results['test_videos']:,}",
        "skipped videos": f"{len(results['skipped']):,}",
        **{f"split {split['split']}": f"{split['accuracy']:.1%}" for split in results["splits"]},
        **{name: percent(row[table.headline[1]]) for name, row in table.rows.items()},
    }
