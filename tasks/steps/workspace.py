"""A work folder, with the settings under which artifacts are made in it."""

import os
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from configs.errors import BadVideoError
from configs.settings import Precision, Settings
from storage.cache.atomic import read_json, write_json
from storage.cache.keys import content_digests, derive_key
from storage.datasets.dataset import Clip
from storage.media.files import content_files, stem
from tasks.cluster.hardware import Share, keep_freed_memory
from tasks.running.progress import say

if TYPE_CHECKING:
    from models.runtime import Runtime
    from storage.media.video import Header


FRAMES_VERSION = 1
SENSOR_VERSION = 1


class Video(NamedTuple):
    """A clip and its content. `file` names its artifacts, and is "" if the clip is missing."""

    name: str
    path: str
    label: str
    group: str
    digest: str
    file: str
    joints: str

    @classmethod
    def of(cls, clip: Clip, digest: str) -> Self:
        name, label, group = (
            text.encode(errors="replace").decode() for text in (clip.name, clip.label, clip.group)
        )
        short = stem(name).lstrip(".").encode()[:200].decode(errors="ignore")
        file = digest and f"{short}.{digest}.h5"
        return cls(name, clip.path, label, group, digest, file, clip.joints)

    @classmethod
    def at(cls, path: str | Path) -> Self:
        """A video that is in no dataset."""
        if not (files := content_files(str(path))):
            raise BadVideoError(f"{path}: there is no such video or folder of frames")
        return cls.of(Clip(Path(path).name, str(path)), content_digests([files])[0])


@dataclass
class Workspace:
    root: Path
    settings: Settings
    dataset: str = ""  # where the videos lie, recorded so that `clean` can tell datasets apart
    share: Share = field(default_factory=Share)
    _kept: dict[Hashable, Any] = field(default_factory=dict)
    _seen: dict[Hashable, Any] | None = None

    def __reduce__(self) -> tuple[type[Self], tuple[Path, Settings, str]]:
        """Another process claims its own share, and loads its own networks."""
        return type(self), (self.root, self.settings, self.dataset)

    def once[T](self, key: Hashable, make: Callable[[], T]) -> T:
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

    def look[T](self, key: Hashable, read: Callable[[], T]) -> T:
        return read() if self._seen is None else _remembered(self._seen, key, read)

    def runtime(self, precision: Precision) -> Runtime:
        from models.gpus import gpu_problem
        from models.runtime import choose_runtime

        keep_freed_memory()
        device = self.settings.run.device
        if device == "auto" and (problem := gpu_problem()):
            self.once(gpu_problem, lambda: say(f"Using the CPU. {problem}"))
        return choose_runtime(device, precision, cores=self.share.cores, slot=self.share.slot)

    def header(self, video: Video) -> Header:
        """Raises BadVideoError if the file is plainly unusable."""
        from storage.media.recordings import recording_header
        from storage.media.video import read_header

        if self.settings.from_sensor:
            return self.once(video, lambda: recording_header(video.path, self.settings.frames.fps))
        return self.once(video, lambda: read_header(video.path, self.settings.frames))

    def batch_size(self, runtime: Runtime, *, on_cpu: int, of_clips: bool = False) -> int:
        images = self.settings.run.batch_size or (64 if runtime.device.type == "cuda" else on_cpu)
        return max(images // 4, 1) if of_clips else images

    @property
    def skip_folder(self) -> Path:
        """Apart from the frames, so that deleting those forgets nothing."""
        reader = ("sensor", SENSOR_VERSION) if self.settings.from_sensor else (FRAMES_VERSION,)
        return self.root / "skipped" / derive_key(*reader)

    def skip_file(self, video: Video) -> Path:
        return self.skip_folder / f"{video.file}.json"

    def skip(self, video: Video, reason: str) -> None:
        record = {"video": video.name, "reason": reason, "read_as": _read_as(video.path)}
        write_json(self.skip_file(video), record)

    def forget_outdated_skips(self, videos: Iterable[Video]) -> None:
        """Have a video tried again if its old path may be to blame, or its record is damaged."""
        skipped = self.skipped_files() - {""}
        records = {v: read_json(self.skip_file(v)) for v in videos if v.file in skipped}
        confirmed = {
            video.file
            for video, record in records.items()
            if record and record.get("read_as", _read_as(record["video"])) == _read_as(video.path)
        }
        for video in records:
            if video.file not in confirmed:
                with suppress(OSError):  # `status` must work on a read-only disk.
                    self.skip_file(video).unlink()

    def skipped_files(self) -> frozenset[str]:
        """The `file` of every video that has proved unusable, and "" for the missing."""
        folder = self.skip_folder
        names = os.listdir(folder) if folder.is_dir() else []
        return frozenset(["", *(name.removesuffix(".json") for name in names)])

    def skip_reason(self, video: Video) -> str:
        if not video.file:
            return "the file is missing"
        record = read_json(self.skip_file(video))
        return str(record["reason"]) if record else "the record of why is damaged"


def _read_as(path: str) -> list[str | bool]:
    """Return the path's suffix, and whether it is UTF-8. Either can make a good file unreadable."""
    return [os.path.splitext(path)[1].lower(), path.encode(errors="replace").decode() == path]


def _remembered[T](memory: dict[Hashable, Any], key: Hashable, make: Callable[[], T]) -> T:
    if key not in memory:
        memory[key] = make()
    value: T = memory[key]
    return value
