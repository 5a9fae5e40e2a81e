"""Depth to normalised depth."""

from typing import TYPE_CHECKING

from models.halves import to_half
from models.stdn import stdn
from storage.artifacts import read_chunks
from tasks.depth import EstimateDepth, depth_step
from tasks.sharded import ShardedStage
from tasks.step import LightStep, Step
from tasks.workspace import Video, Workspace

if TYPE_CHECKING:
    from storage.video import Header


class NormalizeStep(LightStep):
    stage = "normalized"
    version = 1
    upstream: Step

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.upstream = depth_step(workspace)

    @property
    def options(self) -> dict[str, object]:
        options = self.settings.stdn
        return options.model_dump(include={"method"} if options.method == "none" else None)

    def make(self, video: Video) -> None:
        options = self.settings.stdn
        with self.create(video, **self.inherited(video)) as writer:
            for depth in read_chunks(self.source(video), "depth", options.window):
                if options.method == "stdn":
                    depth = stdn(depth, **options.model_dump(exclude={"method"}))
                writer.append("depth", to_half(depth))

    def expected_bytes(self, header: "Header") -> float:
        return self.upstream.expected_bytes(header)


class NormalizeDepth(ShardedStage):
    """Steady the depth from frame to frame, by STDN."""

    folder = NormalizeStep.stage
    needs = "light"
    previous = EstimateDepth

    @classmethod
    def steps(cls, workspace: Workspace) -> list[Step]:
        return [NormalizeStep.of(workspace)]
