"""Tell that a video file was cut short, from the length that its container declares.

A decoder plays what is left of such a file without complaint, and frame counts in headers are too
rough to show it.
"""

import os
from typing import BinaryIO


def missing_bytes(path: str) -> int:
    """How much shorter an AVI, MP4, MOV, MKV or WebM file is than it says. 0 if it can't say."""
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        head = file.read(8)
        if head[:4] == b"RIFF":
            length = int.from_bytes(head[4:], "little")
            declared = 0 if length == 0xFFFFFFFF else length
        elif head[4:] == b"ftyp":
            declared = _mp4_length(file, size)
        elif head[:4] == b"\x1a\x45\xdf\xa3":
            declared = _matroska_length(file)
        else:
            declared = 0
    return max(declared - size, 0)


def _mp4_length(file: BinaryIO, size: int) -> int:
    end = 0
    while end + 8 <= size:
        file.seek(end)
        box = file.read(16)
        length = int.from_bytes(box[:4], "big")
        if length == 1:
            length = int.from_bytes(box[8:], "big")
        if length < 8 or (end + length > size and box[4:8] not in (b"mdat", b"moov", b"moof")):
            break  # a box that runs to the file's end, or a camera's own trailer
        end += length
    return end


def _matroska_length(file: BinaryIO) -> int:
    file.seek(4)
    file.seek(_read_matroska_size(file), os.SEEK_CUR)
    if file.read(4) != b"\x18\x53\x80\x67":  # the segment, which holds everything else
        return 0
    return _read_matroska_size(file) + file.tell()


def _read_matroska_size(file: BinaryIO) -> int:
    first = file.read(1)
    width = min(9 - int.from_bytes(first, "big").bit_length(), 8)
    unknown = (1 << 7 * width) - 1  # what a live recording writes
    size = int.from_bytes(first + file.read(width - 1), "big") & unknown
    return 0 if size == unknown else size
