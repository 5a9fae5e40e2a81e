"""SBU Kinect Interaction (Yun et al., 2012): 8 interactions by 21 pairs, in five folds of pairs."""

import re
from pathlib import Path

from configs.errors import Depth2ActionError
from storage.datasets.dataset import Clip, Dataset, leave_out
from storage.media.files import walk_files

_INSTRUCTIONS = """\
Download the clean version of SBU Kinect Interaction from
https://www3.cs.stonybrook.edu/~kyun/research/kinect_interaction/index.html
and unpack its 21 archives there, to get
s01s02/01/001/depth_000055.png and skeleton_pos.txt. If they lie elsewhere, give --data-dir."""
_CLASSES = ("approach", "depart", "kick", "push", "shake hands", "hug", "exchange", "punch")
_FOLDS = (
    ("s01s02", "s03s04", "s05s02", "s06s04"),
    ("s02s03", "s02s07", "s03s05", "s05s03"),
    ("s01s03", "s01s07", "s07s01", "s07s03"),
    ("s02s01", "s02s06", "s03s02", "s03s06"),
    ("s04s02", "s04s03", "s04s06", "s06s02", "s06s03"),
)
_SEQUENCES = 282


def read_sbu(root: Path) -> Dataset:
    clips: dict[str, Clip] = {}
    for folder in {path.parent for path in walk_files(root) if path.name.startswith("depth_")}:
        if match := re.search(r"/(s\d\ds\d\d)/0([1-8])/\d+$", folder.as_posix()):
            name, joints = match[0][1:], folder / "skeleton_pos.txt"
            if name in clips:
                raise Depth2ActionError(
                    f"{root} holds {name} twice. Give --data-dir the clean version alone."
                )
            label = _CLASSES[int(match[2]) - 1]
            skeleton = str(joints) if joints.exists() else ""
            clips[name] = Clip(name, str(folder), label, match[1], skeleton)
    if not clips:
        raise Depth2ActionError(f"No depth images in {root}.\n{_INSTRUCTIONS}")
    return leave_out(sorted(clips.values()), _FOLDS, _SEQUENCES)
