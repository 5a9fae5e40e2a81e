"""The datasets. Each has a reader and an entry in `NAMED`."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from random import Random

from configs.errors import Depth2ActionError
from configs.settings import Data
from storage.datasets.activitynet import read_activitynet
from storage.datasets.cad60 import read_cad60
from storage.datasets.dataset import Clip, Dataset
from storage.datasets.folder import read_folder
from storage.datasets.hmdb51 import read_hmdb51
from storage.datasets.layout import with_layout
from storage.datasets.lists import read_list
from storage.datasets.manifest import read_manifest
from storage.datasets.msr_action3d import read_msr_action3d
from storage.datasets.sbu import read_sbu
from storage.datasets.ucf101 import read_ucf101
from storage.datasets.utd_mhad import read_utd_mhad
from storage.media.files import is_one_video, is_recording, joints_beside, stem


@dataclass(frozen=True)
class NamedDataset:
    read: Callable[[Path], Dataset]
    defaults: Mapping[str, object] = field(default_factory=dict)
    from_sensor: bool = False


def _read_demo(root: Path) -> Dataset:
    from storage.datasets.demo import read_demo

    return read_demo(root)


NAMED = {
    "hmdb51": NamedDataset(read_hmdb51, {"stdn.window": 8}),
    "ucf101": NamedDataset(read_ucf101),
    "activitynet": NamedDataset(read_activitynet, {"features.frames": 25, "data.max_skipped": 0.4}),
    "msr-action3d": NamedDataset(
        read_msr_action3d,
        {"frames.fps": 15, "prnn.training.learning_rate": 0.001},
        from_sensor=True,
    ),
    "sbu": NamedDataset(read_sbu, {"frames.fps": 15}, from_sensor=True),
    "cad60": NamedDataset(read_cad60, {"prnn.input.max_frames": 200}, from_sensor=True),
    "utd-mhad": NamedDataset(read_utd_mhad, from_sensor=True),
    "demo": NamedDataset(_read_demo),
}


def read_dataset(name: str, location: Path) -> Dataset:
    """Read the dataset `name` from `location`.

    If `name` is not in `NAMED`, then `location` is a folder, a manifest or a single video.
    """
    if name in NAMED:
        return NAMED[name].read(location)
    if not location.exists():
        raise Depth2ActionError(
            f"--dataset {name} is not a folder, a CSV manifest or one of: {', '.join(NAMED)}"
        )
    if is_one_video(location):
        untrainable = f"{location} is one video. Training needs class folders or a manifest."
        dataset = Dataset([Clip(location.name, str(location))], untrainable=untrainable)
    elif location.is_dir():
        dataset = read_folder(location)
    else:
        dataset = read_list(location) or read_manifest(location)
    clips = [clip._replace(joints=joints_beside(clip.path)) for clip in dataset.clips]
    return replace(dataset, clips=clips)


def is_from_sensor(dataset: Dataset) -> bool:
    """Return whether most clips in a random sample are a depth sensor's recordings."""
    sampled = Random(0).sample(dataset.clips, min(len(dataset.clips), 15))
    found = [is_recording(clip.path) for clip in sampled if os.path.exists(clip.path)]
    return 2 * sum(found) > len(found)


def arrange(dataset: Dataset, options: Data) -> Dataset:
    """Apply the settings that say where the labels and groups are."""
    if options.layout:
        if not dataset.is_folder:
            raise Depth2ActionError("data.layout is for a folder of your own, and --dataset is not")
        dataset = with_layout(replace(dataset, notes=()), options.layout)
    return regroup(dataset, options.group_pattern) if options.group_pattern else dataset


def regroup(dataset: Dataset, pattern: str) -> Dataset:
    if dataset.groups_from:
        raise Depth2ActionError(
            f"Both data.group_pattern and {dataset.groups_from} give the groups. Keep only one."
        )
    clips = []
    for clip in dataset.clips:
        match = re.search(pattern, stem(clip.name.removesuffix(clip.span.suffix)))
        group = match[min(match.re.groups, 1)] if match else None
        if not group:
            problem = f"data.group_pattern {pattern!r} finds no group in {stem(clip.name)!r}"
            return replace(dataset, untrainable=problem)
        clips.append(clip._replace(group=group.lower()))
    return replace(dataset, clips=clips)
