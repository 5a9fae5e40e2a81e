"""The stages that make one artifact for each split and stream."""

from collections.abc import Callable
from typing import ClassVar, Self

import luigi

from configs.settings import Stream
from tasks.running import history
from tasks.running.progress import say
from tasks.stages.per_split import SplitStage, narrow
from tasks.stages.stage import Needs, Stage


class FittedStage(SplitStage):
    stream = luigi.OptionalParameter(default=None, description="only this stream")

    unit = "fit"
    needs: ClassVar[Needs] = "fit"

    def fit(self) -> None:
        raise NotImplementedError

    def streams(self) -> list[str]:
        return list(self.job.settings.streams)

    def parts(self) -> list[Self]:
        splits = self.splits()
        streams = narrow("--stream", self.stream, self.streams())
        if self.is_part and splits:
            return [self]
        return [self.spawn(type(self), split=n, stream=name) for n in splits for name in streams]

    def sibling[S: Stage](self, stage: type[S]) -> S:
        return self.spawn(stage, split=self.split, stream=self.stream)

    @property
    def definition(self) -> Stream:
        return self.job.settings.streams[str(self.stream)]

    def work(self, advance: Callable[[], None]) -> None:
        from threadpoolctl import threadpool_limits

        if self.path.exists():
            say(f"{self.path} is damaged: rebuilding it")
        cores = self.job.workspace.share.cores
        with history.timed(self.job.root, self.ledgers()[0]), threadpool_limits(cores):
            self.fit()
        advance()
