"""Tables on the terminal."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, get_args

from configs.errors import join_first, with_reasons
from configs.settings import Rule
from models.backbones import BACKBONES
from models.backbones.backbone import Backbone

_MAX_NAMED = 3  # A fusion of more streams than this is named by their number.


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], *, left: int = 1) -> None:
    """Print plain cells, with the first `left` columns aligned left and the rest right."""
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
    """A run's accuracies. `headline` is the row and column of its main result."""

    title: str
    columns: list[str]
    rows: dict[str, list[float | None]]  # None means that a stream has no such rule.
    headline: tuple[str, int]


def accuracy_table(results: Mapping[str, Any]) -> AccuracyTable:
    """Return a row for each PRNN variant, or for each stream and for their fusion."""
    if variants := results.get("variants"):
        rows = {name: [v["accuracy"], v["mean_class_accuracy"]] for name, v in variants.items()}
        return AccuracyTable("Variant", ["top-1", "mean class"], rows, (next(iter(rows)), 0))
    names = list(results["splits"][0]["stream_weights"])
    fused = " + ".join(names) if len(names) <= _MAX_NAMED else f"{len(names)} streams fused"
    by_rule = results["streams"] | {fused: results["fused"]}
    rules = [rule for rule in get_args(Rule) if any(rule in row for row in by_rule.values())]
    rows = {name: [row.get(rule) for rule in rules] for name, row in by_rule.items()}
    chosen = results["settings"]["fusion"]["descriptors"]
    column = rules.index(chosen if chosen in results["fused"] else "early")
    titles = _layer_titles(results["settings"]["streams"].values())
    return AccuracyTable("Stream", [titles.get(r, r) for r in rules], rows, (fused, column))


def _layer_titles(streams: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    """Return the column titles for fc6 and conv5, which are generic if the networks differ."""
    names = {BACKBONES[s["network"]].layer_names for s in streams if s["network"] in BACKBONES}
    titles = names.pop() if len(names) == 1 else Backbone.layer_names
    return dict(zip(("fc6", "conv5"), titles, strict=True))


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def points(gain: Mapping[str, Any]) -> str:
    """Format a difference between accuracies in percentage points, with its interval."""
    return "{:+.1f} ({:+.1f} to {:+.1f})".format(
        *(100 * x for x in (gain["gain"], *gain["interval"]))
    )


def interval(results: Mapping[str, Any]) -> str:
    return "{:.1%} to {:.1%}".format(*results["interval"])


def near_copies_note(found: Mapping[str, Any]) -> str:
    pairs = join_first(f"{test} (like {trained})" for test, trained in found["videos"].items())
    note = (
        f"{len(found['videos']):,} test videos look like near-copies of training videos: {pairs}."
    )
    rest = found["without"]
    if not rest["test_videos"]:
        return f"{note} That is all of them, so the accuracy says nothing of new recordings."
    return f"{note} On the other {rest['test_videos']:,}, the accuracy is {rest['accuracy']:.1%}."


def print_results(results: Mapping[str, Any]) -> None:
    print()
    table = accuracy_table(results)
    print_table(
        [table.title, *table.columns],
        ([name, *map(percent, row)] for name, row in table.rows.items()),
    )
    print()
    if len(results["splits"]) > 1:
        for split in results["splits"]:
            print(
                f"Split {split['split']}: {split['accuracy']:.1%} "
                f"of {split['test_videos']:,} videos"
            )
    if skipped := [(row["video"], row["reason"]) for row in results["skipped"]]:
        print(f"Skipped {len(skipped):,} of {results['videos']:,} videos:")
        print(with_reasons(skipped))
    for note in results["notes"]:
        print(note)
    if found := results.get("near_copies"):
        print(near_copies_note(found))
    if gain := results.get("depth_adds"):
        print(
            f"Depth adds {points(gain)} points to the {gain['accuracy_without']:.1%} of the same "
            "fusion without it (paired 95% interval)"
        )
    print(f"Always guessing the largest class gets {results['largest_class_accuracy']:.1%}")
    print(
        f"Accuracy {results['accuracy']:.1%} on {results['test_videos']:,} test videos, by "
        f"{results['protocol']} (95% interval: {interval(results)})"
    )


def print_paper_tables(results: Mapping[str, Any]) -> None:
    for table in results["tables"]:
        print(f"\n{table['title']}\n")
        print_table(*paper_cells(table), left=1)
        for number, note in enumerate(table["notes"], start=1):
            print(f"[{number}] {note}")
    print(f"\nOurs: {results['dataset']}, by {results['protocol']}. Paper: as published, not ours.")


def paper_cells(table: Mapping[str, Any]) -> tuple[list[str], list[list[str]]]:
    """Return the header and rows of one of the paper's tables, with our figures first."""
    rows, splits = table["rows"], table["splits"]
    has_gains = any("gain" in row for row in rows)

    def cells(row: Mapping[str, Any]) -> list[str]:
        marks = "".join(f" [{table['notes'].index(note) + 1}]" for note in row["notes"])
        by_split = row.get("splits", {})
        texts = [
            row["name"] + marks,
            *(percent(by_split.get(split)) for split in splits),
            percent(row.get("accuracy")),
            interval(row) if "interval" in row else "-",
        ]
        if has_gains:
            texts.append(points(row["gain"]) if "gain" in row else "-")
        return texts + ["-" if figure is None else f"{figure}%" for figure in row["paper"]]

    ours = [*(f"Ours: split {n}" for n in splits), "Ours", "95% interval"]
    if has_gains:
        ours.append(table["gain_title"])
    paper = [f"Paper: {column}" for column in table["paper_columns"]]
    return ["", *ours, *paper], list(map(cells, rows))
