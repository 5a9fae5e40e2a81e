"""What every dataset reader returns."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from configs.errors import Depth2ActionError
from storage.media.files import find_videos, stem
from storage.tables import read_text


class Clip(NamedTuple):
    """A video that a dataset lists. Clips with one `group` never go on both sides of a fold."""

    name: str
    path: str
    label: str = ""
    group: str = ""
    joints: str = ""  # This is the path of its skeleton, if it has one.


class Split(NamedTuple):
    """The training and test clips, as indices into the dataset's clips."""

    train: Sequence[int]
    test: Sequence[int]


@dataclass(frozen=True)
class Dataset:
    """A dataset. With no `splits` it is cross-validated, unless `untrainable` says why not."""

    clips: list[Clip]
    splits: Sequence[Split] = ()
    official: bool = False
    untrainable: str = ""
    notes: Sequence[str] = ()


TRAIN, VALIDATION, TEST = "train", "validation", "test"
SIDES = {
    "train": TRAIN,
    "training": TRAIN,
    "val": VALIDATION,
    "valid": VALIDATION,
    "validation": VALIDATION,
    "test": TEST,
    "testing": TEST,
}


def split_by_side(sides: Sequence[str]) -> list[Split]:
    """Test on `test`, or else on `validation`, and train on the rest.

    Return no split if either side would be empty.
    """
    held_out = TEST if TEST in sides else VALIDATION
    train = [index for index, side in enumerate(sides) if side != held_out]
    test = [index for index, side in enumerate(sides) if side == held_out]
    return [Split(train, test)] if train and test else []


class Download:
    """An unpacked benchmark, in which videos are found by name wherever they lie."""

    def __init__(self, root: Path, instructions: str) -> None:
        self.root = root
        self.instructions = instructions
        names = find_videos(root) if root.is_dir() else ()
        self.paths = {stem(name): f"{root}/{name}" for name in names}
        if not self.paths:
            raise Depth2ActionError(f"No videos in {root}.\n{instructions}")

    def path(self, name: str) -> str:
        return self.paths.get(stem(name), f"{self.root}/{name}")

    def lists(self, pattern: str) -> list[Path]:
        """Return the annotation files that match `pattern`, up to two folders down."""
        found = (path for depth in range(3) for path in self.root.glob("*/" * depth + pattern))
        return sorted(path for path in found if not path.name.startswith("."))

    def without_lists(self, what: str) -> Dataset:
        clips = [Clip(path[len(str(self.root)) + 1 :], path) for path in self.paths.values()]
        return Dataset(clips, untrainable=f"No {what} in {self.root}.\n{self.instructions}")


def official_splits(splits: Iterable[tuple[list[Clip], list[Clip]]]) -> Dataset:
    """Join the (train, test) lists of several splits over one list of clips."""
    positions: dict[Clip, int] = {}

    def indices_of(clips: list[Clip]) -> list[int]:
        return [positions.setdefault(clip, len(positions)) for clip in clips]

    indexed = [Split(indices_of(train), indices_of(test)) for train, test in splits]
    return Dataset(list(positions), indexed, official=True)


def leave_out(clips: list[Clip], folds: Iterable[Collection[str]], official_count: int) -> Dataset:
    """Make a split for each fold of groups, which tests on them and trains on all the others."""
    sides = ([TEST if clip.group in fold else TRAIN for clip in clips] for fold in folds)
    splits = [split for each in sides for split in split_by_side(each)]
    if not splits:
        return Dataset(
            clips, untrainable="The protocol needs people to train on and others to test"
        )
    notes = []
    if len(clips) != official_count:
        notes.append(f"Found {len(clips)} of the protocol's {official_count} sequences.")
    return Dataset(clips, splits, official=True, notes=notes)


def read_lines(path: Path) -> list[str]:
    return [line.strip() for line in read_text(path).splitlines() if line.strip()]
