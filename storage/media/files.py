"""Recognise videos and frames, and find them on disk."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

VIDEO_SUFFIXES = (
    *(".mp4", ".mov", ".avi", ".mkv", ".webm", ".m4v", ".3gp"),
    *(".mpg", ".mpeg", ".mts", ".m2ts", ".ts", ".wmv", ".flv", ".ogv"),
)
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")
ARRAY_SUFFIXES = (".npy", ".mat", ".bin")
JOINTS_SUFFIX = ".joints.npy"


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"


def _select(names: list[str], suffixes: tuple[str, ...]) -> list[str]:
    return [name for name in names if _is_visible(name) and name.lower().endswith(suffixes)]


def _natural_order(name: str) -> list[str | int]:
    parts = re.split(r"(\d+)", name.lower())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def image_files(folder: str | Path) -> list[str]:
    """Return a folder's images in natural order, with `frame2` before `frame10`."""
    names = sorted(_select(sorted(os.listdir(folder)), IMAGE_SUFFIXES), key=_natural_order)
    return [os.path.join(folder, name) for name in names]


def depth_files(folder: str | Path) -> list[str]:
    """Return a folder's depth images, preferring PNGs and then names that contain "depth"."""
    files = image_files(folder)
    files = [file for file in files if file.lower().endswith(".png")] or files
    return [file for file in files if "depth" in os.path.basename(file).lower()] or files


def is_recording(path: str) -> bool:
    """Return whether `path` is clearly sensor depth: an array, or a folder of 16-bit grey PNGs."""
    if not os.path.isdir(path):
        return path.lower().endswith(ARRAY_SUFFIXES)
    for first in depth_files(path)[:1]:
        with open(first, "rb") as file:
            header = file.read(26)
        return header[1:4] == b"PNG" and header[24:] == bytes([16, 0])
    return False


def joints_beside(recording: str) -> str:
    """Return the path of a user's joints for a recording, or "" if there are none."""
    path = re.sub(r"\.(npy|mat|bin)$", "", recording, flags=re.IGNORECASE) + JOINTS_SUFFIX
    return path if os.path.isfile(path) else ""


def content_files(video: str) -> list[str]:
    """Return the files that make up a video or a folder of frames, or [] if it is missing."""
    if os.path.isfile(video):
        return [video]
    return image_files(video) if os.path.isdir(video) else []


def why_no_video(path: str) -> str:
    """Return the reason to give for a path that has no `content_files`."""
    if not os.path.isdir(path):
        return "there is no such video or folder of frames"
    if _select(os.listdir(path), VIDEO_SUFFIXES):
        return "this folder holds videos, not the frames of one. Name the videos themselves"
    return "this folder holds no frames"


def is_one_video(path: Path) -> bool:
    """Return whether `path` is a video file, or a folder of frames with no videos or subfolders."""
    if not path.is_dir():
        return path.suffix.lower() in VIDEO_SUFFIXES + ARRAY_SUFFIXES
    names = os.listdir(path)
    holds_more = _select(names, VIDEO_SUFFIXES) or subfolders(path)
    return not holds_more and bool(_select(names, IMAGE_SUFFIXES))


def subfolders(folder: Path) -> list[Path]:
    return sorted(Path(e) for e in os.scandir(folder) if e.is_dir() and _is_visible(e.name))


def _raise(error: OSError) -> None:
    raise error


def _walk(root: Path) -> Iterator[tuple[str, list[str], list[str]]]:
    """Walk like `os.walk`, following links but skipping hidden names and links to ancestors."""
    for parent, folders, files in os.walk(root, onerror=_raise, followlinks=True):
        inside = os.path.realpath(parent) + os.sep
        folders[:] = sorted(
            name
            for name in filter(_is_visible, folders)
            if not inside.startswith(os.path.realpath(os.path.join(parent, name)) + os.sep)
        )
        yield parent, folders, sorted(filter(_is_visible, files))


def walk_files(root: Path) -> list[Path]:
    """Return every file below `root`, which need not exist."""
    found = _walk(root) if root.is_dir() else ()
    return [Path(parent, name) for parent, _, files in found for name in files]


def find_arrays(root: Path) -> list[str]:
    """Return the array recordings below `root`, relative to it."""
    names = [path.relative_to(root).as_posix() for path in walk_files(root)]
    return [name for name in _select(names, ARRAY_SUFFIXES) if not name.endswith(JOINTS_SUFFIX)]


def find_videos(root: Path) -> Iterator[str]:
    """Yield the video files and the folders of frames below `root`, relative to it."""
    for parent, folders, files in _walk(root):
        videos = _select(files, VIDEO_SUFFIXES)
        stems = set(map(stem, videos))  # A video's extracted frames are not another clip.
        folders[:] = [n for n in folders if not (n in stems and is_one_video(Path(parent, n)))]
        relative = Path(parent).relative_to(root).as_posix()
        yield from (videos if relative == "." else [f"{relative}/{name}" for name in videos])
        if not videos and not folders and relative != "." and _select(files, IMAGE_SUFFIXES):
            yield relative


def stem(name: str) -> str:
    """Return a video's name without its folder or suffix."""
    base = name.rpartition("/")[2]
    return (
        base.rpartition(".")[0] if base.lower().endswith(VIDEO_SUFFIXES + ARRAY_SUFFIXES) else base
    )
