"""Videos to frames."""

from typing import TYPE_CHECKING

from tasks.reading import ReadingStep, check_unchanged
from tasks.stages.per_video import ShardedStage
from tasks.steps.step import Step
from tasks.steps.workspace import FRAMES_VERSION, Video, Workspace

if TYPE_CHECKING:
    from storage.media.video import Header


class FramesStep(ReadingStep):
    stage = "frames"
    version = FRAMES_VERSION

    @property
    def options(self) -> dict[str, object]:
        return self.settings.frames.model_dump()

    def extract(self, video: Video) -> None:
        from models.maps.jpeg import write_frames
        from storage.media.video import decode

        options = self.settings.frames
        with self.create(video, units="JPEG files", precision="uint8") as writer:
            write_frames(writer, decode(video.path, options), options.quality)
            check_unchanged(video)

    def expected_bytes(self, header: Header) -> float:
        height, width = header.stored_shape(self.settings.frames)
        return 0.17 * height * width * header.stored_frames(self.settings.frames)


class ExtractFrames(ShardedStage):
    """Decode each video, capped at `frames.size` and `frames.fps`. A sensor's clips need none."""

    folder = FramesStep.stage
    needs = "light"

    @classmethod
    def steps(cls, workspace: Workspace) -> list[Step]:
        return [] if workspace.settings.from_sensor else [FramesStep.of(workspace)]
