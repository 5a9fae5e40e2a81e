"""Tables on the terminal."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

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


def accuracy_rows(results: Mapping[str, Any]) -> dict[str, Mapping[str, float]]:
    """Each stream's accuracies by rule, and then their fusion's if there are several."""
    fused = list(results["splits"][0]["stream_weights"])
    extra = {" + ".join(fused): results["fused"]} if len(fused) > 1 else {}
    return {**results["streams"], **extra}


def interval(results: Mapping[str, Any]) -> str:
    return "{:.1%} to {:.1%}".format(*results["interval"])


def print_results(results: Mapping[str, Any]) -> None:
    print()
    rows = accuracy_rows(results)
    print_table(
        ["Stream", *results["fused"]],
        ([name, *(f"{value:.1%}" for value in row.values())] for name, row in rows.items()),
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
