"""A step: one computation, with fixed settings, that makes one artifact for each video."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

from configs.errors import BadVideoError
from storage.cache import artifacts
from storage.cache.atomic import leftovers
from storage.cache.keys import derive_key
from storage.weights import Weights
from tasks.cluster.parallel import on_cores
from tasks.steps.workspace import Video, Workspace

if TYPE_CHECKING:
    from storage.media.video import Header

_FILE_OVERHEAD = 10_000
_HEADERS_READ = 4  # in each shard, to estimate its size


class Step(ABC):
    """Its folder is keyed by all that decides its output, and a file in it by the video's content.

    Raise `version` whenever a change to the code changes the output.
    """

    stage: ClassVar[str]
    version: ClassVar[int]
    upstream: Step | None = None
    beside: Step | None = None  # a second step whose artifacts it reads
    weights: Sequence[Weights] = ()
    prefix = ""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.settings = workspace.settings

    @classmethod
    def of(cls, workspace: Workspace, *arguments: Hashable) -> Self:
        """The workspace's one instance, which keeps its network from shard to shard."""
        return workspace.once((cls, *arguments), lambda: cls(workspace, *arguments))

    @property
    @abstractmethod
    def options(self) -> dict[str, object]:
        """The settings that the output depends on."""

    @abstractmethod
    def process(self, videos: Sequence[Video]) -> Iterator[Video]:
        """Write the videos' artifacts, and yield each video when it is dealt with."""

    @abstractmethod
    def expected_bytes(self, header: Header) -> float:
        """Roughly the size of the artifact of such a video."""

    @cached_property
    def recipe(self) -> dict[str, object]:
        """What this step and those before it do."""
        weights = [weights.identity for weights in self.weights]
        own = {"version": self.version, "weights": weights, **self.options}
        earlier = {stage: each for step in self.reads for stage, each in step.recipe.items()}
        return earlier | {self.stage: own}

    @property
    def reads(self) -> list[Step]:
        return [step for step in (self.upstream, self.beside) if step]

    @cached_property
    def folder(self) -> Path:
        return self.workspace.root / self.stage / (self.prefix + derive_key(self.recipe))

    def lineage(self) -> list[Step]:
        """The steps before it, and itself."""
        return [*(earlier for step in self.reads for earlier in step.lineage()), self]

    def path(self, video: Video) -> Path:
        return self.folder / video.file

    def source(self, video: Video) -> Path:
        """The artifact that this step reads."""
        assert self.upstream
        return self.upstream.path(video)

    def create(self, video: Video, **facts: object) -> AbstractContextManager[artifacts.Writer]:
        return artifacts.create(
            self.path(video),
            stage=self.stage,
            location=f"{self.stage}/{self.folder.name}/{video.file}",
            settings=self.recipe,
            dataset=self.workspace.dataset,
            video=video.name,
            video_digest=video.digest,
            **facts,
        )

    def inherited(self, video: Video) -> dict[str, object]:
        """The units and precision of the input, for a step that changes neither."""
        attributes = artifacts.read_attributes(self.source(video))
        return {name: attributes[name] for name in ("units", "precision")}

    def expected_total(self, videos: Sequence[Video]) -> float:
        """Roughly the size of all their artifacts."""
        sample, total = videos[:: len(videos) // _HEADERS_READ + 1], 0.0
        for video in sample:
            with suppress(BadVideoError):
                header = self.workspace.header(video)
                total += _FILE_OVERHEAD + self.expected_bytes(header)
        return total * len(videos) / max(len(sample), 1)

    def lacking(self, videos: Iterable[Video]) -> list[Video]:
        folder = str(self.folder)
        if not self.folder.is_dir():
            return list(videos)
        return [video for video in videos if not artifacts.finished_size(f"{folder}/{video.file}")]


class LightStep(Step):
    """A step with no network to share, which deals with a video on each core."""

    @abstractmethod
    def make(self, video: Video) -> None:
        """Write one video's artifact."""

    def process(self, videos: Sequence[Video]) -> Iterator[Video]:
        made = on_cores(self.make, videos, self.workspace.share.cores)
        try:
            yield from (video for _, video in zip(made, videos, strict=True))
        except Exception:
            for path in leftovers(self.folder):  # of the helpers that were ended in mid-video
                path.unlink(missing_ok=True)
            raise


def outstanding(goals: Iterable[Step], videos: Sequence[Video]) -> dict[Step, list[Video]]:
    """What each step has yet to do for the `goals` to be met, with earlier steps first.

    An artifact is wanted only on the way to a missing one, so deleted frames stay deleted.
    """
    wanted = {goal: {video.file: video for video in videos} for goal in goals}
    work = {}
    while wanted:
        step = max(wanted, key=lambda step: len(step.recipe))  # the latest: all its users are known
        if lacking := step.lacking(wanted.pop(step).values()):
            work[step] = lacking
            for before in step.reads:
                wanted.setdefault(before, {}).update((v.file, v) for v in lacking)
    return dict(reversed(work.items()))
