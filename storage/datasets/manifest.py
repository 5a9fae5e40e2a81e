"""A CSV manifest: `path` and `label`, with an optional `split` and `group`."""

import os
from pathlib import Path

from configs.errors import Depth2ActionError, join_first
from storage.datasets.dataset import SIDES, Clip, Dataset, split_by_side
from storage.tables import PATH_COLUMNS, read_table

_COLUMNS = {
    "path": PATH_COLUMNS,
    "label": ("label", "class", "action"),
    "split": ("split", "subset"),
    "group": ("group", "subject"),
}


def read_manifest(manifest: Path) -> Dataset:
    listed: dict[str, tuple[Clip, str]] = {}
    # Without labels, the stages up to the features still run.
    needs = [{"path", "label"}, {"path"}]
    _, column_indices, rows = read_table(
        manifest, _COLUMNS, needs, "path and label (split, group optional)"
    )
    for line, cells in rows:
        row = {
            name: cells[column_indices[name]] if name in column_indices else "" for name in _COLUMNS
        }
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
            return Dataset(
                clips, untrainable=f"{manifest} gives no {column} for: {join_first(blank)}"
            )
    return Dataset(clips, split_by_side(sides))
