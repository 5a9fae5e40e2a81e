"""The stages whose parts each make one artifact from a split's training videos."""

from collections import Counter
from contextlib import AbstractContextManager
from itertools import product
from pathlib import Path
from typing import ClassVar, Self

from configs.errors import Depth2ActionError, join_first
from models.classifiers.folds import assign_folds
from storage.cache.artifacts import Writer, create, finished_size
from storage.cache.keys import KEY_LENGTH, derive_key
from tasks.running.splits import SplitVideos, linked_groups
from tasks.running.video import Video
from tasks.stages.parameters import PartNumber
from tasks.stages.stage import Stage
from tasks.steps.step import Step


class SplitStage(Stage):
    """Keys cover the usable videos only, so they are final once all the videos have been read."""

    split = PartNumber(
        default=None, description="only this split, from 1. Cross-validation's 0 is all clips"
    )

    version: ClassVar[int]

    @property
    def step(self) -> Step:
        """The step whose artifacts this stage works with."""
        raise NotImplementedError

    @property
    def prefix(self) -> str:
        """The start of the output file's name."""
        return self.step.prefix

    @property
    def options(self) -> dict[str, object]:
        """The settings that the output depends on, besides those of `step`."""
        raise NotImplementedError

    def depends_on(self) -> object:
        """Return the inputs that the output depends on, which go into its key."""
        raise NotImplementedError

    def parts(self) -> list[Self]:
        combinations = list(product(self.splits(), self.choices()))
        if self.is_part and combinations:
            return [self]
        return [self.make_task(type(self), split=number, **flags) for number, flags in combinations]

    def choices(self) -> list[dict[str, object]]:
        """Return the other flags of each of its parts within one split."""
        return [{}]

    def splits(self) -> list[int]:
        """Return the numbers of the splits that this task covers."""
        self.check()
        numbers = self.job.fitted_splits
        if self.split not in (None, *numbers) and not self.is_root:
            return []  # Skipped videos have left fewer folds than there were when it was planned.
        return filter_by_flag("--split", self.split, numbers)

    @property
    def _sides(self) -> SplitVideos:
        assert self.split is not None
        return self.job.protocol.fits[self.split]

    def training_videos(self) -> list[Video]:
        """Return the training videos sorted by file, so that no fit depends on listing order."""
        videos = self.job.usable(self._sides.train)
        if len({video.label for video in videos}) < 2:
            raise Depth2ActionError(
                f"Too few clips: split {self.split} must train on two classes, and has usable "
                f"videos of: {join_first({video.label for video in videos}) or 'none'}"
            )
        return sorted(videos, key=lambda video: (video.file, video.label))

    def test_videos(self) -> list[Video]:
        return self.job.usable(self._sides.test)

    def split_videos(self) -> list[Video]:
        """Return the training and test videos sorted by file, with copies of one file once."""
        by_file = {video.file: video for video in self.training_videos() + self.test_videos()}
        return [by_file[file] for file in sorted(by_file)]

    def validation_videos(self, share: float) -> list[Video]:
        """Return about `share` of the training videos, in whole groups that no class needs."""
        if not share:
            return []
        videos = self.training_videos()
        labels, groups = [video.label for video in videos], linked_groups(videos)
        folds = assign_folds(labels, groups, round(1 / share), self.job.settings.seed)
        left = Counter(label for label, fold in zip(labels, folds, strict=True) if fold != 0)
        needed = {group for label, group in zip(labels, groups, strict=True) if not left[label]}
        rows = zip(videos, groups, folds, strict=True)
        return [video for video, group, fold in rows if fold == 0 and group not in needed]

    @property
    def path(self) -> Path:
        def derive() -> Path:
            key = derive_key(self.version, self.options, self.step.recipe, self.depends_on())
            return self.job.root / self.folder / f"{self.prefix}{key}.h5"

        return self.job.workspace.memoize((self.task_id, self.job.skipped_files()), derive)

    def create(
        self, path: Path | None = None, /, **attributes: object
    ) -> AbstractContextManager[Writer]:
        path = path or self.path
        return create(
            path,
            stage=self.folder,
            location=f"{self.folder}/{path.name}",
            settings={**self.step.recipe, self.folder: self.options},
            dataset=self.job.cache.dataset,
            split=self.split,
            **attributes,
        )

    def check(self) -> None:
        self.job.check_trainable()

    def remaining(self) -> int:
        return int(not finished_size(self.path))

    def artifacts(self) -> list[Path]:
        return [self.path]

    def timing_keys(self) -> list[str]:
        return [self.path.stem[-KEY_LENGTH:]]


def filter_by_flag[T](flag: str, chosen: T | None, valid: list[T]) -> list[T]:
    """Return the value given for a flag, or all the `valid` ones if none was given."""
    if chosen is not None and chosen not in valid:
        raise Depth2ActionError(
            f"{flag} is {chosen}, and must be one of: {join_first(valid, max_count=20)}"
        )
    return valid if chosen is None else [chosen]
