"""The datasets. Each has a reader and an entry in `NAMED`."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from random import Random

from configs.errors import Depth2ActionError
from storage.datasets.activitynet import read_activitynet
from storage.datasets.cad60 import read_cad60
from storage.datasets.dataset import Clip, Dataset
from storage.datasets.folder import read_folder
from storage.datasets.hmdb51 import read_hmdb51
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
    else:
        dataset = read_folder(location) if location.is_dir() else read_manifest(location)
    clips = [clip._replace(joints=joints_beside(clip.path)) for clip in dataset.clips]
    return replace(dataset, clips=clips)


def is_from_sensor(dataset: Dataset) -> bool:
    """Return whether most clips in a random sample are a depth sensor's recordings."""
    sampled = Random(0).sample(dataset.clips, min(len(dataset.clips), 15))
    found = [is_recording(clip.path) for clip in sampled if os.path.exists(clip.path)]
    return 2 * sum(found) > len(found)


def regroup(dataset: Dataset, pattern: str) -> Dataset:
    clips = []
    for clip in dataset.clips:
        match = re.search(pattern, stem(clip.name))
        group = match[min(match.re.groups, 1)] if match else None
        if not group:
            problem = f"data.group_pattern {pattern!r} finds no group in {stem(clip.name)!r}"
            return replace(dataset, untrainable=problem)
        clips.append(clip._replace(group=group.lower()))
    return replace(dataset, clips=clips)
