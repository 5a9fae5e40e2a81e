"""A CSV manifest: `path` and `label`, with an optional `split`, `group`, `start` and `end`."""

import math
import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from configs.errors import Depth2ActionError, join_first
from storage.datasets.dataset import Clip, Dataset, side_of, split_by_side
from storage.media.header import Span
from storage.tables import PATH_COLUMNS, read_table, simplified


def _with_units(*words: str) -> list[str]:
    units = ("", "time", "seconds", "secs", "sec", "s", "times", "timestamp")
    return [word + unit for word in words for unit in units]


_PEOPLE = ("subject", "person", "performer", "participant", "actor", "signer", "user", "patient")
# Where several of a column's names are filled in, the earliest wins.
_COLUMNS = {
    "path": PATH_COLUMNS,
    "label": (
        *("label", "class", "action", "activity", "category", "exercise", "gesture"),
        *("labelname", "classname", "actionname", "labels", "labelid", "classid"),
    ),
    "split": ("split", "subset", "set", "partition", "phase"),
    "group": [word + tail for word in ("group", *_PEOPLE) for tail in ("", "id", "name")],
    "start": _with_units("start", "begin", "timestart", "tstart", "onset", "from"),
    "end": _with_units("end", "stop", "timeend", "tend", "offset", "to"),
    "duration": _with_units("duration", "length"),
}
_RANGE_WORD = re.compile(r"start|begin|first|end|stop|last", re.IGNORECASE)
_OTHER_UNIT = re.compile(r"frame|(?<![a-z.])(?:ms|msec|millisec\w*)(?![a-z])", re.IGNORECASE)
_NO_VALUE = ("", "na", "n/a", "nan")
_SECONDS = r"(?:\d{1,9}(?:[.,]\d*)?|[.,]\d+)(?:[eE][+-]?\d\d?)?"
_TIME = re.compile(rf"(?:(?:(\d{{1,6}}):)?(\d{{1,6}}):)?({_SECONDS}) ?s?", re.ASCII)


class Entry(NamedTuple):
    clip: Clip
    side: str
    where: str  # The file and line that list it.


def read_manifest(manifest: Path) -> Dataset:
    # Without labels, the stages up to the features still run.
    needs = [{"path", "label"}, {"path"}]
    wanted = "path and label (split, group, start and end are optional)"
    header, _, numbered = read_table(manifest, _COLUMNS, needs, wanted)
    rows = dict(numbered)
    filled = {i: cells for i in range(len(header)) if any(cells := [r[i] for r in rows.values()])}
    chosen = _choose_columns(manifest, header, filled)
    _check_commas(manifest, [t for n in ("start", "end") if n in chosen for t in filled[chosen[n]]])
    entries = (
        _entry(manifest, line, {name: cells[index] for name, index in chosen.items()})
        for line, cells in rows.items()
    )
    dataset = listed_dataset(manifest, entries)
    unused = [header[i] or f"column {i + 1}" for i in filled if i not in chosen.values()]
    _check_repeats(manifest, header, chosen.values(), rows.values())
    notes = [f"These columns of {manifest.name} are not used: {join_first(unused, max_count=50)}"]
    groups_from = f"the column {header[chosen['group']]!r}" if "group" in chosen else ""
    if dataset.untrainable and groups_from:
        dataset = replace(
            dataset, untrainable=f"{dataset.untrainable}. The groups are {groups_from}."
        )
    return replace(dataset, notes=notes if unused else [], groups_from=groups_from)


def _choose_columns(
    manifest: Path, header: list[str], filled: Mapping[int, list[str]]
) -> dict[str, int]:
    """Return the index of each column that is given. `filled` has the cells of those not empty."""
    titles = {index: _without_unit(header[index]) for index in filled}
    chosen = {}
    for column, aliases in _COLUMNS.items():
        found = [index for alias in aliases for index in filled if titles[index] == alias]
        if column == "split":  # A `set` of 1, 2 and 3 is that of an exercise.
            found = [i for i in found if titles[i] in aliases[:2] or _are_sides(filled[i])]
        elif column in ("start", "end"):  # `from` may say where a video came from.
            found = [
                i
                for i in found
                if titles[i] not in ("from", "to") or any(map(_TIME.fullmatch, filled[i]))
            ]
        if found:
            chosen[column] = first = found[0]
            if any(titles[i] == titles[first] and filled[i] != filled[first] for i in found):
                raise Depth2ActionError(f"{manifest} has two columns called {header[first]!r}")
    if titles.get(chosen.get("end", -1)) == "offset" and "onset" not in titles.values():
        del chosen["end"]
    if "end" in chosen or "start" not in chosen:
        chosen.pop("duration", None)
    in_other_units = [
        header[i] for i in filled if _RANGE_WORD.search(header[i]) and _OTHER_UNIT.search(header[i])
    ]
    if in_other_units and not ("start" in chosen and {"end", "duration"} & chosen.keys()):
        raise Depth2ActionError(
            f"{manifest} has the column {in_other_units[0]!r}, but a range is given in seconds, "
            "as start and end. Convert it, or remove it to use whole videos."
        )
    return chosen


def _without_unit(title: str) -> str:
    """Simplify a title such as `Start (mm:ss)`, but keep a unit that is not seconds."""
    if _OTHER_UNIT.search(title):
        return simplified(title)
    return simplified(re.split(r" ?[(\[]| - ", title)[0])


def _are_sides(cells: list[str]) -> bool:
    sides = {side_of(cell) for cell in cells if cell}
    return "" not in sides or len(sides) > 2


def _check_repeats(
    manifest: Path, header: list[str], used: Collection[int], rows: Iterable[list[str]]
) -> None:
    """Refuse rows that would merge into one clip, though a column with a title tells them apart."""
    first_rows: dict[tuple[str, ...], list[str]] = {}
    for cells in rows:
        first = first_rows.setdefault(tuple(cells[index] for index in used), cells)
        columns = zip(header, cells, first, strict=True)
        if differing := [title for title, cell, other in columns if title and cell != other]:
            raise Depth2ActionError(
                f"{manifest} has rows that differ only in: {join_first(differing)}. If those give "
                "time ranges, call them start and end. Otherwise list each clip once."
            )


def _check_commas(manifest: Path, times: list[str]) -> None:
    """Refuse 1,200 among whole numbers, unless another time shows that commas are decimal."""
    with_comma = [time for time in times if "," in time]
    could_be_thousands = all(re.fullmatch(r"[1-9]\d?,\d{3}", time) for time in with_comma)
    if with_comma and could_be_thousands and any(time.isdigit() for time in times):
        raise Depth2ActionError(
            f"{manifest}: the comma in {with_comma[0]} could mark thousands or decimals. "
            "Write it with no comma, or with a decimal point."
        )


def _entry(manifest: Path, line: int, row: Mapping[str, str]) -> Entry:
    where, name, side = f"{manifest}, line {line}", row.get("path"), row.get("split", "")
    if not name:
        raise Depth2ActionError(f"{where}: the path is empty")
    if side and not side_of(side):
        raise Depth2ActionError(
            f"{where}: the split is {side!r}, and must be train, validation or test"
        )
    name, span = name.replace("\\", "/"), read_span(row, where)
    path = os.path.normpath(manifest.parent / os.path.expanduser(name))
    clip = Clip(name + span.suffix, path, row.get("label", ""), row.get("group", ""), span=span)
    return Entry(clip, side_of(side), where)


def read_span(row: Mapping[str, str], where: str) -> Span:
    """Return the range of a row. With no start or no end, it reaches to that of the video."""

    def seconds(column: str, default: float) -> float:
        if (text := row.get(column, "")).lower() in _NO_VALUE:
            return default
        if not (match := _TIME.fullmatch(text)):
            raise Depth2ActionError(
                f"{where}: the {column} is {text!r}, and must be seconds, as in 62.5 or 1:02.5"
            )
        hours, minutes, rest = (float(part.replace(",", ".")) for part in match.groups("0"))
        if match[2] and rest >= 60:
            raise Depth2ActionError(f"{where}: the {column} is {text!r}, with over 59 seconds")
        return round(3600 * hours + 60 * minutes + rest, 6)

    start = seconds("start", 0.0)
    end = seconds("end", round(start + seconds("duration", math.inf), 6))
    if end <= start:
        raise Depth2ActionError(f"{where}: the range ends at {end:g} s, and starts at {start:g} s")
    return Span(start, end)


def listed_dataset(source: Path, entries: Iterable[Entry]) -> Dataset:
    """Return the dataset of a list's rows. A row that is repeated exactly counts once."""
    listed: dict[tuple[str, Span], Entry] = {}
    for entry in entries:
        clip, side, where = entry
        first = listed.setdefault((clip.path, clip.span), entry)
        if (first.clip._replace(name=clip.name), first.side) != (clip, side):
            raise Depth2ActionError(f"{where}: {clip.name} is listed again, with other values")
    if not listed:
        raise Depth2ActionError(f"{source} lists no videos")

    ordered = sorted(listed.values())
    clips, sides = [entry.clip for entry in ordered], [entry.side for entry in ordered]
    columns = {"label": [c.label for c in clips], "group": [c.group for c in clips], "split": sides}
    for column, values in columns.items():
        blank = [clip.name for clip, value in zip(clips, values, strict=True) if not value]
        if blank and (column == "label" or any(values)):
            problem = f"{source} gives no {column} for: {join_first(blank)}"
            return Dataset(clips, untrainable=problem)
    return Dataset(clips, split_by_side(sides))
