"""`depth2action compare`: runs side by side, with the settings in which they differ."""

import json
from argparse import ArgumentParser
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from configs.errors import Depth2ActionError
from configs.loading import flatten
from pipeline.reports.console import accuracy_table, interval, percent, print_table

_HOW_COMPUTED = ("run.", "slurm.", "depth_training.")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "runs", nargs="*", type=Path, default=[Path("work")], help="results folders"
    )
    parser.set_defaults(run=lambda arguments: compare(arguments.runs))


def compare(runs: Sequence[Path]) -> None:
    """A run is a results folder or its results.json. A folder of runs stands for them all."""
    files = list(dict.fromkeys(file for run in runs for file in _result_files(run)))
    columns, settings = [], []
    for file in files:
        try:
            results = json.loads(file.read_bytes())
            columns.append(_figures(results))
            settings.append(dict(flatten(results["settings"])))
        except (ValueError, KeyError, TypeError) as error:
            raise Depth2ActionError(f"{file} is not a run's results.json") from error
    for key in dict.fromkeys(key for each in settings for key in each):
        values = [each.get(key, "-") for each in settings]
        if len(set(values)) > 1 and not key.startswith(_HOW_COMPUTED):
            for column, value in zip(columns, values, strict=True):
                column[key] = value
    names = dict.fromkeys(name for column in columns for name in column)
    rows = ([name, *(column.get(name, "-") for column in columns)] for name in names)
    print_table(["", *(file.parent.name for file in files)], rows)


def _result_files(run: Path) -> list[Path]:
    if run.is_file():
        return [run.absolute()]
    for pattern in ("results.json", "*/results.json", "results/*/results.json"):
        if files := sorted(run.absolute().glob(pattern), key=lambda file: file.stat().st_mtime):
            return files
    raise Depth2ActionError(f"No results.json in {run}")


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
