"""Find the one sequence of images that is a folder's video, among flow, depth and thumbnails."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from configs.errors import BadVideoError, join_first

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")
# The words that name pictures which were derived from a video's frames.
_DERIVED = re.compile(
    r"(?<![a-z])(?:(?:optical)?flow[xy]?|depth|disp(?:arity)?|ir|masks?|seg(?:mentation)?"
    r"|thumb(?:nail)?s?|previews?|covers?|posters?)(?![a-z])|^[xyuv](?:_?#)?$"
)
_COUNTER = re.compile(r"\d+(?: ?[ap]m\b)?")
_MAX_SERIES = 8  # A number with more values than this counts frames, and not cameras or takes.


def is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in (
        "__MACOSX",
        "@eaDir",
        "Thumbs.db",
        "desktop.ini",
    )


def is_derived(name: str) -> bool:
    """Return whether a name is that of flow, depth, masks or thumbnails."""
    return bool(_DERIVED.search(name.lower()))


def _natural_order(name: str) -> list[str | float]:
    stem, suffix = os.path.splitext(name.lower())
    if re.fullmatch(r"\d+\.\d+", stem):  # It is a time in seconds.
        return ["", float(stem), suffix]
    parts = re.split(r"(\d+)", name.lower())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def image_files(folder: str | Path) -> list[str]:
    """Return a folder's images, with `frame2` before `frame10`."""
    names = (name for name in sorted(os.listdir(folder)) if is_visible(name) and is_image(name))
    return [os.path.join(folder, name) for name in sorted(names, key=_natural_order)]


def depth_files(folder: str | Path) -> list[str]:
    """Return a folder's depth images, preferring PNGs and then names that contain "depth"."""
    files = image_files(folder)
    files = [file for file in files if file.lower().endswith(".png")] or files
    return [file for file in files if "depth" in os.path.basename(file).lower()] or files


def is_16_bit_grey(file: str) -> bool:
    with open(file, "rb") as image:
        header = image.read(26)
    return header[1:4] == b"PNG" and header[24:] == bytes([16, 0])


def frame_files(folder: str | Path) -> list[str]:
    """Return a folder's colour frames in order. Raise BadVideoError if two sequences could be."""
    files = image_files(folder)
    sequences = _by_pattern(files)
    own = {
        pattern: each
        for pattern, each in sequences.items()
        if not is_derived(os.path.splitext(pattern)[0])
        and not (len(each) > 1 and is_16_bit_grey(each[0]))
    }
    # A lone picture does not outweigh a sequence, whatever that is called.
    candidates = own if sum(map(len, own.values())) > min(len(files) / 10, 2) else sequences
    runs = {pattern: each for pattern, each in candidates.items() if len(each) > 1}
    if 2 * sum(map(len, runs.values())) <= sum(map(len, candidates.values())):
        kept = {file for each in candidates.values() for file in each}  # They follow no pattern.
        return [file for file in files if file in kept]
    longest = max(runs.values(), key=len)
    rivals = {pattern: each for pattern, each in runs.items() if 4 * len(each) > len(longest)}
    if len(rivals) == 1:
        rivals = _by_series(longest)
    if len(rivals) > 1:
        listed = join_first(f"{pattern} ({len(each):,} images)" for pattern, each in rivals.items())
        raise BadVideoError(f"any of these could be its frames, so keep only one there: {listed}")
    return longest


def _by_series(files: Sequence[str]) -> dict[str, list[str]]:
    """Split names such as `c1_007` and `c2_007`, in which each frame number is used again."""
    names = [re.split(r"(\d+)", os.path.splitext(os.path.basename(file))[0]) for file in files]
    if all(len(parts) == 5 and parts[2] != "." for parts in names):
        for series, counter in ((1, 3), (3, 1)):
            kinds, numbers = ({parts[index] for parts in names} for index in (series, counter))
            if len(kinds) <= min(len(numbers), _MAX_SERIES) and len(numbers) <= 0.7 * len(files):
                found = defaultdict(list)
                for file, parts in zip(files, names, strict=True):
                    found["".join([*parts[:counter], "#", *parts[counter + 1 :]])].append(file)
                return found
    return {}


def _by_pattern(files: Sequence[str]) -> dict[str, list[str]]:
    """Group files by their names, with # for each number."""
    stems, suffixes = zip(
        *(os.path.splitext(os.path.basename(f).lower()) for f in files), strict=True
    )
    tells_apart = len(set(stems)) < len(stems)  # As with 1.jpg beside 1.png.
    sequences = defaultdict(list)
    for file, stem, suffix in zip(files, stems, suffixes, strict=True):
        pattern = _COUNTER.sub("#", stem)
        sequences[pattern + (suffix if tells_apart else ".*")].append(file)
    return sequences
