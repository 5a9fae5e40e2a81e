"""MSR Action3D (Li, Zhang and Liu, 2010): 20 actions by 10 subjects, of whom the odd ones train."""

from pathlib import Path

from storage.datasets.dataset import Dataset
from storage.datasets.takes import read_takes

_INSTRUCTIONS = """\
Download MSR Action3D's depth maps and, for PRNN, its skeletons from
https://sites.google.com/view/wanqingli/data-sets/msr-action3d and unpack them there, to get
Depth/a01_s01_e01_sdepth.bin (or .mat) and a01_s01_e01_skeleton3D.txt (or _skeleton.txt) in any
folder. If they lie elsewhere, give --data-dir."""
_ACTIONS = (
    *("high wave", "horizontal wave", "hammer", "hand catch", "forward punch", "high throw"),
    *("draw X", "draw tick", "draw circle", "clap", "two-hand wave", "side boxing", "bend"),
    *("forward kick", "side kick", "jog", "tennis swing", "tennis serve", "golf swing"),
    "pick up and throw",
)
# The usual list of 557 sequences leaves these out because of their skeletons.
_LEFT_OUT = (
    *("a02_s03_e02", "a04_s03_e01", "a07_s04_e01", "a13_s09_e01", "a13_s09_e02"),
    *("a13_s09_e03", "a14_s03_e01", "a20_s07_e01", "a20_s07_e03", "a20_s10_e03"),
)


def read_msr_action3d(root: Path) -> Dataset:
    return read_takes(
        root,
        _INSTRUCTIONS,
        actions=_ACTIONS,
        depth=("sdepth.mat", "sdepth.bin"),
        joints=("skeleton3d.txt", "skeleton.txt"),
        left_out=_LEFT_OUT,
        official_count=557,
    )
