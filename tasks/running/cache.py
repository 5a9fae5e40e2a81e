"""The cache gives each video's output a path, opens a step's inputs, and writes its output."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from configs.errors import BadVideoError, Depth2ActionError
from models.rows import Arrays
from storage.cache import artifacts
from storage.cache.atomic import abandoned_files
from storage.cache.keys import content_digests, derive_key
from storage.media.files import content_files
from tasks.running.progress import log
from tasks.running.skips import SKIPS_FOLDER, Skips
from tasks.running.video import Video
from tasks.steps.depth import reading_step
from tasks.steps.step import Step
from tasks.steps.workspace import Workspace

if TYPE_CHECKING:
    from storage.media.header import Header

_FILE_OVERHEAD_BYTES = 10_000
_HEADERS_READ = 4  # This many are read in each shard, to estimate its size.


@dataclass
class Cache:
    """The artifacts under a work folder. Paths include keys, so an existing file is current."""

    workspace: Workspace
    dataset: str = ""  # Where the videos lie, recorded so that `clean` can tell datasets apart.

    @cached_property
    def skips(self) -> Skips:
        key = derive_key(*reading_step(self.workspace).reader_key)
        return Skips(self.workspace.root / SKIPS_FOLDER / key)

    def folder(self, step: Step) -> Path:
        return self.workspace.root.joinpath(step.stage, step.key)

    def path(self, step: Step, video: Video) -> Path:
        return self.workspace.root.joinpath(step.stage, step.key, video.file)

    def read(self, step: Step, video: Video) -> artifacts.Reader:
        return artifacts.Reader(self.path(step, video))

    def slot(self, step: Step, video: Video) -> ArtifactSlot:
        provenance = {
            "stage": step.stage,
            "location": f"{step.stage}/{step.key}/{video.file}",
            "settings": step.recipe,
            "dataset": self.dataset,
            "video": video.name,
            "video_digest": video.digest,
        }
        if not step.inputs:
            return FirstSlot(self.path(step, video), [], provenance, video, self.skips)
        sources = [self.path(each, video) for each in step.inputs]
        return ArtifactSlot(self.path(step, video), sources, provenance)

    def make(self, step: Step, videos: Sequence[Video]) -> Iterator[None]:
        """Write the videos' artifacts, and yield as each is written or found unusable."""
        try:
            yield from step.run([self.slot(step, video) for video in videos])
        except Exception:
            # Helper processes may have been killed in the middle of a video.
            for path in abandoned_files(self.folder(step)):
                path.unlink(missing_ok=True)
            raise

    def missing_videos(self, step: Step, videos: Iterable[Video]) -> list[Video]:
        folder = self.folder(step)
        if not folder.is_dir():
            return list(videos)
        return [v for v in videos if not artifacts.finished_size(f"{folder}/{v.file}")]

    def outstanding(
        self, goals: Iterable[Step], videos: Sequence[Video]
    ) -> dict[Step, list[Video]]:
        """Return the videos that each step must process to reach the `goals`, earlier steps first.

        An artifact is made only if a missing one needs it, so deleted frames stay deleted.
        """
        wanted = {goal: {video.file: video for video in videos} for goal in goals}
        work = {}
        while wanted:
            # The step with the longest recipe is the latest, so all its users have been seen.
            step = max(wanted, key=lambda step: len(step.recipe))
            if missing := self.missing_videos(step, wanted.pop(step).values()):
                work[step] = missing
                for earlier in step.inputs:
                    wanted.setdefault(earlier, {}).update((v.file, v) for v in missing)
        return dict(reversed(work.items()))

    def header(self, video: Video) -> Header:
        """Return the video's header. Raise BadVideoError if the file is plainly unusable."""
        return self.workspace.memoize(
            video, lambda: reading_step(self.workspace).header(video.path, video.span)
        )

    def expected_bytes(self, step: Step, videos: Sequence[Video]) -> float:
        """Estimate the total size of the videos' artifacts."""
        sample, total = videos[:: len(videos) // _HEADERS_READ + 1], 0.0
        for video in sample:
            with suppress(BadVideoError):
                total += _FILE_OVERHEAD_BYTES + step.expected_bytes(self.header(video))
        return total * len(videos) / max(len(sample), 1)


@dataclass(frozen=True)
class ArtifactSlot:
    path: Path
    sources: Sequence[Path]
    provenance: Mapping[str, object]

    def inputs(self) -> Sequence[Any]:
        return [artifacts.Reader(path) for path in self.sources]

    def store(self, attributes: Mapping[str, object], chunks: Iterable[Arrays]) -> None:
        with artifacts.create(self.path, **self.provenance, **attributes) as writer:
            for chunk in chunks:
                writer.extend(chunk)


@dataclass(frozen=True)
class FirstSlot(ArtifactSlot):
    """A slot whose input is the user's own file. An unusable video is recorded as skipped."""

    video: Video
    skips: Skips
    losses: list[str] = field(default_factory=list)

    def inputs(self) -> Sequence[Any]:
        from storage.media.footage import FileFootage

        return [FileFootage(self.video.path, self.video.span, self.losses)]

    def store(self, attributes: Mapping[str, object], chunks: Iterable[Arrays]) -> None:
        def checked_chunks() -> Iterator[Arrays]:
            yield from chunks
            self._check_unchanged()
            if self.losses:
                log(f"Using what can be read of {self.video.name}: {'; '.join(self.losses)}")
                self.skips.add_losses(self.video, self.losses)

        try:
            super().store(attributes, checked_chunks())
        except BadVideoError as error:
            self._check_unchanged()
            log(f"Skipping {self.video.name}: {error}")
            self.skips.add(self.video, str(error))

    def _check_unchanged(self) -> None:
        """Raise if the file changed during the run, as its output would have the wrong key."""
        path = self.video.path
        if content_digests([content_files(path)]) != [self.video.content]:
            raise Depth2ActionError(f"{path} changed during the run. Run the command again.")
