"""Turn the flags that all commands share into settings, videos, splits and shards."""

import math
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from configs.errors import BadVideoError, Depth2ActionError, join_first, with_reasons
from configs.loading import PRESETS, load_settings
from configs.settings import SENSOR, Settings
from models.streams import check_streams
from storage.cache.keys import content_digests, derive_key
from storage.datasets import NAMED, arrange, is_from_sensor, read_dataset
from storage.datasets.dataset import Dataset
from storage.media.files import ARRAY_SUFFIXES, content_files
from tasks.running.cache import Cache
from tasks.running.groups import Likeness, compare_videos
from tasks.running.progress import Progress
from tasks.running.splits import Protocol, choose_protocol, chosen_numbers
from tasks.running.video import Video
from tasks.steps.features import frozen_step
from tasks.steps.step import Step
from tasks.steps.workspace import Workspace

_MAX_SHARDS = 64  # Luigi's scheduling time grows with the square of the number of tasks.


class Flags(NamedTuple):
    dataset: str
    data_dir: str = ""
    work_dir: str = "work"
    config: str = ""
    set: str = ""


class Job:
    def __init__(self, flags: Flags, *, saves_model: bool = True) -> None:
        named = NAMED.get(flags.dataset)
        if flags.data_dir and not named:
            raise Depth2ActionError(
                f"--data-dir goes with a named dataset ({', '.join(NAMED)}), not {flags.dataset}"
            )
        self.flags, self._saves_model = flags, saves_model
        location = (flags.data_dir or f"data/{flags.dataset}") if named else flags.dataset
        self.location = Path(location).expanduser().resolve()
        self.settings = self._load_settings()
        self.name = flags.dataset if named else re.sub(r"\.(csv|txt)$", "", self.location.name)
        self.root = Path(flags.work_dir).expanduser().absolute()
        self.workspace = Workspace(self.root, self.settings)
        self.cache = Cache(self.workspace, ascii(str(self.location))[1:-1])
        self.progress = Progress()
        self.is_checked = False  # Whether the checks before any work have passed.
        self.is_forced = False  # Whether --force has removed what it is to redo.
        self._snapshot: dict[Hashable, Any] | None = None

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Make `cached_read` remember its results within this block, which must do no work."""
        self._snapshot = {}
        try:
            yield
        finally:
            self._snapshot = None

    def cached_read[T](self, key: Hashable, read: Callable[[], T]) -> T:
        """Return `read()`. Within a `snapshot`, it is called only once for each key."""
        seen = {} if self._snapshot is None else self._snapshot
        if key not in seen:
            seen[key] = read()
        value: T = seen[key]
        return value

    def _load_settings(self) -> Settings:
        if named := NAMED.get(self.flags.dataset):
            defaults, from_sensor = dict(named.defaults), named.from_sensor
        else:
            defaults, from_sensor = {}, self.location.exists() and is_from_sensor(self._raw_dataset)
        if from_sensor:
            defaults["depth.model"] = SENSOR
        settings = load_settings(self.flags.config, self.flags.set, dataset_defaults=defaults)
        check_streams(settings)
        if from_sensor and not settings.from_sensor and not self._is_declared_video():
            raise Depth2ActionError(
                f"{self.flags.dataset} is from a depth sensor, and depth.model is "
                f"{settings.depth.model}, which takes video. Use --set depth.model={SENSOR}."
            )
        return settings

    def _is_declared_video(self) -> bool:
        """Return whether the user, rather than a preset, says that 16-bit images are video."""
        flags = self.flags
        is_asked = set(flags.config.splitlines()) - set(PRESETS) or "depth.model" in flags.set
        return (
            bool(is_asked)
            and flags.dataset not in NAMED
            and not self._raw_dataset.clips[0].path.lower().endswith(ARRAY_SUFFIXES)
        )

    @cached_property
    def _raw_dataset(self) -> Dataset:
        return read_dataset(self.flags.dataset, self.location)

    @cached_property
    def dataset(self) -> Dataset:
        return arrange(self._raw_dataset, self.settings.data)

    @cached_property
    def listed(self) -> list[Video]:
        """Every clip of the dataset, in the reader's order."""
        contents = {clip.path: content_files(clip.path) for clip in self.dataset.clips}
        contents = {path: files for path, files in contents.items() if files}
        if not contents:
            example = join_first([clip.path for clip in self.dataset.clips[:1]])
            raise Depth2ActionError(f"No video listed in {self.location} exists, such as {example}")
        index = self.root / "index" / f"{derive_key(str(self.location))}.json"
        digests = dict(zip(contents, content_digests([*contents.values()], index), strict=True))
        fps = self.settings.frames.fps if self.settings.from_sensor else None
        videos = [Video.of(clip, digests.get(clip.path, ""), fps) for clip in self.dataset.clips]
        self.cache.skips.forget_outdated(videos)
        return videos

    @cached_property
    def videos(self) -> list[Video]:
        """The videos in the chosen splits, including those whose file is missing."""
        splits = self.dataset.numbered_splits
        if not splits or not self.settings.data.splits:
            return self.listed
        chosen = [splits[number] for number in chosen_numbers(self.settings.data, splits)]
        used = {index for split in chosen for side in split for index in side}
        return [self.listed[index] for index in sorted(used)]

    @property
    def protocol(self) -> Protocol:
        """The splits. Folds hold only usable videos, so they are final once all have been read."""
        if self.dataset.untrainable:
            raise Depth2ActionError(self.dataset.untrainable)
        if self.dataset.splits:
            return self._given_protocol
        return self.workspace.memoize((Protocol, self.skipped_files()), self._make_folds)

    @property
    def fitted_splits(self) -> list[int]:
        """The numbers of the splits to train on. Only a saved model needs that of all clips."""
        return list(self.protocol.fits if self._saves_model else self.protocol.splits)

    @cached_property
    def _given_protocol(self) -> Protocol:
        return choose_protocol(self.dataset, self.listed, self.settings, self.likeness)

    def _make_folds(self) -> Protocol:
        # Identical files merge their groups. Two empty files must not, so copies are opened first.
        usable = self.usable(self.listed)
        copies = Counter(video.digest for video in usable)
        kept = [video for video in usable if copies[video.digest] == 1 or self._can_open(video)]
        if not kept:
            raise Depth2ActionError(f"None of the videos in {self.location} can be used")
        return choose_protocol(self.dataset, kept, self.settings, self.likeness)

    def likeness(self) -> Likeness:
        """Return which videos look alike. A sensor's recordings have no colours to tell by."""
        if self.settings.from_sensor:
            return Likeness({}, {}, has_one_backdrop=True)
        return self.workspace.memoize(Likeness, lambda: compare_videos(self.listed, self.root))

    def _can_open(self, video: Video) -> bool:
        try:
            self.cache.header(video)
        except BadVideoError as error:
            self.cache.skips.add(video, str(error))
            return False
        return True

    @cached_property
    def shards(self) -> list[list[Video]]:
        """The videos of each shard, the same on every host. Copies of one file appear once."""
        present = sorted({video.file: video for video in self.videos if video.file}.values())
        count = self.settings.run.shards or min(math.ceil(len(present) ** 0.5 / 2), _MAX_SHARDS)
        return [present[shard::count] for shard in range(min(count, len(present)))]

    def clips_of(self, videos: Iterable[Video]) -> list[Video]:
        """Return every clip that shares its artifacts with one of `videos`."""
        files = {video.file for video in videos}
        return [video for video in self.videos if video.file in files]

    def streams_reading(self, step: Step) -> list[str]:
        """Return the names of the streams that the step's output goes into."""
        if self.settings.method != "svm":
            return []
        names = []
        for name, stream in self.settings.streams.items():
            try:
                lineage = frozen_step(self.workspace, stream).lineage()
            except Depth2ActionError:  # Its weights can't be found, which earlier stages allow.
                continue
            if step.key in {each.key for each in (lineage[:-1] if stream.tuned else lineage)}:
                names.append(name)
        return names

    def skipped_files(self) -> frozenset[str]:
        _ = self.listed  # Listing the videos first forgets the skips that no longer hold.
        return self.cache.skips.files()

    def usable(self, videos: Iterable[Video]) -> list[Video]:
        skipped = self.skipped_files()
        return [video for video in videos if video.file not in skipped]

    def skipped(self) -> list[tuple[Video, str]]:
        """Return the videos that are missing or have proved unusable, each with its reason."""
        files = self.skipped_files()
        return [(v, self.cache.skips.reason(v)) for v in self.videos if v.file in files]

    def losses(self) -> list[tuple[Video, str]]:
        """Return the videos that could be read only in part, each with what was lost."""
        return list(self.cache.skips.losses(self.usable(self.videos)))

    def check_trainable(self) -> None:
        """Raise if too many videos have been skipped so far."""
        self.workspace.memoize(("trainable", self.skipped_files()), self._check_trainable)

    def max_skipped(self, total: int) -> float:
        """Return how many of `total` files may be bad. Any share above zero allows one."""
        share = self.settings.data.max_skipped
        return max(share * total, math.ceil(share))

    def _check_trainable(self) -> None:
        share, total = self.settings.data.max_skipped, len(self.videos)
        if total - len(self.usable(self.videos)) > self.max_skipped(total):
            skipped = [(video.name, reason) for video, reason in self.skipped()]
            raise Depth2ActionError(
                f"{len(skipped):,} of {total:,} videos can't be used, which is more than "
                f"data.max_skipped allows ({share:g}):\n{with_reasons(skipped)}"
            )
        for number, split in self.protocol.splits.items():
            if not self.usable(split.test):
                raise Depth2ActionError(f"Split {number} has no test video that can be used")
