"""Which videos train and which are tested: the dataset's own splits, or cross-validation."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from configs.errors import Depth2ActionError, join_first
from configs.settings import Data, Settings
from models.classifiers.folds import assign_folds, join_groups
from storage.datasets.dataset import Dataset
from storage.media.header import WHOLE
from tasks.running.groups import Likeness, by_recording, find_groups
from tasks.running.video import Video

ALL_CLIPS = 0  # After cross-validation, this split trains the saved model and tests nothing.


@dataclass(frozen=True)
class SplitVideos:
    train: list[Video]
    test: list[Video]


@dataclass(frozen=True)
class Protocol:
    description: str
    splits: dict[int, SplitVideos]  # They are numbered from 1.
    notes: list[str]
    all_clips: SplitVideos | None = None  # Only cross-validation has this.

    @property
    def fits(self) -> dict[int, SplitVideos]:
        """Every split that a model is trained on."""
        return self.splits | ({ALL_CLIPS: self.all_clips} if self.all_clips else {})

    def pools[T](self, by_split: Sequence[T]) -> list[Sequence[T]]:
        """Return the sets of splits whose test videos are scored together, to be averaged.

        Folds are pooled, since a small fold would otherwise count as much as a large one.
        """
        return [by_split] if self.all_clips else [[each] for each in by_split]


def choose_protocol(
    dataset: Dataset, videos: list[Video], settings: Settings, likeness: Callable[[], Likeness]
) -> Protocol:
    """Return the splits. `videos` are all the clips or, for cross-validation, the usable ones.

    `likeness` reads the videos, so it is called only if groups have to be found.
    """
    _check_labels(videos)
    notes, all_clips = [*dataset.notes, *_label_conflicts(videos)], None
    has_groups = any(video.group for video in videos)
    if dataset.splits:
        if settings.data.train_only:
            raise Depth2ActionError("data.train_only is for cross-validation, not a given split")
        if not has_groups:
            videos = by_recording(videos)
        splits = {
            number: SplitVideos([videos[i] for i in train], [videos[i] for i in test])
            for number, (train, test) in dataset.numbered_splits.items()
        }
        description = _describe_given(dataset, videos, settings.data)
        if not dataset.official:
            splits = {number: _without_overlap(split, notes) for number, split in splits.items()}
    else:
        kind = "group"
        if not has_groups:
            videos, kind, note = find_groups(videos, likeness())
            notes.append(note)
        splits = dict(enumerate(_cross_validate(videos, settings, notes), start=1))
        all_clips, description = SplitVideos(videos, []), f"{len(splits)}-fold cross-validation"
        if kind:
            description += f", by {kind}"
    if any(len({v.group.casefold() or v.digest for v in s.train}) < 2 for s in splits.values()):
        notes.append("A split trains on one group alone, so its probabilities are not calibrated.")
    chosen = {number: splits[number] for number in chosen_numbers(settings.data, splits)}
    return Protocol(description, chosen, notes, all_clips)


def _describe_given(dataset: Dataset, videos: Sequence[Video], data: Data) -> str:
    if not dataset.official:
        return "the given split"
    if not dataset.is_complete or not all(video.file for video in videos):
        return "the dataset's own splits, which are incomplete"
    numbers = chosen_numbers(data, dataset.numbered_splits)
    if len(numbers) < len(dataset.splits):
        return f"official split {' and '.join(map(str, numbers))}"
    return "the official splits"


def chosen_numbers(data: Data, available: Collection[int]) -> list[int]:
    if absent := sorted(set(data.splits or ()) - set(available)):
        raise Depth2ActionError(
            f"data.splits names split {absent[0]}, and there are only: {join_first(available)}"
        )
    return sorted(set(data.splits or available))


def linked_groups(videos: Sequence[Video]) -> list[int]:
    """Return each video's group number, after merging groups that share an identical file."""
    return join_groups([v.group.casefold() for v in videos], [v.digest for v in videos])


def _check_labels(videos: list[Video]) -> None:
    spellings = defaultdict(list)
    for label in sorted({video.label for video in videos}):
        spellings[label.casefold()].append(label)
    for variants in spellings.values():
        if len(variants) > 1:
            raise Depth2ActionError(
                f"The classes {' and '.join(map(repr, variants))} differ only in letter case. "
                "Spell them alike, or give them different names."
            )
    if len(spellings) < 2:
        raise Depth2ActionError(f"Training needs two classes, and all is {videos[0].label!r}")


def _label_conflicts(videos: list[Video]) -> list[str]:
    """Return a note that names any identical files whose labels differ."""
    copies = defaultdict(list)
    for video in videos:
        if video.digest:
            copies[video.digest].append(video)
    conflicts = [
        " and ".join(f"{video.name} ({video.label})" for video in same)
        for same in copies.values()
        if len({video.label for video in same}) > 1
    ]
    if not conflicts:
        return []
    listed = join_first(conflicts, separator="; ")
    return [f"Identical files have different labels, of which at most one is right: {listed}"]


def _without_overlap(split: SplitVideos, notes: list[str]) -> SplitVideos:
    tested = {video.digest for video in split.test} - {""}
    if copies := [video.name for video in split.train if video.digest in tested]:
        notes.append(f"Left out of training, as copies of test videos: {join_first(copies)}")
    tested_groups = {video.group.casefold() for video in split.test} - {""}
    if shared := tested_groups & {video.group.casefold() for video in split.train}:
        notes.append(
            f"The given split has these groups on both sides: {join_first(sorted(shared))}"
        )
    if one_sided := {v.label for v in split.train} ^ {v.label for v in split.test}:
        notes.append(
            f"These classes are on one side of the split only: {join_first(sorted(one_sided))}"
        )
    return SplitVideos([video for video in split.train if video.digest not in tested], split.test)


def _cross_validate(videos: list[Video], settings: Settings, notes: list[str]) -> list[SplitVideos]:
    train_only = {group.casefold() for group in settings.data.train_only}
    known = {video.group.casefold() for video in videos} - {""}
    if unknown := sorted(train_only - known):
        raise Depth2ActionError(
            f"data.train_only names {join_first(unknown)}, but the groups are: "
            + (join_first(sorted(known), max_count=20) or "none")
        )
    linked = list(zip(videos, linked_groups(videos), strict=True))
    names = defaultdict(set)
    for video, group in linked:
        names[group].add(video.group.casefold())
    if joined := [" + ".join(sorted(each)) for each in names.values() if len(each) > 1]:
        notes.append(f"Kept on one side, as they share identical files: {join_first(joined)}")
    reserved = {group for video, group in linked if video.group.casefold() in train_only}
    always_train = [video for video, group in linked if group in reserved]
    testable = [(video, group) for video, group in linked if group not in reserved]

    groups_of_class = defaultdict(set)
    for video, group in testable:
        groups_of_class[video.label].add(group)
    single_group = sorted(label for label, groups in groups_of_class.items() if len(groups) < 2)
    if len(groups_of_class) - len(single_group) < 2:
        message = (
            "Too few clips to cross-validate: two classes must each have two different clips, "
            "from different groups that may be tested."
        )
        if single_group:
            message += f" These do not: {join_first(single_group)}"
        if any(video.span != WHOLE for video in videos):
            message += (
                ". Ranges of one recording are one group, unless a group column says otherwise."
            )
        raise Depth2ActionError(message)
    if untrained := sorted(set(single_group) - {video.label for video in always_train}):
        notes.append(
            f"With one clip or group, never both trained on and tested: {join_first(untrained)}"
        )

    labels, groups = [video.label for video, _ in testable], [group for _, group in testable]
    folds = assign_folds(labels, groups, settings.data.folds, settings.seed)
    assigned = [(video, fold) for (video, _), fold in zip(testable, folds, strict=True)]
    splits = []
    for test_fold in sorted(set(folds)):
        train = [video for video, fold in assigned if fold != test_fold]
        test = [video for video, fold in assigned if fold == test_fold]
        splits.append(SplitVideos(train + always_train, test))
    return splits
