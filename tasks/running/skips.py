"""The record of which videos have proved unusable or partly unreadable, and why."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from storage.cache.atomic import read_json, write_json
from tasks.running.video import Video

SKIPS_FOLDER = "skipped"


@dataclass(frozen=True)
class Skips:
    """The records are stored apart from the frames, so they survive when those are deleted."""

    folder: Path

    def record_file(self, video: Video) -> Path:
        return self.folder / f"{video.file}.json"

    def add(self, video: Video, reason: str) -> None:
        record = {"video": video.name, "reason": reason, "read_as": _read_as(video.path)}
        write_json(self.record_file(video), record)

    @property
    def _losses_folder(self) -> Path:
        return self.folder.with_name(f"{self.folder.name}-in-part")

    def add_losses(self, video: Video, losses: Sequence[str]) -> None:
        write_json(self._losses_folder / f"{video.file}.json", "; ".join(losses))

    def losses(self, videos: Iterable[Video]) -> Iterator[tuple[Video, str]]:
        records = {path.stem: path for path in self._losses_folder.glob("*.json")}
        for video in videos:
            if video.file in records:
                yield video, read_json(records[video.file]) or "the record of how is damaged"

    def files(self) -> frozenset[str]:
        """Return the `file` of every skipped video, and "" for those that are missing."""
        names = os.listdir(self.folder) if self.folder.is_dir() else []
        return frozenset(["", *(name.removesuffix(".json") for name in names)])

    def reason(self, video: Video) -> str:
        if not video.file:
            return "the file is missing"
        record = read_json(self.record_file(video))
        return str(record["reason"]) if record else "the record of why is damaged"

    def forget_outdated(self, videos: Iterable[Video]) -> None:
        """Delete the records that are damaged, or where an earlier path may have been the cause."""
        skipped = self.files() - {""}
        records = {v: read_json(self.record_file(v)) for v in videos if v.file in skipped}
        confirmed = {
            video.file
            for video, record in records.items()
            if record and record.get("read_as", _read_as(record["video"])) == _read_as(video.path)
        }
        for video in records:
            if video.file not in confirmed:
                with suppress(OSError):  # `status` must work on a read-only disk.
                    self.record_file(video).unlink()


def _read_as(path: str) -> list[str | bool]:
    """Return the path's suffix, and whether it is UTF-8. Either can make a good file unreadable."""
    return [os.path.splitext(path)[1].lower(), path.encode(errors="replace").decode() == path]
