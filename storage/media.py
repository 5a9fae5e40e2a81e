"""Which files are videos or frames, and finding them on disk."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

VIDEO_SUFFIXES = (".mp4", ".mov", ".avi", ".mkv", ".webm", ".m4v", ".mpg", ".mpeg", ".wmv", ".flv")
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


def _raise(error: OSError) -> None:
    raise error


def find_videos(root: Path) -> Iterator[str]:
    """The video files, and the folders that hold only frames, below `root`, relative to it."""
    for parent, folders, files in os.walk(root, onerror=_raise, followlinks=True):
        inside = os.path.realpath(parent) + os.sep
        folders[:] = sorted(
            name
            for name in filter(_is_visible, folders)
            if not inside.startswith(os.path.realpath(os.path.join(parent, name)) + os.sep)
        )  # a link to a folder above would never end
        relative = Path(parent).relative_to(root).as_posix()
        videos = sorted(_select(files, VIDEO_SUFFIXES))
        yield from (videos if relative == "." else [f"{relative}/{name}" for name in videos])
        if not videos and not folders and relative != "." and _select(files, IMAGE_SUFFIXES):
            yield relative


def stem(name: str) -> str:
    """A video's own name, without its folder or suffix."""
    base = name.rpartition("/")[2]
    return base.rpartition(".")[0] if base.lower().endswith(VIDEO_SUFFIXES) else base
