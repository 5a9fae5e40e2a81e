"""Depth to normalised depth."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from models.maps import to_half
from models.stdn import stdn
from storage.artifacts import read_chunks
from tasks.depth import DepthStep, EstimateDepth
from tasks.sharded import ShardedStage
from tasks.step import Step
from tasks.workspace import Video, Workspace

if TYPE_CHECKING:
    from storage.video import Header


class NormalizeStep(Step):
    stage = "normalized"
    version = 1
    upstream: DepthStep

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.upstream = DepthStep.of(workspace)

    @property
    def options(self) -> dict[str, object]:
        options = self.settings.stdn
        return options.model_dump(include={"method"} if options.method == "none" else None)

    def process(self, videos: Sequence[Video]) -> Iterator[Video]:
        options = self.settings.stdn
        for video in videos:
            with self.create(video, **self.inherited(video)) as writer:
                for depth in read_chunks(self.source(video), "depth", options.window):
                    if options.method == "stdn":
                        depth = stdn(depth, **options.model_dump(exclude={"method"}))
                    writer.append("depth", to_half(depth))
            yield video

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
