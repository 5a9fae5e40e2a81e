"""The lists that other tools use: Kinetics' CSV, and MMAction2's lines of a path and a label."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from configs.errors import BadVideoError, Depth2ActionError
from storage.datasets.dataset import TEST, TRAIN, Clip, Dataset, side_of
from storage.datasets.manifest import Entry, listed_dataset, read_span
from storage.media.files import find_videos, is_video_file, stem, subfolders
from storage.media.header import WHOLE
from storage.tables import PATH_COLUMNS, read_table, read_text

_KINETICS_COLUMNS = {
    "label": ("label",),
    "id": ("youtubeid",),
    "start": ("timestart",),
    "end": ("timeend",),
    "split": ("split",),
}
_LINE = re.compile(r"(?P<name>.*?[^\s,;|])(?:\s+\d+)?\s+(?P<label>[^\s,;|]+)")
_LIST_FOLDERS = ("annotations", "annotation", "lists", "splits", "labels")
_SAMPLED = 20
_MAX_LINE = 5000


def read_list(file: Path) -> Dataset | None:
    """Return the dataset, or None if `file` is neither kind of list.

    A list for training is scored on the one for validation beside it, or else the one for testing.
    """
    if not (read := _reader(file)):
        return None
    entries, notes = list(read(file)), []
    if held_out := _held_out_list(file):
        entries = [entry._replace(side=TRAIN) for entry in entries]
        entries += [entry._replace(side=TEST) for entry in read(held_out)]
        notes.append(f"The clips of {held_out.name} are the test set for those of {file.name}.")
    return replace(listed_dataset(file, entries), notes=notes)


def _reader(file: Path) -> Callable[[Path], Iterator[Entry]] | None:
    with suppress(Depth2ActionError):
        columns = _KINETICS_COLUMNS | {"path": PATH_COLUMNS}
        _, found, _ = read_table(file, columns, [{"path"}, {"id", "start", "end"}], "")
        return None if "path" in found else _read_kinetics
    first = _LINE.fullmatch(read_text(file).lstrip().partition("\n")[0].strip()[:_MAX_LINE])
    if first and (any(map(is_video_file, first["name"].split())) or first["label"].isdigit()):
        return _read_lines
    return None


def _held_out_list(file: Path) -> Path | None:
    own = file.name.lower()
    if "train" not in own or "trainval" in own:
        return None
    beside = {path.name.lower(): path for path in file.parent.iterdir()}
    sides = ("val", "valid", "validate", "validation", "test", "testing")
    names = (re.sub(r"train(ing)?", side, own) for side in sides)
    return next((beside[name] for name in names if name in beside), None)


def _base(file: Path) -> Path:
    """Return the folder below which a list's videos lie."""
    return file.parents[1] if file.parent.name.lower() in _LIST_FOLDERS else file.parent


def _read_lines(file: Path) -> Iterator[Entry]:
    """Read `video label`, or `folder frames label`."""
    rows = {}
    for number, line in enumerate(read_text(file).splitlines(), start=1):
        if line.strip():
            where = f"{file}, line {number}"
            rows[where] = _parse_line(line.strip(), where)
    folder = _folder_with(file, [name for name, _ in rows.values()])
    for where, (name, label) in rows.items():
        yield Entry(Clip(name, os.path.normpath(folder / name), label), "", where)


def _parse_line(line: str, where: str) -> tuple[str, str]:
    words = line[:_MAX_LINE].split()
    for index, word in enumerate(words[:-1]):
        if is_video_file(word):  # All that follows a video's name is its label.
            name, _, label = line.partition(word)
            if len(words) > index + 2 and all(map(str.isdigit, words[index + 1 :])):
                raise Depth2ActionError(f"{where}: a video can have only one label")
            return (name + word).replace("\\", "/"), label.strip()
    if not (match := _LINE.fullmatch(line[:_MAX_LINE])):
        raise Depth2ActionError(f"{where}: expected a path, a space and a label")
    return match["name"].replace("\\", "/"), match["label"]


def _folder_with(file: Path, names: Sequence[str]) -> Path:
    """Return the folder that the names are relative to, such as `videos` beside the list."""
    base, sample = _base(file), names[:: len(names) // _SAMPLED + 1]
    folders = [file.parent, base, *subfolders(base)]
    counts = {f: sum(os.path.exists(f / name) for name in sample) for f in folders}
    best = [folder for folder in counts if counts[folder] == max(counts.values())]
    if len(best) > 1 and best[0] not in (file.parent, base):
        # With `videos_train` and `videos_val`, the list's own name tells.
        sides = set(map(side_of, re.findall(r"[a-z]+", file.stem.lower()))) - {""}
        own = [folder for folder in best if side_of(folder.name) in sides]
        if len(own) != 1:
            raise Depth2ActionError(
                f"The videos of {file} could be those in {best[0]} or in {best[1]}. "
                "Put the list in the right one."
            )
        return own[0]
    return best[0]


def _read_kinetics(file: Path) -> Iterator[Entry]:
    """Find each row's video below the list, cut as ID_000010_000020 or whole as ID."""
    base = _base(file)
    paths = {stem(name): f"{base}/{name}" for name in find_videos(base)}
    _, columns, rows = read_table(file, _KINETICS_COLUMNS, [{"id", "start", "end"}], "of Kinetics")
    entries = []
    for line, cells in rows:
        row, where = {name: cells[index] for name, index in columns.items()}, f"{file}, line {line}"
        source, span = row["id"].lstrip("'"), read_span(row, where)
        if not (
            re.fullmatch(r"[\w-]+", source) and span.start.is_integer() and span.end.is_integer()
        ):
            raise Depth2ActionError(f"{where}: expected a YouTube id, and times in whole seconds")
        name = f"{source}_{span.start:06.0f}_{span.end:06.0f}"
        if name in paths or source not in paths:
            clip = Clip(name, paths.get(name, f"{base}/{name}.mp4"))
        else:
            clip = Clip(source + span.suffix, paths[source], span=span)
        clip = clip._replace(label=row.get("label", ""), group=source)
        entries.append(Entry(clip, side_of(row.get("split", "")), where))
    ranges = [entry.clip for entry in entries if entry.clip.span != WHOLE]
    are_whole = any(map(_is_longer_than_its_range, ranges[:: len(ranges) // _SAMPLED + 1]))
    for entry in entries:
        clip = entry.clip
        if clip.span != WHOLE and not are_whole:  # They were cut, and named by the id alone.
            entry = entry._replace(clip=clip._replace(name=clip.group, span=WHOLE))
        yield entry


def _is_longer_than_its_range(clip: Clip) -> bool:
    from storage.media.decoder import open_video

    with suppress(BadVideoError), open_video(clip.path) as file:
        return file.header(WHOLE).seconds > clip.span.end - clip.span.start + 1
    return False
