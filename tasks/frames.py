"""Videos to frames. This is the one stage that reads a video, and so the one that skips any."""

from typing import TYPE_CHECKING

from configs.errors import BadVideoError, Depth2ActionError
from storage.keys import content_digests
from storage.media import content_files
from tasks.progress import say
from tasks.sharded import ShardedStage
from tasks.step import LightStep, Step
from tasks.workspace import FRAMES_VERSION, Video, Workspace

if TYPE_CHECKING:
    from storage.video import Header


class FramesStep(LightStep):
    stage = "frames"
    version = FRAMES_VERSION

    @property
    def options(self) -> dict[str, object]:
        return self.settings.frames.model_dump()

    def make(self, video: Video) -> None:
        try:
            self.extract(video)
        except BadVideoError as error:
            _check_unchanged(video)
            say(f"Skipping {video.name}: {error}")
            self.workspace.skip(video, str(error))

    def extract(self, video: Video) -> None:
        from storage.frames import write_frames
        from storage.video import decode

        options = self.settings.frames
        with self.create(video, units="JPEG files", precision="uint8") as writer:
            write_frames(writer, decode(video.path, options), options.quality)
            _check_unchanged(video)

    def expected_bytes(self, header: "Header") -> float:
        height, width = header.stored_shape(self.settings.frames)
        return 0.17 * height * width * header.stored_frames(self.settings.frames)


def _check_unchanged(video: Video) -> None:
    """A file replaced since the run began would be stored under its old content's key."""
    if content_digests([content_files(video.path)]) != [video.digest]:
        raise Depth2ActionError(f"{video.path} changed during the run. Run the command again.")


class ExtractFrames(ShardedStage):
    """Decode each video, capped at `frames.size` and `frames.fps`."""

    folder = FramesStep.stage
    needs = "light"

    @classmethod
    def steps(cls, workspace: Workspace) -> list[Step]:
        return [FramesStep.of(workspace)]
