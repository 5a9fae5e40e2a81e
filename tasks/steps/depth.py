"""Frames to depth."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import groupby, repeat
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from configs.errors import Depth2ActionError
from configs.settings import Stream
from models.halves import to_half
from storage.cache.artifacts import count_rows, read_arrays
from tasks.networks import DINOV2, NETWORKS
from tasks.stages.per_video import ShardedStage
from tasks.steps.estimators import find_estimator
from tasks.steps.flow import ComputeFlow
from tasks.steps.frames import FramesStep
from tasks.steps.sensor import SensorStep
from tasks.steps.step import Step
from tasks.steps.workspace import Video, Workspace

if TYPE_CHECKING:
    from torch import Tensor

    from models.depth.estimator import Estimator
    from models.runtime import Batcher, Rows
    from storage.media.video import Header
    from tasks.steps.features import FeaturesStep


class DepthStep(Step):
    stage = "depth"
    version = 1
    passenger: FeaturesStep | None = None  # DINOv2 on RGB, which `builtin` computes on its way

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
    def estimator(self) -> Estimator:
        return self.entry.load(*(weights.fetch() for weights in self.weights))

    @cached_property
    def batcher(self) -> Batcher:
        from models.runtime import Batcher

        runtime = self.workspace.runtime(self.settings.depth.precision)
        runtime.adopt(self.estimator.network, cast=False)
        return Batcher(self._forward, runtime, self.workspace.batch_size(runtime, on_cpu=2))

    def _forward(self, frames: Tensor) -> tuple[Tensor, ...]:
        """Depth and, for a passenger, fc6 and conv5."""
        from models.backbones.dinov2 import token_features
        from models.depth.builtin import WIDTH

        features: list[Tensor] = []
        options: dict[str, Any] = {"size": self.size, "map_size": self.settings.depth.map_size}
        if self.passenger:
            options["watch"] = lambda tokens, images: features.extend(
                token_features(tokens[..., -WIDTH:], images)
            )
        return self.estimator.estimate(frames, **options), *features

    def estimate[Tag](
        self, frames: Iterable[tuple[Tag, np.ndarray]]
    ) -> Iterator[tuple[Tag, np.ndarray]]:
        """Each tagged RGB frame's depth map."""
        return ((tag, outputs[0]) for tag, outputs in self._outputs(frames))

    def _outputs[Tag](self, frames: Iterable[tuple[Tag, np.ndarray]]) -> Iterator[tuple[Tag, Rows]]:
        for tag, outputs in self.batcher.map(frames):
            if np.isnan(outputs[0]).any():
                raise Depth2ActionError(
                    f"{self.settings.depth.model} gave a depth that is not a number, in "
                    f"{self.batcher.runtime.precision}. Try --set depth.precision=fp32."
                )
            yield tag, outputs

    def process(self, videos: Sequence[Video]) -> Iterator[Video]:
        from models.maps.jpeg import read_all_frames

        def frames() -> Iterator[tuple[Video, np.ndarray]]:
            with ThreadPoolExecutor(self.workspace.share.cores) as threads:
                for video in videos:
                    yield from zip(repeat(video), read_all_frames(self.source(video), threads))

        facts = {"units": self.estimator.units, "precision": self.batcher.runtime.precision}
        for video, found in groupby(self._outputs(frames()), key=itemgetter(0)):
            wanted, kept = self.passenger.wanted_rows(video) if self.passenger else [], []
            with self.create(video, model=self.settings.depth.model, **facts) as writer:
                for row, (_, (depth, *features)) in enumerate(found):
                    writer.append("depth", to_half(depth[None]))
                    kept += [features] * (row in wanted)
            if self.passenger and kept:
                self.passenger.write(video, wanted, kept, facts["precision"])
            yield video

    def expected_bytes(self, header: Header) -> float:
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

    def work(self, advance: Callable[[], None]) -> None:
        """A stream of DINOv2 on RGB is served by the same pass, if both ask the same of it."""
        from tasks.steps.features import ExtractFeatures, FeaturesStep  # they come after this stage

        step, settings = depth_step(self.job.workspace), self.job.settings
        stream = Stream(source="rgb", network="dinov2")
        if not (
            isinstance(step, DepthStep)
            and stream in settings.streams.values()
            and DINOV2 in step.weights[1:]
            and step.size == NETWORKS[stream.network].size
            and settings.depth.precision == settings.features.precision
        ):
            return super().work(advance)
        step.passenger = FeaturesStep.of(self.job.workspace, stream)
        lacking = step.passenger.lacking(self._videos())
        super().work(advance)
        served = len(lacking) - len(step.passenger.lacking(lacking))
        self.job.progress.credit(ExtractFeatures.__name__, served)
