"""Tables on the terminal."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from configs.errors import some


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], *, left: int = 1) -> None:
    """The first `left` columns are set to the left, the rest to the right. Cells are not markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(title, justify="left" if index < left else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    width = None if sys.stdout.isatty() else 10_000
    Console(width=width, markup=False, emoji=False, highlight=False).print(table)


class AccuracyTable(NamedTuple):
    """A run's accuracies. `headline` is the row and column of the run's own."""

    title: str
    columns: list[str]
    rows: dict[str, list[float]]
    headline: tuple[str, int]


def accuracy_table(results: Mapping[str, Any]) -> AccuracyTable:
    """PRNN's variants, or each stream by rule and then their fusion if there are several."""
    if variants := results.get("variants"):
        rows = {name: [v["accuracy"], v["mean_class_accuracy"]] for name, v in variants.items()}
        return AccuracyTable("Variant", ["top-1", "mean class"], rows, (next(iter(rows)), 0))
    fused, rules = " + ".join(results["splits"][0]["stream_weights"]), list(results["fused"])
    by_rule = results["streams"] | {fused: results["fused"]}
    rows = {name: [row[rule] for rule in rules] for name, row in by_rule.items()}
    chosen = rules.index(results["settings"]["fusion"]["descriptors"])
    return AccuracyTable("Stream", rules, rows, (fused, chosen))


def interval(results: Mapping[str, Any]) -> str:
    return "{:.1%} to {:.1%}".format(*results["interval"])


def print_results(results: Mapping[str, Any]) -> None:
    print()
    table = accuracy_table(results)
    print_table(
        [table.title, *table.columns],
        ([name, *(f"{value:.1%}" for value in row)] for name, row in table.rows.items()),
    )
    print()
    if len(results["splits"]) > 1:
        for split in results["splits"]:
            print(
                f"Split {split['split']}: {split['accuracy']:.1%} "
                f"of {split['test_videos']:,} videos"
            )
    if skipped := [f"  {row['video']}: {row['reason']}" for row in results["skipped"]]:
        print(f"Skipped {len(skipped):,} of {results['videos']:,} videos:")
        print(some(skipped, most=10, separator="\n"))
    for note in results["notes"]:
        print(note)
    print(
        f"Accuracy {results['accuracy']:.1%} on {results['test_videos']:,} test videos, by "
        f"{results['protocol']} (95% interval: {interval(results)})"
    )
