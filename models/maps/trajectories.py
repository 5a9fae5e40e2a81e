"""Improved dense trajectories (Wang and Schmid, 2013), for all tracks of a scale at once."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise, repeat

import cv2
import numpy as np

from models.encoders.fisher import TrackLottery
from models.images import resize
from models.maps.flow import CameraMotion, farneback, without_affine_motion

LENGTH = 15  # A track has this many steps.
WIDTHS = {"shape": 2 * LENGTH, "hog": 96, "hof": 108, "mbhx": 96, "mbhy": 96}
# This holds the descriptors, `points` and `ends`, with a row for each track.
type Tracks = dict[str, np.ndarray]

_SCALES = 8
_SPACING = 5
_PATCH = 32
_BLOCK = 4  # Histograms are kept for blocks of this side, so a patch is placed within 2 pixels.
_CELL = _PATCH // 2 // _BLOCK  # This is a cell's side, in blocks.
_DIRECTIONS = 8
_BINS = _DIRECTIONS + 1  # HOF has an extra bin for no motion.
_STILL_PIXELS = 0.4  # Flow up to this many pixels per frame counts as no motion.
_CORNER_QUALITY = 0.001


def track(frames: Iterable[np.ndarray], *, is_steady: bool = False) -> Iterator[Tracks]:
    """Yield the tracks that end at each grey frame.

    `points` holds each track's positions, in pixels of the frame, and `ends` its last frame. A
    video that is shorter than a track is padded with its last frame. If `is_steady`, the camera's
    motion is fitted to the flow, so that rounding errors in the frames barely change the tracks.
    """
    remaining = iter(frames)
    first_frames = list(islice(remaining, LENGTH + 1))
    padded = chain(
        first_frames, repeat(first_frames[-1], LENGTH + 1 - len(first_frames)), remaining
    )
    shape = first_frames[0].shape
    factors = [2 ** (-level / 2) for level in range(_SCALES)]
    scales = [_Scale(shape, f) for f in factors if f * min(shape) >= _PATCH] or [
        _Scale(shape, _PATCH / min(shape))
    ]
    camera = None if is_steady else CameraMotion(first_frames[0])
    for number, (before, after) in enumerate(pairwise(padded), start=1):
        flow = cv2.medianBlur(farneback(before, after), 3)
        corrected = camera.remove_from(flow, after) if camera else without_affine_motion(flow)
        layers = before.astype(np.float32), flow, corrected
        found = []
        for scale in scales:
            layers = scale.shrink(*layers)
            found.append(scale.advance(*layers))
        tracks = join(found)
        yield tracks | {"ends": np.full(len(tracks["points"]), number, np.int32)}


def join(parts: list[Tracks]) -> Tracks:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def sample_tracks(parts: Iterable[Tracks], max_count: int, *, is_steady: bool = False) -> Tracks:
    """Return a uniform sample of up to `max_count` tracks, using bounded memory.

    If `is_steady`, one track more or fewer changes at most one of the sample.
    """
    rng = np.random.default_rng(0)
    lottery = TrackLottery(rng) if is_steady else None
    kept: list[Tracks] = []

    def subsample() -> Tracks:
        tracks = join(kept)
        chosen = np.sort(np.argsort(tracks["lot"])[:max_count])
        return {name: rows[chosen] for name, rows in tracks.items()}

    for part in parts:
        lots = lottery.lots(part) if lottery else rng.random(len(part["ends"]))
        kept.append(part | {"lot": lots})
        if len(kept) > 32:
            kept = [subsample()]
    return {name: rows for name, rows in subsample().items() if name != "lot"}


class _Scale:
    """The live tracks at one size of the frame, oldest first."""

    def __init__(self, frame_shape: tuple[int, ...], factor: float) -> None:
        self.factor = factor
        self.shape = round(frame_shape[0] * factor), round(frame_shape[1] * factor)
        self.points = np.zeros((0, LENGTH + 1, 2), np.float32)  # The latest point is last.
        # These are the displacements without the camera's motion.
        self.moves = np.zeros((0, LENGTH, 2), np.float32)
        self.ages = np.zeros(0, int)
        self.cells: deque[np.ndarray] = deque(maxlen=LENGTH)
        rows, columns = (np.arange(side) // _BLOCK for side in self.shape)
        self._blocks = rows[-1] + 1, columns[-1] + 1
        self._first_bins = ((rows[:, None] * self._blocks[1] + columns) * _BINS).ravel()

    def shrink(
        self, grey: np.ndarray, flow: np.ndarray, corrected_flow: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Resize the frame and both flows from the previous scale to this one."""
        if grey.shape == self.shape:
            return grey, flow, corrected_flow
        ratio, size = self.shape[0] / len(grey), self.shape[::-1]
        flow, corrected_flow = (ratio * cv2.resize(each, size) for each in (flow, corrected_flow))
        return resize(grey, self.shape), flow, corrected_flow

    def advance(self, grey: np.ndarray, flow: np.ndarray, corrected_flow: np.ndarray) -> Tracks:
        """Advance every track by a frame, and describe the complete ones that show action."""
        self._seed(grey)
        self.cells.append(self._cell_histograms(grey, corrected_flow))
        here = self.points[:, -1]
        columns, rows = np.rint(here).astype(int).T
        there = here + flow[rows, columns]
        points = np.concatenate([self.points[:, 1:], there[:, None]], axis=1)
        moves = np.concatenate([self.moves[:, 1:], corrected_flow[rows, columns][:, None]], axis=1)
        inside = ((there >= 0) & (there <= np.subtract(self.shape[::-1], 1))).all(axis=1)
        is_whole = self.ages + 1 == LENGTH
        live, ended = inside & ~is_whole, np.flatnonzero(inside & is_whole)
        self.points, self.moves, self.ages = points[live], moves[live], self.ages[live] + 1
        ended = ended[_is_action(points[ended] / self.factor, moves[ended] / self.factor)]
        return self._describe(points[ended], moves[ended])

    def _seed(self, grey: np.ndarray) -> None:
        """Begin a track in each square of the grid that has texture and no track."""
        strength = cv2.cornerMinEigenVal(grey, 3)
        middles = strength[_SPACING // 2 :: _SPACING, _SPACING // 2 :: _SPACING]
        free = middles > _CORNER_QUALITY * strength.max()
        columns, rows = (self.points[:, -1] // _SPACING).astype(int).T
        free[np.minimum(rows, len(free) - 1), np.minimum(columns, free.shape[1] - 1)] = False
        fresh = (np.argwhere(free)[:, None, ::-1] * _SPACING + _SPACING // 2).astype(np.float32)
        self.points = np.concatenate([self.points, fresh.repeat(LENGTH + 1, axis=1)])
        self.moves = np.concatenate([self.moves, np.zeros((len(fresh), LENGTH, 2), np.float32)])
        self.ages = np.concatenate([self.ages, np.zeros(len(fresh), int)])

    def _cell_histograms(self, grey: np.ndarray, flow: np.ndarray) -> np.ndarray:
        """Return HOG, HOF, MBHx and MBHy of the cell at each block, as (rows, columns, 36)."""
        right, down = cv2.split(flow)
        fields = [_gradient(grey), (right, down), _gradient(right), _gradient(down)]
        blocks = np.dstack([self._histograms(*f, is_flow=n == 1) for n, f in enumerate(fields)])
        return cv2.boxFilter(blocks, -1, (_CELL, _CELL), anchor=(0, 0))

    def _histograms(self, right: np.ndarray, down: np.ndarray, *, is_flow: bool) -> np.ndarray:
        """Return each block's histogram. A vector votes for its two nearest directions."""
        length, angle = (each.ravel() for each in cv2.cartToPolar(right, down))
        position = angle * np.float32(_DIRECTIONS / (2 * np.pi))
        floor = np.floor(position)
        lower = floor.astype(np.uint8) & (_DIRECTIONS - 1)
        upper, upper_part = (lower + 1) & (_DIRECTIONS - 1), length * (position - floor)
        if is_flow:
            still = length <= _STILL_PIXELS
            lower[still], length[still], upper_part[still] = _DIRECTIONS, 1, 0
        size = self._blocks[0] * self._blocks[1] * _BINS
        sums = np.bincount(self._first_bins + lower, length - upper_part, size)
        sums += np.bincount(self._first_bins + upper, upper_part, size)
        return sums.astype(np.float32).reshape(*self._blocks, _BINS)

    def _describe(self, points: np.ndarray, moves: np.ndarray) -> Tracks:
        count, (rows, columns) = len(points), self._blocks
        last = np.array([columns, rows]) - 2 * _CELL
        corners = np.rint((points[:, :-1] - _PATCH / 2) / _BLOCK).astype(int).clip(0, last)
        quarters = np.array([0, 1, columns, columns + 1]) * _CELL
        cells = (corners[..., 1] * columns + corners[..., 0])[..., None] + quarters
        sums = np.zeros((count, 3, 4, 4 * _BINS), np.float32)
        for step, histograms in enumerate(self.cells):
            sums[:, 3 * step // LENGTH] += histograms.reshape(-1, 4 * _BINS)[cells[:, step]]
        lengths = np.linalg.norm(moves, axis=2).sum(axis=1)
        tracks = {"points": points / self.factor, "shape": moves / lengths[:, None, None]}
        for name, bins in zip(list(WIDTHS)[1:], np.split(sums, 4, axis=3), strict=True):
            own = bins[..., : WIDTHS[name] // 12].clip(min=0) + 1e-3
            tracks[name] = np.sqrt(own / own.sum(axis=(2, 3), keepdims=True))
        return tracks | {name: tracks[name].reshape(count, width) for name, width in WIDTHS.items()}


def _gradient(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return cv2.Sobel(image, -1, 1, 0, ksize=1), cv2.Sobel(image, -1, 0, 1, ksize=1)


def _is_action(points: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Return which tracks are not static, erratic, one sudden jump or only camera motion."""
    spread = points.std(axis=1).max(axis=1)
    steps = np.linalg.norm(np.diff(points, axis=1), axis=2)
    jumps = (steps.max(axis=1) > 20) & (steps.max(axis=1) > 0.7 * steps.sum(axis=1))
    moves_itself = np.linalg.norm(moves, axis=2).max(axis=1) > 1
    return np.asarray((spread >= 3**0.5) & (spread <= 50) & ~jumps & moves_itself)
