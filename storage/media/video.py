"""Decode a video file or a folder of frames, capped in size and rate."""

import math
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import cv2
import numpy as np

from configs.errors import BadVideoError
from configs.settings import Frames
from storage.cache.keys import file_digest
from storage.media.containers import missing_bytes, played_seconds
from storage.media.files import image_files

MAX_HOURS = 4
MAX_SIDE = 8192
MAX_ASPECT = 8

# A bad video is reported once, by name, and not by pages of FFmpeg's log.
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
if "OPENCV_LOG_LEVEL" not in os.environ:
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


@dataclass(frozen=True)
class Header:
    """What a video claims to be. Its frame count is often a little off, and may be 0."""

    frames: int
    fps: float
    height: int
    width: int

    @property
    def seconds(self) -> float:
        return self.frames / self.fps

    def stored_frames(self, settings: Frames) -> float:
        return self.seconds * min(self.fps, settings.fps)

    def stored_shape(self, settings: Frames) -> tuple[int, int]:
        scale = min(settings.size / min(self.height, self.width), 1)
        return round(self.height * scale), round(self.width * scale)


def read_header(path: str, settings: Frames) -> Header:
    """Return the header without decoding. Raise BadVideoError if it is unusable or past a limit."""
    if os.path.isdir(path):
        files = image_files(path)
        height, width = read_image(files[0]).shape[:2]
        return within_limits(Header(len(files), settings.fps, height, width))
    with _capture(path) as capture:
        return _header_of(capture, settings)


def decode(path: str, settings: Frames) -> Iterator[tuple[float, np.ndarray]]:
    """Yield each kept frame's time in seconds, and its pixels as upright BGR."""
    frames = _decode_folder(path, settings) if os.path.isdir(path) else _decode_file(path, settings)
    return cap_size(frames, settings)


def cap_size(
    frames: Iterable[tuple[float, np.ndarray]], settings: Frames
) -> Iterator[tuple[float, np.ndarray]]:
    """Give all frames the size of the first, shrunk to `frames.size` if it is larger."""
    shape = None
    for seconds, frame in frames:
        shape = shape or Header(0, settings.fps, *frame.shape[:2]).stored_shape(settings)
        fits = frame.shape[:2] == shape
        yield seconds, frame if fits else cv2.resize(frame, shape[::-1], None, 0, 0, cv2.INTER_AREA)


class RateCap:
    """Thins a video of `fps` frames a second to about `max_fps`."""

    def __init__(self, fps: float, max_fps: float) -> None:
        self._fps, self._max_fps, self._slot = fps, max_fps, -1

    def keeps(self, seconds: float) -> bool:
        """Return whether to keep the next frame, which begins at that time."""
        # The quarter frame keeps timestamps rounded to milliseconds from slipping a slot.
        previous, self._slot = self._slot, math.floor((seconds + 0.25 / self._fps) * self._max_fps)
        return self._slot > previous or self._fps <= 1.02 * self._max_fps


def _decode_folder(path: str, settings: Frames) -> Iterator[tuple[float, np.ndarray]]:
    read_header(path, settings)
    for index, file in enumerate(image_files(path)):
        yield index / settings.fps, read_image(file)


def _decode_file(path: str, settings: Frames) -> Iterator[tuple[float, np.ndarray]]:
    with _capture(path) as capture:
        header = _header_of(capture, settings)
        rate_cap = RateCap(header.fps, settings.fps)
        count, seconds = 0, 0.0
        while capture.grab():
            stamp = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            if count:
                seconds = stamp if stamp > seconds else seconds + 1 / header.fps
            count += 1
            check_length(seconds)
            if rate_cap.keeps(seconds):
                decoded, frame = capture.retrieve()
                if not decoded:
                    raise _bad_video_error(path, f"frame {count} can't be decoded")
                yield seconds, frame
    if count + 1 < header.frames:
        _check_machine(path)
    if not count:
        raise _bad_video_error(path, "no frame can be decoded")
    if count + 1 < header.frames / 2 and seconds < min(header.seconds, played_seconds(path)) / 2:
        raise _bad_video_error(
            path, f"cut short: only {count} of {header.frames} frames can be decoded"
        )


@contextmanager
def _capture(path: str) -> Iterator[cv2.VideoCapture]:
    if path.encode(errors="replace").decode() != path:  # OpenCV would crash on such a path.
        raise BadVideoError("its path is not valid UTF-8")
    if not os.path.getsize(path):
        raise BadVideoError("the file is empty")
    if (missing := missing_bytes(path)) > 0:
        raise BadVideoError(f"cut short: the last {missing:,} bytes of the file are missing")
    capture = cv2.VideoCapture(os.path.abspath(path), cv2.CAP_FFMPEG)
    try:
        if not capture.isOpened():
            raise _bad_video_error(path, "not a video, or cut short before its index")
        yield capture
    finally:
        capture.release()


def _header_of(capture: cv2.VideoCapture, settings: Frames) -> Header:
    fps = capture.get(cv2.CAP_PROP_FPS)
    return within_limits(
        Header(
            frames=max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0),
            fps=fps if fps > 0 else settings.fps,
            height=int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT)),
            width=int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)),
        )
    )


def within_limits(header: Header) -> Header:
    short, long = sorted((header.height, header.width))
    size = f"{header.width}x{header.height} pixels"
    if short < 1:
        raise BadVideoError("not a video: it holds no picture")
    if long > MAX_SIDE:
        raise BadVideoError(f"{size} is past the limit of {MAX_SIDE} a side")
    if long > MAX_ASPECT * short:
        raise BadVideoError(f"{size} is past the limit of {MAX_ASPECT}:1 in shape")
    check_length(header.seconds)
    return header


def check_length(seconds: float) -> None:
    if seconds > MAX_HOURS * 3600:
        raise BadVideoError(f"{seconds / 3600:.1f} hours is past the limit of {MAX_HOURS} hours")


def read_image(path: str, mode: int = cv2.IMREAD_COLOR) -> np.ndarray:
    data = np.fromfile(path, np.uint8)
    image = cv2.imdecode(data, mode) if data.size else None
    if image is None:
        raise BadVideoError(f"{os.path.basename(path)} is not an image")
    return image


def _check_machine(path: str) -> None:
    """Raise the error of a failing disk or a lack of memory, since OpenCV hides why it stopped."""
    file_digest(path)
    np.empty(2**29, np.uint8)


def _bad_video_error(path: str, reason: str) -> BadVideoError:
    _check_machine(path)
    return BadVideoError(reason)
