"""The stages that make one artifact for each split and stream."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import ClassVar, Self

import luigi

from configs.errors import Depth2ActionError, some
from storage.artifacts import Writer, create, finished_size
from storage.keys import KEY_LENGTH, derive_key
from tasks import history
from tasks.features import FeaturesStep
from tasks.parameters import PartNumber
from tasks.progress import say
from tasks.stage import S, Stage
from tasks.workspace import Video


class FittedStage(Stage):
    """Keys cover the usable videos only, so they are final once the frames have been extracted."""

    split = PartNumber(default=None, description="only this split, from 1")
    stream = luigi.OptionalParameter(default=None, description="only this stream")

    unit = "fit"
    needs = "fit"
    version: ClassVar[int]

    @property
    def options(self) -> dict[str, object]:
        """The settings that the output depends on, beside those of the features."""
        raise NotImplementedError

    def depends_on(self) -> object:
        """The inputs that the output depends on."""
        raise NotImplementedError

    def fit(self) -> None:
        raise NotImplementedError

    def parts(self) -> list[Self]:
        job = self.job
        self.check()
        splits = _narrow("--split", self.split, list(job.protocol.splits))
        streams = _narrow("--stream", self.stream, list(job.settings.streams))
        if self.is_part:
            return [self]
        return [self.spawn(type(self), split=n, stream=name) for n in splits for name in streams]

    def sibling(self, stage: type[S]) -> S:
        return self.spawn(stage, split=self.split, stream=self.stream)

    @property
    def features(self) -> FeaturesStep:
        return FeaturesStep.of(self.job.workspace, self.job.settings.streams[str(self.stream)])

    def training_videos(self) -> list[Video]:
        """Ordered by file, so that neither labels nor the order of a list change a fit."""
        videos = self.job.usable(self.job.protocol.splits[self.split or 0].train)
        if len({video.label for video in videos}) < 2:
            raise Depth2ActionError(
                f"Too few clips: split {self.split} must train on two classes, and has usable "
                f"videos of: {some({video.label for video in videos}) or 'none'}"
            )
        return sorted(videos, key=lambda video: (video.file, video.label))

    def test_videos(self) -> list[Video]:
        return self.job.usable(self.job.protocol.splits[self.split or 0].test)

    @property
    def path(self) -> Path:
        def derive() -> Path:
            key = derive_key(self.version, self.options, self.features.recipe, self.depends_on())
            return self.job.root / self.folder / f"{self.features.prefix}{key}.h5"

        return self.job.workspace.once((self.task_id, self.job.workspace.skipped_files()), derive)

    def create(self, **facts: object) -> AbstractContextManager[Writer]:
        return create(
            self.path,
            stage=self.folder,
            location=f"{self.folder}/{self.path.name}",
            settings={**self.features.recipe, self.folder: self.options},
            dataset=self.job.workspace.dataset,
            split=self.split,
            **facts,
        )

    def check(self) -> None:
        self.job.check_trainable()

    def remaining(self) -> int:
        return int(not finished_size(self.path))

    def work(self, advance: Callable[[], None]) -> None:
        from threadpoolctl import threadpool_limits

        if self.path.exists():
            say(f"{self.path} is damaged: rebuilding it")
        cores = self.job.workspace.share.cores
        with history.timed(self.job.root, self.ledgers()[0]), threadpool_limits(cores):
            self.fit()
        advance()

    def artifacts(self) -> list[Path]:
        return [self.path]

    def ledgers(self) -> list[str]:
        return [self.path.stem[-KEY_LENGTH:]]


def _narrow(flag: str, chosen: object, valid: list[object]) -> list[object]:
    if chosen is not None and chosen not in valid:
        raise Depth2ActionError(f"{flag} is {chosen}, and must be one of: {some(valid, most=20)}")
    return valid if chosen is None else [chosen]
