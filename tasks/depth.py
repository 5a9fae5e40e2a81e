"""Frames to depth."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import groupby, repeat
from operator import itemgetter
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from configs.errors import Depth2ActionError
from models.halves import to_half
from storage.artifacts import count_rows, read_arrays
from tasks.estimators import find_estimator
from tasks.flow import ComputeFlow
from tasks.frames import FramesStep
from tasks.sensor import SensorStep
from tasks.sharded import ShardedStage
from tasks.step import Step
from tasks.workspace import Video, Workspace

if TYPE_CHECKING:
    from models.depth.estimator import Estimator
    from models.runtime import Batcher
    from storage.video import Header

Tag = TypeVar("Tag")


class DepthStep(Step):
    stage = "depth"
    version = 1

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.upstream = FramesStep.of(workspace)
        self.entry = find_estimator(self.settings.depth.model, workspace.root)
        self.weights = self.entry.weights
        self.size = self.settings.depth.size or self.entry.size

    @property
    def options(self) -> dict[str, object]:
        return self.settings.depth.model_dump(exclude={"model"}) | {"size": self.size}

    @cached_property
    def estimator(self) -> "Estimator":
        return self.entry.load(*(weights.fetch() for weights in self.weights))

    @cached_property
    def batcher(self) -> "Batcher":
        from models.runtime import Batcher

        runtime = self.workspace.runtime(self.settings.depth.precision)
        runtime.adopt(self.estimator.network, cast=False)
        size, map_size = self.size, self.settings.depth.map_size
        return Batcher(
            lambda frames: (self.estimator.estimate(frames, size=size, map_size=map_size),),
            runtime,
            self.workspace.batch_size(runtime, on_cpu=2),
        )

    def estimate(
        self, frames: Iterable[tuple[Tag, np.ndarray]]
    ) -> Iterator[tuple[Tag, np.ndarray]]:
        """Each tagged RGB frame's depth map."""
        for tag, (depth,) in self.batcher.map(frames):
            if np.isnan(depth).any():
                raise Depth2ActionError(
                    f"{self.settings.depth.model} gave a depth that is not a number, in "
                    f"{self.batcher.runtime.precision}. Try --set depth.precision=fp32."
                )
            yield tag, depth

    def process(self, videos: Sequence[Video]) -> Iterator[Video]:
        from storage.frames import read_all_frames

        def frames() -> Iterator[tuple[Video, np.ndarray]]:
            with ThreadPoolExecutor(self.workspace.share.cores) as threads:
                for video in videos:
                    yield from zip(repeat(video), read_all_frames(self.source(video), threads))

        facts = {"units": self.estimator.units, "precision": self.batcher.runtime.precision}
        for video, maps in groupby(self.estimate(frames()), key=itemgetter(0)):
            with self.create(video, model=self.settings.depth.model, **facts) as writer:
                for _, depth in maps:
                    writer.append("depth", to_half(depth[None]))
            yield video

    def expected_bytes(self, header: "Header") -> float:
        aspect = max(header.height, header.width) / min(header.height, header.width)
        pixels = self.settings.depth.map_size**2 * aspect
        return 1.15 * pixels * header.stored_frames(self.settings.frames)


def depth_step(workspace: Workspace) -> DepthStep | SensorStep:
    return (SensorStep if workspace.settings.from_sensor else DepthStep).of(workspace)


def reading_step(workspace: Workspace) -> FramesStep | SensorStep:
    return (SensorStep if workspace.settings.from_sensor else FramesStep).of(workspace)


def frame_seconds(workspace: Workspace, video: Video) -> np.ndarray:
    """When each frame begins. A recording has no times of its own, so `frames.fps` gives them."""
    path = reading_step(workspace).path(video)
    if workspace.settings.from_sensor:
        return np.arange(count_rows(path, "depth")) / workspace.settings.frames.fps
    return read_arrays(path, "seconds")["seconds"]


class EstimateDepth(ShardedStage):
    """Estimate a depth map for every frame, with `depth.model`, or read a sensor's."""

    folder = DepthStep.stage
    previous = ComputeFlow

    @property
    def needs(self) -> str:  # type: ignore[override]
        return "light" if self.job.settings.from_sensor else "network"

    @classmethod
    def steps(cls, workspace: Workspace) -> list[Step]:
        return [depth_step(workspace)]
