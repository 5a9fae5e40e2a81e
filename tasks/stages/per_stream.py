"""The stages that make one artifact for each split and stream."""

from collections.abc import Callable
from typing import ClassVar

import luigi

from configs.settings import Stream
from tasks.running import history
from tasks.running.progress import say
from tasks.stages.per_split import SplitStage, narrow
from tasks.stages.stage import Needs, Stage


class StreamStage(SplitStage):
    stream = luigi.OptionalParameter(default=None, description="only this stream")

    unit = "fit"
    needs: ClassVar[Needs] = "fit"

    def fit(self) -> None:
        raise NotImplementedError

    def streams(self) -> list[str]:
        return list(self.job.settings.streams)

    def choices(self) -> list[dict[str, object]]:
        return [{"stream": name} for name in narrow("--stream", self.stream, self.streams())]

    def sibling[S: Stage](self, stage: type[S]) -> S:
        return self.spawn(stage, split=self.split, stream=self.stream)

    @property
    def definition(self) -> Stream:
        return self.job.settings.streams[str(self.stream)]

    def work(self, advance: Callable[[], None]) -> None:
        from threadpoolctl import threadpool_limits

        if self.path.exists():
            say(f"{self.path} is damaged: rebuilding it")
        with history.timed(self.job.root, self.ledgers()[0]), threadpool_limits(self.cores):
            self.fit()
        advance()
