"""A work folder, with the settings under which artifacts are made in it."""

import json
import os
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

from configs.settings import Precision, Settings
from storage.atomic import write_json
from storage.datasets.dataset import Clip
from storage.keys import derive_key
from storage.media import stem
from tasks.hardware import Share, keep_freed_memory

if TYPE_CHECKING:
    from models.runtime import Runtime

T = TypeVar("T")

FRAMES_VERSION = 1


class Video(NamedTuple):
    """A clip and its content. `file` names its artifacts, and is "" if the clip is missing."""

    name: str
    path: str
    label: str
    group: str
    digest: str
    file: str

    @classmethod
    def of(cls, clip: Clip, digest: str) -> Self:
        name, label, group = (
            text.encode(errors="replace").decode() for text in (clip.name, clip.label, clip.group)
        )
        short = stem(name).lstrip(".").encode()[:200].decode(errors="ignore")
        return cls(name, clip.path, label, group, digest, digest and f"{short}.{digest}.h5")


@dataclass
class Workspace:
    root: Path
    settings: Settings
    dataset: str = ""  # where the videos lie, recorded so that `clean` can tell datasets apart
    share: Share = field(default_factory=Share)
    _kept: dict[Hashable, Any] = field(default_factory=dict)
    _seen: dict[Hashable, Any] | None = None

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` returned the first time: a step, say, or a loaded network."""
        return _remembered(self._kept, key, make)

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Within this block, in which no work may be done, `look` reads the disk once."""
        self._seen = {}
        try:
            yield
        finally:
            self._seen = None

    def look(self, key: Hashable, read: Callable[[], T]) -> T:
        return read() if self._seen is None else _remembered(self._seen, key, read)

    def runtime(self, precision: Precision) -> "Runtime":
        from models.runtime import choose_runtime

        keep_freed_memory()
        device = self.settings.run.device
        return choose_runtime(device, precision, cores=self.share.cores, slot=self.share.slot)

    def batch_size(self, runtime: "Runtime", *, on_cpu: int) -> int:
        return self.settings.run.batch_size or (64 if runtime.device.type == "cuda" else on_cpu)

    @property
    def skip_folder(self) -> Path:
        """Apart from the frames, so that deleting those forgets nothing."""
        return self.root / "skipped" / derive_key(FRAMES_VERSION)

    def skip_file(self, video: Video) -> Path:
        return self.skip_folder / f"{video.file}.json"

    def skip(self, video: Video, reason: str) -> None:
        write_json(self.skip_file(video), {"video": video.name, "reason": reason})

    def skipped_files(self) -> frozenset[str]:
        """The `file` of every video that has proved unusable, and "" for the missing."""
        folder = self.skip_folder
        names = os.listdir(folder) if folder.is_dir() else []
        return frozenset(["", *(name.removesuffix(".json") for name in names)])

    def skip_reason(self, video: Video) -> str:
        if not video.file:
            return "the file is missing"
        return str(json.loads(self.skip_file(video).read_bytes())["reason"])


def _remembered(memory: dict[Hashable, Any], key: Hashable, make: Callable[[], T]) -> T:
    if key not in memory:
        memory[key] = make()
    value: T = memory[key]
    return value
