"""What every dataset reader returns."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from configs.errors import Depth2ActionError, join_first
from storage.media.files import find_videos, stem
from storage.media.header import WHOLE, Span
from storage.tables import read_text


class Clip(NamedTuple):
    """A video that a dataset lists. Clips with one `group` never go on both sides of a fold."""

    name: str
    path: str
    label: str = ""
    group: str = ""
    joints: str = ""  # This is the path of its skeleton, if it has one.
    span: Span = WHOLE


class Split(NamedTuple):
    """The training and test clips, as indices into the dataset's clips."""

    train: Sequence[int]
    test: Sequence[int]


@dataclass(frozen=True)
class Dataset:
    """A dataset. With no `splits` it is cross-validated, unless `untrainable` says why not."""

    clips: list[Clip]
    splits: Sequence[Split] = ()
    official: bool = False  # Whether the splits are a benchmark's, rather than the user's.
    untrainable: str = ""
    notes: Sequence[str] = ()
    is_complete: bool = True  # Whether official splits have all the clips that they should.
    split_numbers: Sequence[int] = ()  # The splits' official numbers, if some may be missing.
    left_out: Mapping[str, str] = field(default_factory=dict)  # Why each path is not a clip.
    groups_from: str = ""  # Where the user gave the groups, if anywhere.
    is_folder: bool = False

    @property
    def numbered_splits(self) -> dict[int, Split]:
        numbers = self.split_numbers or range(1, len(self.splits) + 1)
        return dict(zip(numbers, self.splits, strict=True))


TRAIN, VALIDATION, TEST = "train", "validation", "test"
_SIDE = re.compile(
    r"(?:(?:videos?|data|clips|(?:raw)?frames)[ _-])?"
    r"(?:(?P<train>train(?:ing)?)|(?P<test>test(?:ing)?)"
    r"|(?P<validation>dev|val|valid|validate|validation))"
    r"(?:[ _-]?(?:set|data|split|videos|clips|\d\d))?"
)


def side_of(name: str) -> str:
    """Return the side that a name such as `Train`, `val` or `test_set` stands for, or ""."""
    match = _SIDE.fullmatch(name.lower())
    return str(match.lastgroup) if match else ""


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


def official_splits(
    splits: Mapping[int, tuple[list[Clip], list[Clip]]], sizes: Sequence[int]
) -> Dataset:
    """Join numbered (train, test) lists over one list of clips.

    `sizes` has how many clips each of the complete splits lists.
    """
    for number, (train, test) in splits.items():
        if both := sorted({clip.name for clip in train} & {clip.name for clip in test}):
            raise Depth2ActionError(
                f"Split {number} lists these for both training and testing: {join_first(both)}"
            )
    positions: dict[Clip, int] = {}

    def indices_of(clips: list[Clip]) -> list[int]:
        return [positions.setdefault(clip, len(positions)) for clip in clips]

    numbers = sorted(splits)
    indexed = [Split(*map(indices_of, splits[number])) for number in numbers]
    found = [len({*split.train, *split.test}) for split in indexed]
    is_complete = found == list(sizes)
    counts = join_first(f"{count:,} in split {n}" for n, count in zip(numbers, found, strict=True))
    note = (
        f"The lists are incomplete, so the accuracy does not compare with published ones. Of "
        f"{sizes[0]:,} clips, they have {counts}."
    )
    return Dataset(
        list(positions),
        indexed,
        official=True,
        notes=[] if is_complete else [note],
        is_complete=is_complete,
        split_numbers=numbers,
    )


def leave_out(clips: list[Clip], folds: Iterable[Collection[str]], official_count: int) -> Dataset:
    """Make a split for each fold of groups, which tests on them and trains on all the others."""
    sides = ([TEST if clip.group in fold else TRAIN for clip in clips] for fold in folds)
    splits = {n: split for n, each in enumerate(sides, start=1) for split in split_by_side(each)}
    if not splits:
        return Dataset(
            clips, untrainable="The protocol needs people to train on and others to test"
        )
    notes = []
    if len(clips) != official_count:
        notes.append(f"Found {len(clips)} of the protocol's {official_count} sequences.")
    return Dataset(
        clips,
        list(splits.values()),
        official=True,
        notes=notes,
        is_complete=not notes,
        split_numbers=list(splits),
    )


def read_lines(path: Path) -> list[str]:
    return [line.strip() for line in read_text(path).splitlines() if line.strip()]
