"""A video's size and length, the part of it that is a clip, and the limits on them."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from configs.errors import BadVideoError
from configs.settings import Frames

MAX_HOURS = 4
MAX_SIDE = 8192
MAX_ASPECT = 8
SLACK_SECONDS = 0.001  # Many containers round their timestamps to milliseconds.


class Span(NamedTuple):
    """A range of a video in seconds, which holds the frames that begin in it."""

    start: float = 0
    end: float = math.inf

    @property
    def suffix(self) -> str:
        """What follows the file's name in the clip's name."""
        if self == WHOLE:
            return ""
        return f"@{self.start:.10g}-" + (f"{self.end:.10g}" if self.end < math.inf else "")

    def rows(self, count: int, fps: float, losses: list[str]) -> range:
        """Return which of `count` evenly timed frames it holds."""
        first, stop = (math.ceil(min((at - SLACK_SECONDS) * fps, count)) for at in self)
        rows = range(max(first, 0), stop)
        self.check(len(rows), count / fps, losses)
        return rows

    def check(self, frames: int, length_seconds: float, losses: list[str]) -> None:
        """Raise if the range held no frames, and add to `losses` if it passed the video's end."""
        length = f"the video, which is {length_seconds:.2f} s long"
        if not frames:
            problem = f"lies outside {length}" if self.start >= length_seconds else "holds no frame"
            raise BadVideoError(f"its range {problem}")
        if length_seconds + 0.1 < self.end < math.inf:
            losses.append(f"its range runs past the end of {length}")


WHOLE = Span()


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

    def within(self, span: Span) -> Self:
        seconds = max(min(span.end, self.seconds) - span.start, 0)
        return replace(self, frames=round(seconds * self.fps))

    def stored_frames(self, settings: Frames) -> float:
        return self.seconds * min(self.fps, settings.fps)

    def stored_shape(self, settings: Frames) -> tuple[int, int]:
        scale = min(settings.size / min(self.height, self.width), 1)
        return round(self.height * scale), round(self.width * scale)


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
