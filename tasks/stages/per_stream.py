"""The stages that make one artifact for each split and stream."""

from collections.abc import Callable
from typing import ClassVar

import luigi

from configs.settings import Stream
from tasks.running import history
from tasks.running.progress import log
from tasks.stages.per_split import SplitStage, filter_by_flag
from tasks.stages.stage import SlurmSection, Stage


class StreamStage(SplitStage):
    stream = luigi.OptionalParameter(default=None, description="only this stream")

    unit = "fit"
    slurm_section: ClassVar[SlurmSection] = "fit"

    def fit(self) -> None:
        raise NotImplementedError

    def streams(self) -> list[str]:
        return list(self.job.settings.streams)

    def choices(self) -> list[dict[str, object]]:
        return [
            {"stream": name} for name in filter_by_flag("--stream", self.stream, self.streams())
        ]

    def sibling[S: Stage](self, stage: type[S]) -> S:
        """Return another stage's task for the same split and stream."""
        return self.make_task(stage, split=self.split, stream=self.stream)

    @property
    def stream_settings(self) -> Stream:
        return self.job.settings.streams[str(self.stream)]

    def work(self, advance: Callable[[], None]) -> None:
        from threadpoolctl import threadpool_limits

        if self.path.exists():
            log(f"{self.path} is damaged: rebuilding it")
        with history.timed(self.job.root, self.timing_keys()[0]), threadpool_limits(self.cores):
            self.fit()
        advance()
