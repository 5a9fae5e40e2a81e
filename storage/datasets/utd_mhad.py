"""UTD-MHAD (Chen, Jafari and Kehtarnavaz, 2015): 27 actions by 8 subjects. The odd ones train."""

from pathlib import Path

from storage.datasets.dataset import Dataset
from storage.datasets.takes import read_takes

_INSTRUCTIONS = """\
Download UTD-MHAD's depth and, for PRNN, its skeletons from
https://personal.utdallas.edu/~kehtar/UTD-MHAD.html and unpack them there, to get
Depth/a1_s1_t1_depth.mat and Skeleton/a1_s1_t1_skeleton.mat. If they lie elsewhere,
give --data-dir."""
_ACTIONS = (
    *("swipe left", "swipe right", "wave", "clap", "throw", "cross arms", "basketball shot"),
    *("draw X", "circle clockwise", "circle anticlockwise", "triangle", "bowling", "boxing"),
    *("baseball swing", "tennis forehand", "arm curl", "tennis serve", "push", "knock", "catch"),
    *("pick up and throw", "jog", "walk", "sit to stand", "stand to sit", "lunge", "squat"),
)


def read_utd_mhad(root: Path) -> Dataset:
    return read_takes(
        root,
        _INSTRUCTIONS,
        actions=_ACTIONS,
        depth=("depth.mat",),
        joints=("skeleton.mat",),
        official_count=861,
    )
