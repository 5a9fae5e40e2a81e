"""Estimate depth on a few keyframes, and carry it to the frames between along optical flow."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

import cv2
import numpy as np

from models.images import fit_short_side, resize
from models.maps.flow import grey, pixel_grid

# These three are differences in grey level between a frame and a keyframe that is warped onto it.
_MISMATCH_SCALE = 8  # At this difference, a pixel's weight is halved.
_LOST_LEVELS = 20  # Beyond this, a pixel has not been followed.
_OUT_OF_VIEW_LEVELS = 64  # This stands in where the keyframe does not show the pixel.
_MAX_LOST_SHARE = 0.2  # With more of a frame lost, there is a cut or the flow has failed.


@dataclass(frozen=True)
class Blend:
    """Makes one frame's depth from the keyframes before and after it."""

    # For each pixel, these give its column and row in that keyframe.
    in_before: np.ndarray
    in_after: np.ndarray
    after_weight: np.ndarray

    def __call__(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        first, second = _warp(np.log(before), self.in_before), _warp(np.log(after), self.in_after)
        return np.asarray(np.exp(first + self.after_weight * (second - first)))


@dataclass(frozen=True)
class Keyframe:
    image: np.ndarray  # (height, width, RGB)
    blends: Sequence[Blend] = ()  # One for each frame between the previous keyframe and this one.


def regular_keyframes(seconds: np.ndarray, rate: float | None) -> list[int]:
    """Return about `rate` rows a second, evenly spaced from the first frame to the last."""
    if rate is None:
        return list(range(len(seconds)))
    intervals = max(round((seconds[-1] - seconds[0]) * rate), 1)
    rows = np.interp(
        np.linspace(seconds[0], seconds[-1], intervals + 1), seconds, range(len(seconds))
    )
    return sorted(set(np.rint(rows).astype(int).tolist()))


def spans(frames: Iterator[np.ndarray], keyframes: Sequence[int]) -> Iterator[list[np.ndarray]]:
    """Yield the first frame alone, and then the frames from each keyframe to the next."""
    span = [next(frames)]
    yield span
    for first, last in pairwise(keyframes):
        span = [span[-1], *islice(frames, last - first)]
        yield span


def fill_between(estimates: Iterable[tuple[Keyframe, np.ndarray]]) -> Iterator[np.ndarray]:
    """Yield the depth of every frame of a clip, given its keyframes with theirs."""
    previous = np.empty(0)
    for keyframe, depth in estimates:
        yield from (blend(previous, depth) for blend in keyframe.blends)
        yield (previous := depth)


def plan_keyframes(frames: Sequence[np.ndarray], map_size: int) -> list[Keyframe]:
    """Return the keyframes of a span of RGB frames, which begins with the previous keyframe.

    The last frame is always one. Wherever flow can't follow a frame, another halves its span.
    """
    if len(frames) <= 2:
        return [Keyframe(frames[-1])]
    shape = fit_short_side(frames[0].shape, map_size)
    small, matcher = [resize(grey(frame), shape) for frame in frames], _Matcher(shape)

    def plan(first: int, last: int) -> list[Keyframe]:
        blends = []
        for row in range(first + 1, last):
            progress = (row - first) / (last - first)
            blend = matcher.blend(small[row], small[first], small[last], progress)
            if blend is None:
                middle = (first + last) // 2
                return plan(first, middle) + plan(middle, last)
            blends.append(blend)
        return [Keyframe(frames[last], blends)]

    return plan(0, len(frames) - 1)


class _Matcher:
    """Follows grey frames of one size by dense inverse search (Kroeger et al., 2016)."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self._grid = pixel_grid(shape)
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self._flow.setFinestScale(0)

    def blend(
        self, frame: np.ndarray, before: np.ndarray, after: np.ndarray, progress: float
    ) -> Blend | None:
        """Weight each keyframe by its nearness and its match. Return None if either is lost."""
        places, weights = [], []
        for keyframe, nearness in ((before, 1 - progress), (after, progress)):
            place, mismatch = self._match(frame, keyframe)
            if np.mean(mismatch > _LOST_LEVELS) > _MAX_LOST_SHARE:
                return None
            places.append(place)
            weights.append(nearness / (1 + (mismatch / _MISMATCH_SCALE) ** 2))
        return Blend(places[0], places[1], weights[1] / (weights[0] + weights[1]))

    def _match(self, frame: np.ndarray, keyframe: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return where each pixel of `frame` is in `keyframe`, and their difference there."""
        place = self._grid + self._flow.calc(frame, keyframe, None)  # type: ignore[call-overload]
        mismatch = cv2.absdiff(frame, _warp(keyframe, place)).astype(np.float32)
        height, width = frame.shape
        mismatch[cv2.inRange(place, (-1, -1), (width, height)) == 0] = _OUT_OF_VIEW_LEVELS
        return place, cv2.blur(mismatch, (5, 5))


def _warp(image: np.ndarray, place: np.ndarray) -> np.ndarray:
    columns, rows = cv2.split(place)
    return cv2.remap(image, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
