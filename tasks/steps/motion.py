"""Normalised depth to motion maps."""

from typing import TYPE_CHECKING

from configs.settings import Normalization
from models.halves import to_half
from models.maps.motion import differences, mdmm
from storage.cache.artifacts import read_chunks
from tasks.stages.per_video import ShardedStage
from tasks.steps.normalize import NormalizeDepth, NormalizeStep
from tasks.steps.step import LightStep, Step
from tasks.steps.workspace import Video, Workspace

if TYPE_CHECKING:
    from storage.media.video import Header


class MotionStep(LightStep):
    stage = "motion"
    version = 1
    upstream: NormalizeStep

    def __init__(self, workspace: Workspace, method: Normalization) -> None:
        super().__init__(workspace)
        self.upstream = NormalizeStep.of(workspace, method)

    @property
    def options(self) -> dict[str, object]:
        return self.settings.motion.model_dump()

    def make(self, video: Video) -> None:
        length = self.settings.motion.length
        with self.create(video, **self.inherited(video)) as writer:
            runs = read_chunks(self.source(video), "depth", length, overlap=1)
            for index, depth in enumerate(runs):
                writer.append("difference", to_half(differences(depth)))
                if len(depth) > length or index == 0:
                    writer.append("mdmm", to_half(mdmm(depth, length=length)))

    def expected_bytes(self, header: Header) -> float:
        return (0.7 + 1.2 / self.settings.motion.length) * self.upstream.expected_bytes(header)


class ComputeMotionMaps(ShardedStage):
    """Compute the MDMMs, and the differences between consecutive depth maps."""

    folder = MotionStep.stage
    needs = "light"
    previous = NormalizeDepth

    @classmethod
    def steps(cls, workspace: Workspace) -> list[Step]:
        return [MotionStep.of(workspace, each) for each in workspace.settings.normalizations]
