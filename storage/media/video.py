"""Decode a video file or a folder of frames, capped in size and rate."""

import math
import os
from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from configs.errors import BadVideoError
from configs.settings import Frames
from storage.media.decoder import open_video
from storage.media.files import is_recording
from storage.media.header import WHOLE, Header, Span, within_limits
from storage.media.sequences import frame_files

_JITTER_FRAMES = 3  # A video at the cap may be this many frames early and lose none.
_MAX_DEPTH_LEVEL = 64  # In 8 bits, millimetres up to 16 m are darker than this.

# A bad image is reported once, by name, and not by pages of OpenCV's log.
if "OPENCV_LOG_LEVEL" not in os.environ:
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


def read_header(path: str, settings: Frames, span: Span = WHOLE) -> Header:
    """Return the header without decoding. Raise BadVideoError if it is unusable or past a limit."""
    if os.path.isdir(path):
        files = frame_files(path)
        height, width = read_image(files[0]).shape[:2]
        return within_limits(Header(len(files), settings.fps, height, width).within(span))
    with open_video(path) as file:
        return file.header(span)


def decode(
    path: str, settings: Frames, span: Span = WHOLE, losses: list[str] | None = None
) -> Iterator[tuple[float, np.ndarray]]:
    """Yield each kept frame's time in seconds, and its pixels as upright BGR.

    A remark on whatever could not be read is added to `losses`.
    """
    read = _decode_folder if os.path.isdir(path) else _decode_file
    frames = cap_size(read(path, settings, span, [] if losses is None else losses), settings)
    first = next(frames)
    if first[1].max() < _MAX_DEPTH_LEVEL and is_recording(path):
        raise BadVideoError("it is a depth sensor's recording, and colour video is needed here")
    yield first
    yield from frames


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
        is_slow = fps <= 1.02 * max_fps
        self._slots_per_second = 1.02 * max_fps if is_slow else max_fps
        self._spare_slots = _JITTER_FRAMES if is_slow else 0
        # The quarter frame keeps timestamps rounded to milliseconds from slipping a slot.
        self._lead_seconds = 0.25 / fps
        self._filled = -math.inf  # The latest slot that has a frame.

    def keeps(self, seconds: float) -> bool:
        """Return whether to keep the next frame, which begins at that time."""
        slot = math.floor((seconds + self._lead_seconds) * self._slots_per_second)
        if slot <= self._filled:
            return False
        self._filled = max(self._filled + 1, slot - self._spare_slots)
        return True


def _decode_folder(
    path: str, settings: Frames, span: Span, losses: list[str]
) -> Iterator[tuple[float, np.ndarray]]:
    read_header(path, settings, span)
    files = frame_files(path)
    for index, row in enumerate(span.rows(len(files), settings.fps, losses)):
        yield index / settings.fps, read_image(files[row])


def _decode_file(
    path: str, settings: Frames, span: Span, losses: list[str]
) -> Iterator[tuple[float, np.ndarray]]:
    with open_video(path) as file:
        rate_cap = RateCap(file.fps, settings.fps)
        for seconds, frame in file.frames(span, losses):
            # Stored models were trained on the frames that this clock picks.
            if rate_cap.keeps(seconds + file.delay if seconds else 0):
                yield seconds, file.pixels(frame, "bgr24")


def read_image(path: str, mode: int = cv2.IMREAD_COLOR) -> np.ndarray:
    data = np.fromfile(path, np.uint8)
    image = cv2.imdecode(data, mode) if data.size else None
    if image is None:
        raise BadVideoError(f"{os.path.basename(path)} is not an image")
    return image
