"""What the flags that all commands share add up to: settings, videos, splits and shards."""

import math
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from configs.errors import BadVideoError, Depth2ActionError, some
from configs.loading import load_settings
from storage.datasets import NAMED, read_dataset
from storage.datasets.dataset import Dataset
from storage.keys import content_digests, derive_key
from storage.media import content_files
from tasks.catalog import find_network
from tasks.progress import Progress
from tasks.splits import Protocol, choose_protocol, chosen_numbers
from tasks.workspace import Video, Workspace

_MOST_SHARDS = 64  # Luigi's scheduling time grows with the square of the number of tasks


class Flags(NamedTuple):
    dataset: str
    data_dir: str = ""
    work_dir: str = "work"
    config: str = ""
    set: str = ""


class Job:
    def __init__(self, flags: Flags) -> None:
        named = NAMED.get(flags.dataset)
        if flags.data_dir and not named:
            raise Depth2ActionError(
                f"--data-dir goes with a named dataset ({', '.join(NAMED)}), not {flags.dataset}"
            )
        self.flags = flags
        self.settings = load_settings(
            flags.config, flags.set, dataset_defaults=named.defaults if named else None
        )
        for stream in self.settings.streams.values():
            find_network(stream.network)
        location = (flags.data_dir or f"data/{flags.dataset}") if named else flags.dataset
        self.location = Path(location).expanduser().resolve()
        self.name = flags.dataset if named else self.location.name.removesuffix(".csv")
        self.root = Path(flags.work_dir).expanduser().absolute()
        self.workspace = Workspace(self.root, self.settings, ascii(str(self.location))[1:-1])
        self.progress = Progress()

    @cached_property
    def dataset(self) -> Dataset:
        return read_dataset(self.flags.dataset, self.location, self.settings.data.group_pattern)

    @cached_property
    def listed(self) -> list[Video]:
        """Every clip of the dataset, in the reader's order."""
        contents = [content_files(clip.path) for clip in self.dataset.clips]
        if not any(contents):
            example = some([clip.path for clip in self.dataset.clips[:1]])
            raise Depth2ActionError(f"No video listed in {self.location} exists, such as {example}")
        index = self.root / "index" / f"{derive_key(str(self.location))}.json"
        digests = iter(content_digests([files for files in contents if files], index))
        return [
            Video.of(clip, next(digests) if files else "")
            for clip, files in zip(self.dataset.clips, contents, strict=True)
        ]

    @cached_property
    def videos(self) -> list[Video]:
        """The videos in the chosen splits, missing ones too."""
        splits = self.dataset.splits
        if not splits or not self.settings.data.splits:
            return self.listed
        chosen = [splits[number - 1] for number in chosen_numbers(self.settings.data, len(splits))]
        used = {index for split in chosen for side in split for index in side}
        return [self.listed[index] for index in sorted(used)]

    @cached_property
    def protocol(self) -> Protocol:
        if self.dataset.untrainable:
            raise Depth2ActionError(self.dataset.untrainable)
        videos = self.listed if self.dataset.splits else self._without_broken_copies()
        return choose_protocol(self.dataset, videos, self.settings)

    def _without_broken_copies(self) -> list[Video]:
        """Identical files join their groups, which two empty files must not do."""
        present = [video for video in self.listed if video.file]
        copies = Counter(video.digest for video in present)
        kept = [v for v in present if copies[v.digest] == 1 or self._opens(v)]
        return kept or present

    def _opens(self, video: Video) -> bool:
        from storage.video import read_header

        try:
            read_header(video.path, self.settings.frames)
        except BadVideoError as error:
            if self.usable([video]):
                self.workspace.skip(video, str(error))
            return False
        return True

    @cached_property
    def shards(self) -> list[list[Video]]:
        """The same on every host. Copies of one file are dealt with once."""
        present = sorted({video.file: video for video in self.videos if video.file}.values())
        count = self.settings.run.shards or min(math.ceil(len(present) ** 0.5 / 2), _MOST_SHARDS)
        return [present[shard::count] for shard in range(min(count, len(present)))]

    def usable(self, videos: Iterable[Video]) -> list[Video]:
        skipped = self.workspace.skipped_files()
        return [video for video in videos if video.file not in skipped]

    def skipped(self) -> list[tuple[Video, str]]:
        """The videos that are missing or have proved unusable, each with its reason."""
        files = self.workspace.skipped_files()
        return [(v, self.workspace.skip_reason(v)) for v in self.videos if v.file in files]

    def check_trainable(self) -> None:
        """Refuse a dataset with too much skipped so far. One video is never too much."""
        self.workspace.once(("trainable", self.workspace.skipped_files()), self._check_trainable)

    def tested_splits(self) -> list[int]:
        """A fold whose few test videos were all skipped drops out."""
        return [n for n, split in self.protocol.splits.items() if self.usable(split.test)]

    def _check_trainable(self) -> None:
        share, total = self.settings.data.max_skipped, len(self.videos)
        if total - len(self.usable(self.videos)) > max(share * total, math.ceil(share)):
            lines = [f"  {video.name}: {reason}" for video, reason in self.skipped()]
            listing = some(lines, most=10, separator="\n")
            raise Depth2ActionError(
                f"{len(lines):,} of {total:,} videos can't be used, which is more than "
                f"data.max_skipped allows ({share:g}):\n{listing}"
            )
        tested = self.tested_splits()
        untested = [number for number in self.protocol.splits if number not in tested]
        if untested and (self.dataset.splits or not tested):
            raise Depth2ActionError(f"Split {untested[0]} has no test video that can be used")
