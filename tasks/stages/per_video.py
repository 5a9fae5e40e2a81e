"""The stages that work video by video, a shard of videos to a task."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Self

import luigi
from luigi.task_register import Register

from configs.errors import Depth2ActionError
from storage.cache.keys import derive_key
from storage.weights import Weights
from tasks.running import history
from tasks.running.progress import say
from tasks.stages.parameters import PartNumber
from tasks.stages.stage import Stage
from tasks.steps.step import Step, outstanding
from tasks.steps.workspace import Video, Workspace


class ShardedStage(Stage):
    shard = PartNumber(default=None, description="only this shard, from 0")
    needed_by = luigi.Parameter(default="", description="only what this later stage still needs")

    unit = "video"
    previous: ClassVar[type[ShardedStage] | None] = None

    @classmethod
    def steps(cls, workspace: Workspace) -> list[Step]:
        raise NotImplementedError

    @property
    def priority(self) -> int:  # type: ignore[override]
        """Finish a stage before the next: bad videos show early, and one bar runs at a time."""
        return 10 - len(self._earlier())

    def parts(self) -> list[Self]:
        count = len(self.job.shards)
        if self.shard is None:
            return [self.spawn(type(self), shard=n, needed_by=self.needed_by) for n in range(count)]
        if not 0 <= self.shard < count:
            raise Depth2ActionError(f"--shard is {self.shard}, and must be from 0 to {count - 1}")
        return [self]

    def inputs(self) -> list[Stage]:
        # Every earlier stage, as a step may reach past the one just before it.
        goal = self._goal()
        stages = on_the_way(self._earlier(), goal.steps(self.job.workspace))
        return [self.spawn(stage, shard=self.shard, needed_by=goal.__name__) for stage in stages]

    def arguments(self, **replaced: str) -> list[str]:
        return super().arguments(**{"needed_by": self.needed_by, **replaced})

    def remaining(self) -> int:
        return sum(map(len, self._todo().values()))

    def check(self) -> None:
        if not issubclass(self._goal(), ShardedStage) and self.previous:
            self.job.check_trainable()  # before hours go into a run that can't be scored

    def work(self, advance: Callable[[], None]) -> None:
        for step, videos in self._todo().items():
            for video in videos:
                if step.path(video).exists():
                    say(f"{step.path(video)} is damaged: rebuilding it")
            with history.timed(self.job.root, self._ledger(step)):
                for _ in step.process(videos):
                    advance()
        if not self.job.usable(self.job.videos):
            raise Depth2ActionError(f"None of the videos in {self.job.location} can be used")

    def artifacts(self) -> list[Path]:
        videos = self._videos()
        return [step.path(video) for step in self._used_steps() for video in videos]

    def ledgers(self) -> list[str]:
        return [self._ledger(step) for step in self._used_steps()]

    def weights(self) -> list[Weights]:
        return [weights for step in self._todo() for weights in step.weights]

    def expected_bytes(self) -> float:
        return sum(step.expected_total(videos) for step, videos in self._todo().items())

    def _videos(self) -> list[Video]:
        assert self.shard is not None
        return self.job.usable(self.job.shards[self.shard])

    def _goal(self) -> Any:
        """The stage for whose sake this one runs: one with `steps`."""
        return Register.get_task_cls(self.needed_by or self.task_family)

    def _used_steps(self) -> list[Step]:
        """Its steps that lie on the way to the goal."""
        workspace = self.job.workspace
        used = {earlier for step in self._goal().steps(workspace) for earlier in step.lineage()}
        return [step for step in self.steps(workspace) if step in used]

    def _todo(self) -> dict[Step, list[Video]]:
        workspace, goal = self.job.workspace, self._goal()
        work = workspace.look(
            (goal, self.shard), lambda: outstanding(goal.steps(workspace), self._videos())
        )
        return {step: videos for step, videos in work.items() if step.stage == self.folder}

    def _ledger(self, step: Step) -> str:
        return derive_key(self.job.name, step.recipe)

    @classmethod
    def _earlier(cls) -> list[type[ShardedStage]]:
        return cls.previous.chain() if cls.previous else []

    @classmethod
    def chain(cls) -> list[type[ShardedStage]]:
        """The stages before it, and itself."""
        return [*cls._earlier(), cls]


def on_the_way(stages: list[type[ShardedStage]], goals: list[Step]) -> list[type[ShardedStage]]:
    """Those of `stages` that have a step in the lineage of `goals`."""
    used = {step.stage for goal in goals for step in goal.lineage()}
    return [stage for stage in stages if stage.folder in used]
