"""The steps that read the user's own files, and so the only ones that skip any."""

from abc import abstractmethod

from configs.errors import BadVideoError, Depth2ActionError
from storage.cache.keys import content_digests
from storage.media.files import content_files
from tasks.running.progress import say
from tasks.steps.step import LightStep
from tasks.steps.workspace import Video


class ReadingStep(LightStep):
    @abstractmethod
    def extract(self, video: Video) -> None:
        """Write the artifact, or raise BadVideoError. Call `check_unchanged` before it closes."""

    def make(self, video: Video) -> None:
        try:
            self.extract(video)
        except BadVideoError as error:
            check_unchanged(video)
            say(f"Skipping {video.name}: {error}")
            self.workspace.skip(video, str(error))


def check_unchanged(video: Video) -> None:
    """A file replaced since the run began would be stored under its old content's key."""
    if content_digests([content_files(video.path)]) != [video.digest]:
        raise Depth2ActionError(f"{video.path} changed during the run. Run the command again.")
