"""A user's folder: CLASS/video, with or without `train` and `test` folders above the classes."""

from pathlib import Path

from configs.errors import Depth2ActionError, join_first
from storage.datasets.dataset import SIDES, Clip, Dataset, split_by_side
from storage.media.files import (
    ARRAY_SUFFIXES,
    VIDEO_SUFFIXES,
    find_arrays,
    find_videos,
    is_recording,
    subfolders,
)


def read_folder(root: Path) -> Dataset:
    paths = [name.split("/") for name in _find_clips(root)]
    if not paths:
        raise Depth2ActionError(
            f"No videos in {root}. Put each class's clips in a folder of its own, as files "
            f"({', '.join(VIDEO_SUFFIXES)}) or as folders of frames. A depth sensor's go there "
            f"as arrays ({', '.join(ARRAY_SUFFIXES)}) or as folders of 16-bit PNGs."
        )
    sides = [SIDES.get(parts[0].lower(), "") for parts in paths]
    # A class may itself be called "train", so sides need class folders, or nothing beside them.
    has_sides = all(sides) or any(
        side and len(parts) > 2 for side, parts in zip(sides, paths, strict=True)
    )
    level = 1 if has_sides else 0
    clips = []
    for parts in paths:
        label = parts[level] if len(parts) > level + 1 else ""
        clips.append(Clip("/".join(parts), "/".join([str(root), *parts]), label))
    if strays := [c.name for c, side in zip(clips, sides, strict=True) if has_sides and not side]:
        return Dataset(
            clips, untrainable=f"Under neither train nor test in {root}: {join_first(strays)}"
        )
    if unlabelled := [clip.name for clip in clips if not clip.label]:
        hint = ". Arrays beside pictures must be listed in a manifest" if find_arrays(root) else ""
        return Dataset(
            clips, untrainable=f"In no class folder in {root}: {join_first(unlabelled)}{hint}"
        )
    used = {root.joinpath(*parts[: level + 1]) for parts in paths}
    parents = sorted({folder.parent for folder in used})
    empty = [f.relative_to(root) for p in parents for f in subfolders(p) if f not in used]
    notes = (
        [f"Left out, as they hold no video of a known type: {join_first(empty)}"] if empty else []
    )
    return Dataset(clips, split_by_side(sides) if has_sides else (), notes=notes)


def _find_clips(root: Path) -> list[str]:
    """Return the clips' names. Arrays count only if there is no colour video.

    Beside colour video, an array could hold anything.
    """
    videos = list(find_videos(root))
    named_depth = {name for name in videos if name.lower().endswith("/depth")}
    takes = {_parent(name) for name in named_depth if is_recording(f"{root}/{name}")}
    videos = [name for name in videos if name in named_depth or _parent(name) not in takes]
    if not all(is_recording(f"{root}/{name}") for name in videos):
        return videos
    folders = set(videos)
    return sorted(videos + [n for n in find_arrays(root) if _parent(n) not in folders])


def _parent(name: str) -> str:
    return name.rpartition("/")[0]
