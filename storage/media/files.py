"""Recognise videos and frames, and find them on disk."""

import os
import re
from collections.abc import Iterator, Set
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from configs.errors import BadVideoError
from storage.media.sequences import (
    depth_files,
    frame_files,
    image_files,
    is_16_bit_grey,
    is_derived,
    is_image,
    is_visible,
)

VIDEO_SUFFIXES = (
    *(".mp4", ".mov", ".avi", ".mkv", ".webm", ".m4v", ".3gp", ".gif"),
    *(".mpg", ".mpeg", ".mts", ".m2ts", ".ts", ".wmv", ".flv", ".ogv"),
    *(".3g2", ".asf", ".divx", ".dv", ".f4v", ".m2v", ".mxf", ".nut", ".ogm", ".qt", ".rm"),
    *(".rmvb", ".vob", ".xvid", ".y4m", ".h264", ".h265", ".hevc", ".mjpeg", ".mjpg"),
)
ARRAY_SUFFIXES = (".npy", ".mat", ".bin")
JOINTS_SUFFIX = ".joints.npy"
_MAY_HOLD_DEPTH = (".mkv", ".avi", ".mov", ".mp4", ".nut")
_THUMBNAILS = re.compile(r"thumbs?|thumbnails?|previews?", re.IGNORECASE)
_MADE_FROM_A_VIDEO = re.compile(
    r"(?:optical[ _-]?)?flow(?:[ _-]?[a-z]\w*)?|masks?|thumbs?|thumbnails?|previews?|frames",
    re.IGNORECASE,
)
_ANIMATIONS = (".gif", ".webp")


def is_video_file(path: str) -> bool:
    """Tell by the suffix. A WebP is a video if its header says that it is animated."""
    if not path.lower().endswith(".webp"):
        return path.lower().endswith(VIDEO_SUFFIXES)
    with suppress(OSError), open(path, "rb") as file:
        header = file.read(21)
        return header[12:16] == b"VP8X" and bool(header[-1] & 2)
    return False


def is_recording(path: str) -> bool:
    """Return whether `path` is clearly sensor depth: an array, or 16-bit grey video or PNGs."""
    if os.path.isdir(path):
        return any(map(is_16_bit_grey, depth_files(path)[:1]))
    if path.lower().endswith(_MAY_HOLD_DEPTH) and os.access(path, os.R_OK):
        from storage.media.decoder import open_video

        with suppress(BadVideoError), open_video(path) as file:
            return file.is_depth
    return path.lower().endswith(ARRAY_SUFFIXES)


def joints_beside(recording: str) -> str:
    """Return the path of a user's joints for a recording, or "" if there are none."""
    path = re.sub(r"\.(npy|mat|bin|mkv|avi|mov|nut)$", "", recording, flags=re.IGNORECASE)
    return path + JOINTS_SUFFIX if os.path.isfile(path + JOINTS_SUFFIX) else ""


def content_files(video: str) -> list[str]:
    """Return the files that make up a video or a folder of frames, or [] if it is missing."""
    if os.path.isfile(video):
        return [video]
    return image_files(video) if os.path.isdir(video) else []


def why_no_video(path: str) -> str:
    """Return the reason to give for a path that has no `content_files`."""
    if not os.path.isdir(path):
        return "there is no such video or folder of frames"
    if any(is_video_file(os.path.join(path, name)) for name in os.listdir(path)):
        return "this folder holds videos, not the frames of one. Name the videos themselves"
    return "this folder holds no frames"


def is_one_video(path: Path) -> bool:
    """Return whether `path` is a video file, a recording or a folder of frames."""
    if not path.is_dir():
        return is_video_file(str(path)) or path.suffix.lower() in ARRAY_SUFFIXES
    return _holds_frames(*next(_walk(path)))


def subfolders(folder: Path) -> list[Path]:
    return sorted(Path(e) for e in os.scandir(folder) if e.is_dir() and is_visible(e.name))


def _raise(error: OSError) -> None:
    raise error


def _walk(root: str | Path) -> Iterator[tuple[str, list[str], list[str]]]:
    """Walk like `os.walk`, following links but skipping hidden names and links to ancestors."""
    for parent, folders, files in os.walk(root, onerror=_raise, followlinks=True):
        inside = os.path.realpath(parent) + os.sep
        folders[:] = sorted(
            name
            for name in filter(is_visible, folders)
            if not inside.startswith(os.path.realpath(os.path.join(parent, name)) + os.sep)
        )
        yield parent, folders, sorted(filter(is_visible, files))


def walk_files(root: Path) -> list[Path]:
    """Return every file below `root`, which need not exist."""
    found = _walk(root) if root.is_dir() else ()
    return [Path(parent, name) for parent, _, files in found for name in files]


def _holds_frames(folder: str, subfolders: list[str], files: list[str]) -> bool:
    """Return whether a folder is one video, rather than a collection with a few pictures in it."""
    images = sum(map(is_image, files))
    if not images:
        return False
    videos = [name for name in files if is_video_file(f"{folder}/{name}")]
    is_preview = len(videos) == 1 and videos[0].lower().endswith(".gif") and images > 3
    if videos and not is_preview:
        return False
    # Subfolders of flow or depth go with frames. Others are clips, unless they are very few.
    others = [n for n in subfolders if not is_derived(n) and walk_files(Path(folder, n))]
    if others and images <= 3 * len(others):
        return False
    for name in subfolders:
        for file in walk_files(inner := Path(folder, name)):
            if is_video_file(str(file)) or (name in others and file.parent != inner):
                return False
    return True


@dataclass
class Contents:
    """What lies below a folder, by relative path. `left_out` has the reason for each path."""

    videos: list[str] = field(default_factory=list)
    arrays: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)


def survey(root: Path) -> Contents:
    """Account for every visible file below `root`."""
    found = Contents()
    stills: list[str] = []
    for parent, folders, files in _walk(root):
        relative = Path(parent).relative_to(root).as_posix()
        prefix = "" if relative == "." else f"{relative}/"
        if prefix and _holds_frames(parent, folders, files):
            (found.videos if sum(map(is_image, files)) > 1 else stills).append(relative)
            for other in _beside_frames(parent, folders, files):
                found.left_out[prefix + other] = "beside a clip's frames"
            folders.clear()
            continue
        videos = {name for name in files if is_video_file(f"{parent}/{name}")}
        filmed = {stem(name) for name in videos if not name.lower().endswith(_ANIMATIONS)}
        for name in files:
            is_preview = name.lower().endswith(_ANIMATIONS) and stem(name) in filmed
            is_copy = is_preview or _is_named_after(stem(name), filmed)
            _sort_file(found, prefix + name, is_video=name in videos, is_copy=is_copy)
        for name in list(folders):
            if reason := _why_no_clips(Path(parent, name), filmed, is_deep=bool(prefix)):
                found.left_out[prefix + name] = reason
                folders.remove(name)
    if len(stills) > len(found.videos):  # Then single images are what the clips are.
        found.videos += stills
    else:
        found.left_out |= dict.fromkeys(stills, "a single image, not a video")
    return found


def _is_named_after(name: str, videos: Set[str]) -> bool:
    """Return whether a name is such as `a_flow` or `a_frames`, where `a` is one of `videos`."""
    splits = (match for match in re.finditer(r"[ _.-]", name) if name[: match.start()] in videos)
    return any(_MADE_FROM_A_VIDEO.fullmatch(name[match.end() :]) for match in splits)


def _why_no_clips(folder: Path, videos_beside: Set[str], *, is_deep: bool) -> str:
    """Return why a folder only holds what was made from the clips, or "" if it may hold clips."""
    name = folder.name
    if (name in videos_beside or _is_named_after(name, videos_beside)) and is_one_video(folder):
        return "the frames of a video beside it"
    if _THUMBNAILS.fullmatch(name) and not any(is_video_file(str(f)) for f in walk_files(folder)):
        return "thumbnails"
    # A class, too, may be called `flow` or `mask`, but it has clips of its own and none beside it.
    if not (is_deep and _MADE_FROM_A_VIDEO.fullmatch(name)):
        return ""
    is_made = videos_beside or (name.lower() != "frames" and is_one_video(folder))
    return "flow, masks or frames that were made from the clips" if is_made else ""


def _sort_file(found: Contents, path: str, *, is_video: bool, is_copy: bool) -> None:
    if is_video and is_copy:
        found.left_out[path] = "a preview or the flow of a video beside it"
    elif is_video:
        found.videos.append(path)
    elif path.endswith(JOINTS_SUFFIX):
        return  # It is part of its recording.
    elif path.lower().endswith(ARRAY_SUFFIXES):
        found.arrays.append(path)
    elif is_image(path):
        found.left_out[path] = "a picture that is in no folder of frames"
    else:
        found.left_out[path] = "not a video of a known type"


def _beside_frames(folder: str, subfolders: list[str], files: list[str]) -> list[str]:
    """Return the names in a folder of frames that are not its frames, with * for numbers."""
    try:
        frames = depth_files(folder) if is_recording(folder) else frame_files(folder)
    except BadVideoError:  # Reading it will say why.
        return []
    others = sorted(set(files) - set(map(os.path.basename, frames)))
    return [*dict.fromkeys(re.sub(r"\d+", "*", name) for name in others), *subfolders]


def find_videos(root: Path) -> list[str]:
    """Return the video files and the folders of frames below `root`, relative to it."""
    return survey(root).videos


def stem(name: str) -> str:
    """Return a video's name without its folder or suffix."""
    base = name.rpartition("/")[2]
    has_suffix = base.lower().endswith((*VIDEO_SUFFIXES, *ARRAY_SUFFIXES, ".webp"))
    return base.rpartition(".")[0] if has_suffix else base
