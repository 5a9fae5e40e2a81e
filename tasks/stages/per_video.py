"""The base of the stages that work video by video, with a shard of videos to a task."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Self

import luigi
from luigi.task_register import Register

from configs.errors import Depth2ActionError
from storage.cache.keys import derive_key
from storage.weights import Weights
from tasks.running import history
from tasks.running.progress import log
from tasks.running.video import Video
from tasks.stages.parameters import PartNumber
from tasks.stages.stage import Artifact, Stage
from tasks.steps.step import Step
from tasks.steps.workspace import Workspace


class VideoStage(Stage):
    """Run the steps whose `stage` is this task's `folder`. Their inputs decide what it requires.

    Its goal is the stage that `--needed-by` names, or else itself. It makes only the artifacts
    that the goal still needs.
    """

    shard = PartNumber(default=None, description="only this shard, from 0")
    needed_by = luigi.Parameter(default="", description="only what this later stage still needs")

    unit = "video"

    @classmethod
    def steps(cls, workspace: Workspace) -> list[Step]:
        """Return the steps whose artifacts it must have, if it is the goal."""
        raise NotImplementedError

    @staticmethod
    def leading_to(steps: Iterable[Step]) -> list[type[VideoStage]]:
        """Return the stages of these steps and of all before them, in the pipeline's order."""
        folders = {earlier.stage for step in steps for earlier in step.lineage()}
        return [stage for stage in VideoStage.__subclasses__() if stage.folder in folders]

    @property
    def priority(self) -> int:  # type: ignore[override]
        """Finish each stage before the next, so that bad videos show early and one bar runs."""
        stages = VideoStage.__subclasses__()
        return len(stages) - [stage.folder for stage in stages].index(self.folder)

    def parts(self) -> list[Self]:
        count = len(self.job.shards)
        if self.shard is None:
            return [
                self.make_task(type(self), shard=n, needed_by=self.needed_by) for n in range(count)
            ]
        if not 0 <= self.shard < count:
            raise Depth2ActionError(f"--shard is {self.shard}, and must be from 0 to {count - 1}")
        return [self]

    def inputs(self) -> list[Stage]:
        stages = self.leading_to(earlier for step in self._used_steps() for earlier in step.inputs)
        goal = self._goal().__name__
        return [self.make_task(stage, shard=self.shard, needed_by=goal) for stage in stages]

    def arguments(self, **replaced: str) -> list[str]:
        return super().arguments(**{"needed_by": self.needed_by, **replaced})

    def remaining(self) -> int:
        return sum(map(len, self._todo().values()))

    def check(self) -> None:
        """Stop a training run early if too many videos have proved unusable."""
        is_for_training = not issubclass(self._goal(), VideoStage)
        if is_for_training and any(step.inputs for step in self._used_steps()):
            self.job.check_trainable()

    def work(self, advance: Callable[[], None]) -> None:
        cache = self.job.cache
        for step, videos in self._todo().items():
            for video in videos:
                if cache.path(step, video).exists():
                    log(f"{cache.path(step, video)} is damaged: rebuilding it")
            with history.timed(self.job.root, self._timing_key(step)):
                for _ in cache.make(step, videos):
                    advance()
        if not self.job.usable(self.job.videos):
            raise Depth2ActionError(f"None of the videos in {self.job.location} can be used")

    def artifacts(self) -> list[Path]:
        cache, videos = self.job.cache, self._videos()
        return [cache.path(step, video) for step in self._used_steps() for video in videos]

    def describe_artifacts(self) -> list[Artifact]:
        """Copies of one file share an artifact, which is listed for each of them."""
        job, found = self.job, []
        clips = job.clips_of(self._videos())
        for step in self._used_steps():
            streams = ",".join(job.streams_reading(step))
            found += [Artifact(job.cache.path(step, v), v.name, v.label, streams) for v in clips]
        return found

    def timing_keys(self) -> list[str]:
        return [self._timing_key(step) for step in self._used_steps()]

    def weights(self) -> list[Weights]:
        return [weights for step in self._todo() for weights in step.weights]

    def expected_bytes(self) -> float:
        return sum(self.job.cache.expected_bytes(*each) for each in self._todo().items())

    def _videos(self) -> list[Video]:
        assert self.shard is not None
        return self.job.usable(self.job.shards[self.shard])

    def _goal(self) -> Any:
        """Return the class of the goal stage, which has a `steps` method."""
        return Register.get_task_cls(self.needed_by or self.task_family)

    def _used_steps(self) -> list[Step]:
        """Return this stage's steps that the goal depends on."""
        goals = self._goal().steps(self.job.workspace)
        used = {earlier: None for step in goals for earlier in step.lineage()}
        return [step for step in used if step.stage == self.folder]

    def _todo(self) -> dict[Step, list[Video]]:
        job, goal = self.job, self._goal()
        work = job.cached_read(
            (goal, self.shard),
            lambda: job.cache.outstanding(goal.steps(job.workspace), self._videos()),
        )
        return {step: videos for step, videos in work.items() if step.stage == self.folder}

    def _timing_key(self, step: Step) -> str:
        return derive_key(self.job.name, step.recipe)
