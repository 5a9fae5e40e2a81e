"""Detect a truncated video file from the length that its container declares.

A decoder plays what is left of such a file without complaint, and frame counts in headers are too
rough to show it.
"""

import math
import os
import struct
from collections.abc import Iterator
from typing import BinaryIO


def missing_bytes(path: str) -> int:
    """Return how many bytes an AVI, MP4, MOV, MKV or WebM file lacks, or 0 if that is unknown."""
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        head = file.read(8)
        if head[:4] == b"RIFF":
            length = int.from_bytes(head[4:], "little")
            declared = 0 if length == 0xFFFFFFFF else length
        elif head[4:] == b"ftyp":
            declared = max((end for *_, end in _mp4_boxes(file, 0, size)), default=0)
        elif head[:4] == b"\x1a\x45\xdf\xa3":
            declared = _matroska_length(file)
        else:
            declared = 0
    return max(declared - size, 0)


def played_seconds(path: str) -> float:
    """Return how long an MP4 or MOV plays, or infinity if that is unknown.

    The frame count can't tell, because after a lossless cut it includes hidden frames.
    """
    with open(path, "rb") as file:
        for kind, start, end in _mp4_boxes(file, 0, os.fstat(file.fileno()).st_size):
            for inner, header, _ in _mp4_boxes(file, start + 8, end if kind == b"moov" else 0):
                file.seek(header + 8)
                if inner == b"mvhd" and len(fields := file.read(32)) == 32:
                    scale, length = struct.unpack_from(">20xIQ" if fields[0] else ">12xII", fields)
                    return float(length / scale) if length and scale else math.inf
    return math.inf


def _mp4_boxes(file: BinaryIO, end: int, size: int) -> Iterator[tuple[bytes, int, int]]:
    """Yield the type, start and end of each box between two positions."""
    while end + 8 <= size:
        file.seek(end)
        box = file.read(16)
        length = int.from_bytes(box[:4], "big")
        if length == 1:
            length = int.from_bytes(box[8:], "big")
        if length < 8 or (end + length > size and box[4:8] not in (b"mdat", b"moov", b"moof")):
            break  # This box runs to the file's end, or is a camera's own trailer.
        yield box[4:8], end, end + length
        end += length


def _matroska_length(file: BinaryIO) -> int:
    file.seek(4)
    file.seek(_read_matroska_size(file), os.SEEK_CUR)
    # This is the ID of the segment, which holds everything else.
    if file.read(4) != b"\x18\x53\x80\x67":
        return 0
    return _read_matroska_size(file) + file.tell()


def _read_matroska_size(file: BinaryIO) -> int:
    first = file.read(1)
    width = min(9 - int.from_bytes(first, "big").bit_length(), 8)
    unknown = (1 << 7 * width) - 1  # A live recording writes this size.
    size = int.from_bytes(first + file.read(width - 1), "big") & unknown
    return 0 if size == unknown else size
