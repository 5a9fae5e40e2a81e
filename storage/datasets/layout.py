"""Decide which level of a folder's paths is the label, which the group and which the split."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from configs.errors import join_first
from storage.datasets.dataset import Dataset, side_of, split_by_side
from storage.datasets.names import are_numbered_people, are_takes
from storage.media.files import stem

# A clip's last folder may only say what kind of pictures it holds.
_KINDS = ("depth", "rgb", "color", "colour", "frames", "images", "img")


def with_layout(dataset: Dataset, layout: str) -> Dataset:
    """Read the paths by the user's `data.layout`, such as "group/label"."""
    roles = layout.split("/")
    paths = [[*clip.name.split("/")[:-1], stem(clip.name)] for clip in dataset.clips]
    source = "data.layout" if "group" in roles else ""
    return _apply(replace(dataset, groups_from=source), roles, paths)


def with_guessed_layout(dataset: Dataset) -> Dataset:
    """Take the first level that varies for the label, unless another could be it too."""
    paths = [_folders(clip.name) for clip in dataset.clips]
    levels = [
        [path[index] if index < len(path) else "" for path in paths]
        for index in range(max(map(len, paths)))
    ]
    roles = ["_"] * len(levels)
    if (index := _side_level(levels)) is not None:
        roles[index] = "split"
    free = [index for index, role in enumerate(roles) if role == "_"]
    varying = [index for index in free if len(set(levels[index])) > 1] or free[-1:]
    if not varying:
        return _apply(dataset, [*roles, "label"], paths)

    top, *deeper = varying
    candidates = [top, *(index for index in deeper if _could_be_labels(levels[index], levels[top]))]
    people = [index for index in candidates if are_numbered_people(levels[index])]
    others = [index for index in candidates if index not in people] or people
    if others == people and len(people) == 1:
        problem = (
            f"The folders {join_first(sorted(set(levels[people[0]])))} look like people. Say what "
            "each level is, as in --set data.layout=group/label, or data.layout=label if these are "
            "the classes."
        )
        return replace(dataset, untrainable=problem)
    if len(others) > 1:
        return replace(dataset, untrainable=_ambiguity(levels, roles, *others[:2]))
    roles[others[0]] = "label"
    if people and others[0] not in people:
        roles[people[0]] = "group"
        note = f"The folders were read as {'/'.join(roles)}. To change that, set data.layout."
        dataset = replace(dataset, notes=[note])
    return _apply(dataset, roles, paths)


def _folders(name: str) -> list[str]:
    *folders, own = name.split("/")
    return folders[:-1] if own.lower() in _KINDS and len(folders) > 1 else folders


def _side_level(levels: Sequence[Sequence[str]]) -> int | None:
    """Return the level whose folders are `train` and `test`, if any."""
    for index, names in enumerate(levels):
        sides = list(map(side_of, names))
        if index == 0:
            # A class may itself be called "train", so it needs folders below, or nothing beside it.
            below = levels[1] if len(levels) > 1 else [""] * len(names)
            if all(sides) or any(side and inner for side, inner in zip(sides, below, strict=True)):
                return index
        elif len(set(sides) - {""}) > 1:
            return index
    return None


def _could_be_labels(names: Sequence[str], tops: Sequence[str]) -> bool:
    """Return whether most of these names recur under several top folders, and count nothing."""
    tops_of = defaultdict(set)
    for name, top in zip(names, tops, strict=True):
        tops_of[name.casefold()].add(top)
    recurring = [name for name in names if name and len(tops_of[name.casefold()]) > 1]
    if 2 * len(recurring) <= len(names) or len(set(recurring)) < 2:
        return False
    # A numbered folder that holds one clip is a take.
    has_one_each = len(set(zip(names, tops, strict=True))) == len(names)
    return not (are_takes(names) or (has_one_each and all(map(str.isdigit, names))))


def _ambiguity(levels: Sequence[Sequence[str]], roles: list[str], first: int, second: int) -> str:
    def choice(label: int, group: int) -> str:
        chosen = {label: "label", group: "group"}
        layout = "/".join(chosen.get(index, role) for index, role in enumerate(roles))
        classes = join_first(sorted(set(levels[label]) - {""}))
        return f"  --set data.layout={re.sub('(/_)+$', '', layout)} for the classes {classes}"

    return "\n".join(
        [
            "Two levels of folders could be the label. Give one of:",
            choice(first, second),
            choice(second, first),
        ]
    )


def _apply(dataset: Dataset, roles: Sequence[str], paths: Sequence[Sequence[str]]) -> Dataset:
    rows = [defaultdict(str, zip(roles, path, strict=False)) for path in paths]
    pairs = list(zip(dataset.clips, rows, strict=True))
    clips = [clip._replace(label=row["label"], group=row["group"]) for clip, row in pairs]
    sides = [side_of(row["split"]) for row in rows]
    dataset = replace(dataset, clips=clips, splits=(), untrainable="")
    if "split" in roles and (strays := [c.name for c, row in pairs if not side_of(row["split"])]):
        return replace(dataset, untrainable=f"Under neither train nor test: {join_first(strays)}")
    for role, kind in (("label", "class"), ("group", "group")):
        if role in roles and (loose := [clip.name for clip, row in pairs if not row[role]]):
            return replace(dataset, untrainable=f"In no {kind} folder: {join_first(loose)}")
    return replace(dataset, splits=split_by_side(sides))
