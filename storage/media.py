"""Which files are videos or frames, and finding them on disk."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

VIDEO_SUFFIXES = (
    *(".mp4", ".mov", ".avi", ".mkv", ".webm", ".m4v", ".3gp"),
    *(".mpg", ".mpeg", ".mts", ".m2ts", ".ts", ".wmv", ".flv", ".ogv"),
)
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"


def _select(names: list[str], suffixes: tuple[str, ...]) -> list[str]:
    return [name for name in names if _is_visible(name) and name.lower().endswith(suffixes)]


def _natural_order(name: str) -> list[str | int]:
    parts = re.split(r"(\d+)", name.lower())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def image_files(folder: str | Path) -> list[str]:
    """A folder's images, with `frame2` before `frame10`."""
    names = sorted(_select(sorted(os.listdir(folder)), IMAGE_SUFFIXES), key=_natural_order)
    return [os.path.join(folder, name) for name in names]


def content_files(video: str) -> list[str]:
    """The files that make up a video or a folder of frames. None, if it is missing."""
    if os.path.isfile(video):
        return [video]
    return image_files(video) if os.path.isdir(video) else []


def is_one_video(path: Path) -> bool:
    """Whether `path` is a video file, or a folder with frames and with no videos or folders."""
    if not path.is_dir():
        return path.suffix.lower() in VIDEO_SUFFIXES
    names = os.listdir(path)
    holds_more = _select(names, VIDEO_SUFFIXES) or subfolders(path)
    return not holds_more and bool(_select(names, IMAGE_SUFFIXES))


def subfolders(folder: Path) -> list[Path]:
    return sorted(Path(e) for e in os.scandir(folder) if e.is_dir() and _is_visible(e.name))


def _raise(error: OSError) -> None:
    raise error


def find_videos(root: Path) -> Iterator[str]:
    """The video files, and the folders that hold only frames, below `root`, relative to it."""
    for parent, folders, files in os.walk(root, onerror=_raise, followlinks=True):
        inside = os.path.realpath(parent) + os.sep
        videos = sorted(_select(files, VIDEO_SUFFIXES))
        stems = set(map(stem, videos))
        folders[:] = sorted(
            name
            for name in filter(_is_visible, folders)
            # A link to a folder above would never end, and a video's own frames are not a clip.
            if not inside.startswith(os.path.realpath(os.path.join(parent, name)) + os.sep)
            and not (name in stems and is_one_video(Path(parent, name)))
        )
        relative = Path(parent).relative_to(root).as_posix()
        yield from (videos if relative == "." else [f"{relative}/{name}" for name in videos])
        if not videos and not folders and relative != "." and _select(files, IMAGE_SUFFIXES):
            yield relative


def stem(name: str) -> str:
    """A video's own name, without its folder or suffix."""
    base = name.rpartition("/")[2]
    return base.rpartition(".")[0] if base.lower().endswith(VIDEO_SUFFIXES) else base
