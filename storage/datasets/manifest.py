"""A CSV manifest: `path` and `label`, with an optional `split` and `group`."""

import csv
import os
from collections.abc import Iterator
from pathlib import Path

from configs.errors import Depth2ActionError, some
from storage.datasets.dataset import SIDES, Clip, Dataset, read_text, split_by_side

_COLUMNS = {
    "path": ("path", "file", "filename", "filepath", "video", "videopath"),
    "label": ("label", "class", "action"),
    "split": ("split", "subset"),
    "group": ("group", "subject"),
}


def read_manifest(manifest: Path) -> Dataset:
    listed: dict[str, tuple[Clip, str]] = {}
    for line, row in _rows(manifest):
        where = f"{manifest}, line {line}"
        if not row["path"]:
            raise Depth2ActionError(f"{where}: the path is empty")
        if row["split"] and row["split"].lower() not in SIDES:
            raise Depth2ActionError(
                f"{where}: the split is {row['split']!r}, and must be train, validation or test"
            )
        name = row["path"].replace("\\", "/")
        path = os.path.normpath(manifest.parent / os.path.expanduser(name))
        entry = Clip(name, path, row["label"], row["group"]), SIDES.get(row["split"].lower(), "")
        first, first_side = listed.setdefault(path, entry)
        if (first._replace(name=name), first_side) != entry:
            raise Depth2ActionError(f"{where}: {name} is listed again, with other values")
    if not listed:
        raise Depth2ActionError(f"{manifest} lists no videos")

    entries = sorted(listed.values())
    clips, sides = [clip for clip, _ in entries], [side for _, side in entries]
    columns = {"label": [c.label for c in clips], "group": [c.group for c in clips], "split": sides}
    for column, values in columns.items():
        blank = [clip.name for clip, value in zip(clips, values, strict=True) if not value]
        if blank and (column == "label" or any(values)):
            return Dataset(clips, untrainable=f"{manifest} gives no {column} for: {some(blank)}")
    return Dataset(clips, split_by_side(sides))


def _rows(manifest: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Each filled row's line number and cells, below a header with any separator and any title."""
    lines = read_text(manifest).splitlines(keepends=True)
    start, separator, header = _find_header(manifest, lines)
    columns = _match_columns(header)
    reader = csv.reader(lines[start + 1 :], delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for raw in reader:
            line = start + 1 + reader.line_num
            cells = [cell.strip() for cell in raw] + [""] * len(header)
            if any(cells[len(header) :]):
                raise Depth2ActionError(
                    f"{manifest}, line {line}: more cells than the header has. "
                    f"Put quotes around a value that holds {separator!r}."
                )
            if any(cells) and cells[: len(header)] != header:
                yield line, {c: cells[columns[c]] if c in columns else "" for c in _COLUMNS}
    except csv.Error as error:
        raise Depth2ActionError(
            f"{manifest}, line {start + 1 + reader.line_num}: {error}"
        ) from None


def _find_header(manifest: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    headers = [
        (number, separator, [cell.strip() for cell in cells])
        for number, line in enumerate(lines[:50])
        for separator in ",;\t|"
        for cells in csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True)
    ]
    # Without labels, the stages up to the features still run.
    for needed in ({"path", "label"}, {"path"}):
        for header in headers:
            if needed <= _match_columns(header[2]).keys():
                return header
    raise Depth2ActionError(
        f"{manifest} needs a header row with the columns path and label (split, group optional)"
    )


def _match_columns(header: list[str]) -> dict[str, int]:
    names = ["".join(filter(str.isalnum, cell.lower())) for cell in header]
    return {
        column: names.index(alias)
        for column, aliases in _COLUMNS.items()
        for alias in reversed(aliases)  # a column's own name beats its aliases
        if alias in names
    }
