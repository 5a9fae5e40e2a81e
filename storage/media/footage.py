"""Footage: a clip's own pictures, from a file or from the caller's arrays."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from configs.errors import BadFramesError, BadVideoError
from configs.settings import Frames
from storage.media import recordings, video
from storage.media.files import is_video_file
from storage.media.header import WHOLE, Header, Span, check_length, within_limits

_DEFAULT_FPS = 30
# These are the aspect ratios of common cameras and depth sensors.
_USUAL_ASPECTS = (1, 5 / 4, 4 / 3, 3 / 2, 16 / 9, 512 / 424, 640 / 576, 848 / 480)


class Footage(ABC):
    """A clip that is read once, as colour or depth. An unusable one raises BadVideoError."""

    is_in_memory = False

    @abstractmethod
    def color_frames(self, options: Frames) -> Iterator[tuple[float, np.ndarray]]:
        """Yield each frame's time in seconds and its BGR pixels, capped in size and rate."""

    @abstractmethod
    def depth_maps(self, options: Frames, short_side: int) -> Iterator[np.ndarray]:
        """Yield every map of a sensor's recording, as `clean_depth` leaves it."""

    def depth_rate(self, options: Frames) -> float:
        """Return how many depth maps make a second."""
        return options.fps


@dataclass(frozen=True)
class FileFootage(Footage):
    """A video file, a folder of frames or a sensor's recording, or a range of one."""

    path: str
    span: Span = WHOLE
    losses: list[str] = field(default_factory=list)  # Once it is read, what could not be.

    def color_frames(self, options: Frames) -> Iterator[tuple[float, np.ndarray]]:
        return video.decode(self.path, options, self.span, self.losses)

    def depth_maps(self, options: Frames, short_side: int) -> Iterator[np.ndarray]:
        return recordings.read_recording(self.path, options.fps, short_side, self.span, self.losses)

    def depth_rate(self, options: Frames) -> float:
        if is_video_file(self.path):
            return recordings.recording_header(self.path, options.fps, self.span).fps
        return options.fps


class ArrayFootage(Footage):
    """One array of frames, or any iterable of them."""

    def __init__(self, frames: Iterable[np.ndarray], fps: float | None) -> None:
        if fps is not None and not 0 < fps < math.inf:
            raise BadFramesError(f"fps must be above 0, not {fps}")
        self._frames, self._fps = frames, fps
        self._shape = tuple(getattr(frames, "shape", ()))
        self.is_in_memory = bool(self._shape) and not isinstance(frames, np.memmap)

    def color_frames(self, options: Frames) -> Iterator[tuple[float, np.ndarray]]:
        fps = self._fps or _DEFAULT_FPS
        rate_cap = video.RateCap(fps, options.fps)
        timed = ((index / fps, frame) for index, frame in enumerate(self._checked(_check_color)))
        kept = (
            (seconds, np.ascontiguousarray(frame[..., ::-1]))
            for seconds, frame in timed
            if rate_cap.keeps(seconds)
        )
        return video.cap_size(kept, options)

    def depth_maps(self, options: Frames, short_side: int) -> Iterator[np.ndarray]:
        frames = self._checked(_check_depth)
        return recordings.clean_recording((f.reshape(f.shape[:2]) for f in frames), short_side)

    def depth_rate(self, options: Frames) -> float:
        return self._fps or options.fps

    def _checked(self, check: Callable[[np.ndarray], None]) -> Iterator[np.ndarray]:
        try:
            frames = map(np.asarray, self._frames)
        except TypeError:
            kind = type(self._frames).__name__
            raise BadFramesError(f"Give a path, or an iterable of arrays, not a {kind}") from None
        first = next(frames, None)
        if first is None:
            raise BadFramesError("There are no frames")
        check(first)
        self._check_axes(*first.shape[:2])
        for number, frame in enumerate(chain([first], frames), start=1):
            if (frame.shape, frame.dtype) != (first.shape, first.dtype):
                raise BadFramesError(
                    f"Frame {number} is {_describe(frame)}, and the first is {_describe(first)}"
                )
            check_length(number / (self._fps or _DEFAULT_FPS))
            yield frame

    def _check_axes(self, height: int, width: int) -> None:
        """Refuse an array that looks like (height, width, frames), as MATLAB would store it."""
        count = self._shape[0] if self._shape else 0
        if count >= 120 and _is_usual(count, height) and not _is_usual(height, width):
            raise BadFramesError(
                f"The shape {self._shape} looks like {width} frames of {height}x{count} pixels, "
                "with the axes swapped. Time must come first: use np.moveaxis(frames, 2, 0). "
                "If the shape is right, pass iter(frames)."
            )
        try:
            within_limits(Header(0, _DEFAULT_FPS, height, width))
        except BadVideoError as error:
            raise BadFramesError(f"Are the axes swapped? Time must come first: {error}") from None


def _is_usual(one_side: int, other_side: int) -> bool:
    aspect = max(one_side, other_side) / max(min(one_side, other_side), 1)
    return any(math.isclose(aspect, usual, rel_tol=0.002) for usual in _USUAL_ASPECTS)


def _describe(frame: np.ndarray) -> str:
    return f"{frame.dtype} {frame.shape}"


def _check_color(frame: np.ndarray) -> None:
    if frame.ndim != 3 or frame.shape[2] != 3 or frame.dtype != np.uint8:
        hint = ""
        if frame.ndim == 3 and 3 in frame.shape[:2]:
            hint = " Are the axes swapped? The colours must come last."
        raise BadFramesError(
            "This model takes colour video, as uint8 (frames, height, width, 3) in RGB order. "
            f"The first frame is {_describe(frame)}.{hint}"
        )


def _check_depth(frame: np.ndarray) -> None:
    if frame.ndim < 2 or frame.shape[2:] not in ((), (1,)) or frame.dtype.kind not in "iuf":
        raise BadFramesError(
            "This model takes a sensor's depth, as (frames, height, width). "
            f"The first frame is {_describe(frame)}."
        )
