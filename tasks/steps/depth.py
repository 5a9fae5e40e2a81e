"""Estimate depth from frames."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from itertools import batched, groupby, repeat
from operator import itemgetter
from typing import TYPE_CHECKING

import numpy as np

from configs.errors import Depth2ActionError
from models.halves import to_half
from tasks.steps.estimators import find_estimator
from tasks.steps.frames import FramesStep
from tasks.steps.sensor import SensorStep
from tasks.steps.step import ReadingStep, Slot, Step
from tasks.steps.workspace import Workspace

if TYPE_CHECKING:
    from models.depth.estimator import Estimator
    from models.depth.keyframes import Keyframe
    from models.runtime import Batcher
    from storage.media.header import Header

_MAPS_PER_CHUNK = 32


class DepthStep(Step):
    stage = "depth"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.inputs = [FramesStep.of(workspace)]
        self.entry = find_estimator(workspace)
        self.version, self.weights = self.entry.version, self.entry.weights
        self.size = self.settings.depth.size or self.entry.size

    @property
    def options(self) -> dict[str, object]:
        options = self.settings.depth.model_dump(exclude={"model"}, exclude_none=True)
        return options | {"size": self.size}

    @property
    def estimator(self) -> Estimator:
        def load() -> Estimator:
            estimator = self.entry.load(*(weights.fetch() for weights in self.weights))
            if estimator.fixed_size and self.size not in (estimator.fixed_size, self.entry.size):
                raise Depth2ActionError(
                    f"depth.size is {self.size}, but {self.settings.depth.model} runs only at "
                    f"{estimator.fixed_size}. Leave depth.size unset."
                )
            return estimator

        return self.workspace.memoize((self, "estimator"), load)

    @property
    def batcher(self) -> Batcher:
        from models.runtime import Batcher

        def make() -> Batcher:
            estimator, map_size = self.estimator, self.settings.depth.map_size
            runtime = self.workspace.runtime(self.settings.depth.precision)
            runtime.prepare(estimator.network, cast=False)
            return Batcher(
                lambda frames: (estimator.estimate(frames, size=self.size, map_size=map_size),),
                runtime,
                self.workspace.batch_size(runtime, on_cpu=2),
            )

        return self.workspace.memoize((self, "batcher"), make)

    def estimate[Tag](
        self, frames: Iterable[tuple[Tag, np.ndarray]]
    ) -> Iterator[tuple[Tag, np.ndarray]]:
        """Yield the depth map of each tagged RGB frame."""
        for tag, (depth,) in self.batcher.map(frames):
            if np.isnan(depth).any():
                raise Depth2ActionError(
                    f"{self.settings.depth.model} gave a depth that is not a number, in "
                    f"{self.batcher.runtime.precision}. Try --set depth.precision=fp32."
                )
            yield tag, depth

    def run(self, slots: Sequence[Slot]) -> Iterator[None]:
        """A batch of the network may hold frames of several clips."""
        from models.depth.keyframes import fill_between

        attributes = {
            "model": self.settings.depth.model,
            "units": self.estimator.units,
            "precision": self.batcher.runtime.precision,
        }
        planned = self._keyframes(slots)
        estimates = self.estimate(((index, key), key.image) for index, key in planned)
        by_slot = ((index, keyframe, depth) for (index, keyframe), depth in estimates)
        for index, own in groupby(by_slot, key=itemgetter(0)):
            maps = fill_between((keyframe, depth) for _, keyframe, depth in own)
            runs = batched(maps, _MAPS_PER_CHUNK, strict=False)
            slots[index].store(attributes, ({"depth": to_half(np.stack(run))} for run in runs))
            yield

    def _keyframes(self, slots: Sequence[Slot]) -> Iterator[tuple[int, Keyframe]]:
        """Yield every keyframe with its slot's index, while threads work on the frames ahead."""
        from models.depth.keyframes import plan_keyframes, regular_keyframes, spans
        from models.maps.jpeg import JpegFrames

        options, cores = self.settings.depth, self.workspace.share.cores

        def all_spans(threads: Executor) -> Iterator[tuple[int, list[np.ndarray]]]:
            for index, slot in enumerate(slots):
                (frames,) = slot.inputs()
                rows = regular_keyframes(frames["seconds"][:], options.keyframe_rate)
                yield from zip(repeat(index), spans(JpegFrames(frames).decode_all(threads), rows))

        def plan(span: tuple[int, list[np.ndarray]]) -> list[tuple[int, Keyframe]]:
            index, frames = span
            return [(index, keyframe) for keyframe in plan_keyframes(frames, options.map_size)]

        with ThreadPoolExecutor(cores) as threads:
            for planned in threads.map(plan, all_spans(threads), buffersize=2 * cores):
                yield from planned

    def expected_bytes(self, header: Header) -> float:
        aspect = max(header.height, header.width) / min(header.height, header.width)
        pixels = self.settings.depth.map_size**2 * aspect
        return 1.15 * pixels * header.stored_frames(self.settings.frames)


def depth_step(workspace: Workspace) -> Step:
    """Return the step whose output is depth, estimated or measured."""
    return (SensorStep if workspace.settings.from_sensor else DepthStep).of(workspace)


def reading_step(workspace: Workspace) -> ReadingStep:
    return (SensorStep if workspace.settings.from_sensor else FramesStep).of(workspace)
