"""A user's folder, in which the names of the folders above a clip give its label and its split."""

from pathlib import Path

from configs.errors import Depth2ActionError
from storage.datasets.dataset import Clip, Dataset
from storage.datasets.layout import with_guessed_layout
from storage.media.files import ARRAY_SUFFIXES, is_recording, subfolders, survey
from storage.media.sequences import is_derived


def read_folder(root: Path) -> Dataset:
    names, left_out = find_clips(root)
    if not names:
        raise Depth2ActionError(
            f"No videos in {root}. Put each class's clips in a folder of its own, as video files "
            "or as folders of frames. A depth sensor's go there as arrays "
            f"({', '.join(ARRAY_SUFFIXES)}), 16-bit video or folders of 16-bit PNGs."
        )
    used = {parent for name in (*names, *left_out) for parent in (name, *_parents(name))}
    for parent in sorted({"", *(parent for name in names for parent in _parents(name))}):
        for folder in subfolders(root / parent):
            if (name := folder.relative_to(root).as_posix()) not in used:
                left_out[name] = "a folder with no video"
    clips = [Clip(name, f"{root}/{name}") for name in names]
    return with_guessed_layout(Dataset(clips, left_out=left_out, is_folder=True))


def find_clips(root: Path) -> tuple[list[str], dict[str, str]]:
    """Return the clips' names, and why each other path below `root` is not a clip."""
    found = survey(root)
    videos, left_out = found.videos, found.left_out
    # A take may have a folder for each kind of picture. Measured depth wins, and else the colour.
    kinds = {name: name.rpartition("/")[2].lower() for name in videos}
    depth = (name for name in videos if kinds[name] == "depth" and is_recording(f"{root}/{name}"))
    measured = {_parent(name): name for name in depth}
    colored = {_parent(name) for name in videos if kinds[name] in ("rgb", "color", "colour")}
    for name in videos:
        if _parent(name) in measured:
            if name != measured[_parent(name)]:
                left_out[name] = "beside a sensor's depth, which is used instead"
        elif _parent(name) in colored and is_derived(kinds[name]):
            left_out[name] = "beside the take's colour frames, which are used instead"
    videos = [name for name in videos if name not in left_out]
    if all(is_recording(f"{root}/{name}") for name in videos):
        return sorted(videos + found.arrays), left_out
    reason = "an array beside colour video, which could hold anything. List it in a manifest"
    return sorted(videos), left_out | dict.fromkeys(found.arrays, reason)


def _parent(name: str) -> str:
    return name.rpartition("/")[0]


def _parents(name: str) -> list[str]:
    parts = name.split("/")
    return ["/".join(parts[:count]) for count in range(1, len(parts))]
