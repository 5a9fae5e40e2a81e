"""The datasets: a reader each, and one line in `NAMED`."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from configs.errors import Depth2ActionError
from storage.datasets.activitynet import read_activitynet
from storage.datasets.dataset import Clip, Dataset
from storage.datasets.folder import read_folder
from storage.datasets.hmdb51 import read_hmdb51
from storage.datasets.manifest import read_manifest
from storage.datasets.ucf101 import read_ucf101
from storage.media import is_one_video, stem


@dataclass(frozen=True)
class NamedDataset:
    read: Callable[[Path], Dataset]
    defaults: Mapping[str, object] = field(default_factory=dict)


def _read_demo(root: Path) -> Dataset:
    from storage.datasets.demo import read_demo

    return read_demo(root)


NAMED = {
    "hmdb51": NamedDataset(read_hmdb51, {"stdn.window": 8}),
    "ucf101": NamedDataset(read_ucf101),
    "activitynet": NamedDataset(read_activitynet, {"features.frames": 25, "data.max_skipped": 0.4}),
    "demo": NamedDataset(_read_demo),
}


def read_dataset(name: str, location: Path, group_pattern: str | None = None) -> Dataset:
    """`name` is a key of `NAMED`, or else anything: then `location` says what the dataset is."""
    if name in NAMED:
        dataset = NAMED[name].read(location)
    elif not location.exists():
        raise Depth2ActionError(
            f"--dataset {name} is not a folder, a CSV manifest or one of: {', '.join(NAMED)}"
        )
    elif is_one_video(location):
        untrainable = f"{location} is one video. Training needs class folders or a manifest."
        dataset = Dataset([Clip(location.name, str(location))], untrainable=untrainable)
    else:
        dataset = read_folder(location) if location.is_dir() else read_manifest(location)
    return _regroup(dataset, group_pattern) if group_pattern else dataset


def _regroup(dataset: Dataset, pattern: str) -> Dataset:
    clips = []
    for clip in dataset.clips:
        match = re.search(pattern, stem(clip.name))
        group = match and match[min(match.re.groups, 1)]
        if not group:
            problem = f"data.group_pattern {pattern!r} finds no group in {stem(clip.name)!r}"
            return replace(dataset, untrainable=problem)
        clips.append(clip._replace(group=group.lower()))
    return replace(dataset, clips=clips)
