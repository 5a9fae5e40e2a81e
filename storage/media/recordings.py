"""Depth-sensor recordings: arrays, MSR's .bin files, 16-bit video and folders of images."""

import os
import re
from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from configs.errors import BadVideoError
from storage.media.decoder import open_video
from storage.media.files import is_video_file
from storage.media.header import WHOLE, Header, Span, within_limits
from storage.media.sequences import depth_files
from storage.media.video import read_image

# Some 16-bit cameras mark a missing reading with this value, and others with 0.
_NO_READING = 65535


def recording_header(path: str, fps: float, span: Span = WHOLE) -> Header:
    """Return the header. Raise BadVideoError if `path` is not a recording or exceeds a limit.

    `fps` is its rate, unless it is a video file, which has its own.
    """
    return _open(path, fps, span, [])[0]


def read_recording(
    path: str, fps: float, short_side: int, span: Span = WHOLE, losses: list[str] | None = None
) -> Iterator[np.ndarray]:
    """Yield each frame as `clean_depth` leaves it."""
    return clean_recording(_open(path, fps, span, [] if losses is None else losses)[1], short_side)


def clean_recording(frames: Iterable[np.ndarray], short_side: int) -> Iterator[np.ndarray]:
    """Apply `clean_depth`. Raise BadVideoError if the frames differ in kind, or are all blank."""
    is_blank, kinds = True, set()
    for number, frame in enumerate(frames, start=1):
        kinds.add((frame.shape, frame.dtype))
        if len(kinds) > 1:
            raise BadVideoError(f"frame {number} is not the size and bit depth of the first")
        depth = clean_depth(frame, short_side)
        is_blank = is_blank and not depth.any()
        yield depth
    if is_blank:
        raise BadVideoError(f"it has no depth above 0 and below {_NO_READING:,}")


def clean_depth(frame: np.ndarray, short_side: int) -> np.ndarray:
    """Return float32 depth in the sensor's unit, with 0 for no reading.

    A frame whose short side exceeds `short_side` is shrunk to it.
    """
    # Pick pixels, as averaging would mix in zeros.
    if (scale := short_side / min(frame.shape)) < 1:
        counts = (max(round(side * scale), 1) for side in frame.shape)
        pairs = zip(frame.shape, counts, strict=True)
        frame = frame[np.ix_(*((2 * np.arange(n) + 1) * side // (2 * n) for side, n in pairs))]
    valid = (frame > 0) & (frame < np.float32(_NO_READING))
    return np.where(valid, frame, 0).astype(np.float32)


def _open(
    path: str, fps: float, span: Span, losses: list[str]
) -> tuple[Header, Iterator[np.ndarray]]:
    if os.path.isdir(path):
        files = depth_files(path)
        rows = span.rows(len(files), fps, losses)
        header = Header(len(rows), fps, *_read_depth_image(files[0]).shape)
        return within_limits(header), (_read_depth_image(files[row]) for row in rows)
    if is_video_file(path):
        with open_video(path) as file:
            if not file.is_depth:
                raise BadVideoError("not a depth recording: a video must be 16-bit grey to be one")
            return file.header(span), _read_depth_video(path, span, losses)
    array = _read_array(path)
    rows = span.rows(len(array), fps, losses)
    return within_limits(Header(len(rows), fps, *array.shape[1:])), (array[row] for row in rows)


def _read_depth_video(path: str, span: Span, losses: list[str]) -> Iterator[np.ndarray]:
    with open_video(path) as file:
        for _, frame in file.frames(span, losses):
            yield file.pixels(frame, "gray16le")


def _read_depth_image(path: str) -> np.ndarray:
    image = read_image(path, cv2.IMREAD_UNCHANGED)
    if image.ndim == 2:
        return image
    name = os.path.basename(path)
    # In SBU's images, only the first channel is known to be depth.
    is_sbu = re.fullmatch(r"depth_\d{6}\.png", name)
    if not is_sbu and (image[..., 0] != image[..., 1]).any():
        raise BadVideoError(f"{name} is a colour picture, not depth")
    return image[..., 0]


def _read_array(path: str) -> np.ndarray:
    """Return (frames, height, width). Only a .mat file is read into memory."""
    suffix = os.path.splitext(path)[1].lower()
    if not os.path.getsize(path):
        raise BadVideoError("the file is empty")
    if suffix == ".bin":
        return _read_bin(path)
    if suffix == ".mat":
        array = read_matlab(path)
    elif suffix == ".npy":
        array = read_numpy(path)
    else:
        raise BadVideoError(
            "not a depth recording: those are .npy, .mat, .bin, 16-bit video or a folder of PNGs"
        )
    array = array[..., 0] if array.ndim == 4 and array.shape[3] == 1 else array
    if array.ndim != 3 or not array.size:
        raise BadVideoError(f"its shape is {array.shape}, and must be (frames, height, width)")
    return array


def _read_bin(path: str) -> np.ndarray:
    head = np.fromfile(path, "<i4", 3).tolist()
    frames, width, height = head if len(head) == 3 else (0, 0, 0)
    if min(frames, width, height) < 1 or os.path.getsize(path) != 12 + 4 * frames * width * height:
        raise BadVideoError("cut short, or not in the .bin format of MSR Action3D")
    return np.memmap(path, "<i4", "r", 12, (frames, height, width))


def read_numpy(path: str) -> np.ndarray:
    try:
        array: np.ndarray = np.lib.format.open_memmap(path, "r")
    except ValueError as error:
        raise BadVideoError(f"cut short, or not a plain NumPy array: {error}") from None
    if array.dtype.kind not in "iuf":
        raise BadVideoError(f"it holds {array.dtype}, not real numbers")
    return array


def read_matlab(path: str) -> np.ndarray:
    """Return the file's only three-dimensional array, with its last axis (time) moved first."""
    from scipy.io import loadmat

    try:
        variables = loadmat(path).values()
    except Exception as error:  # SciPy's reader raises many unrelated types.
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        raise BadVideoError(f"cut short, or not a MATLAB file saved with -v7: {error}") from None
    arrays = [v for v in variables if np.ndim(v) == 3 and v.dtype.kind in "iuf"]
    if len(arrays) != 1:
        raise BadVideoError(f"it must hold one array of three dimensions, and has {len(arrays)}")
    return np.asarray(arrays[0]).transpose(2, 0, 1)
