"""The normalisations that STDN was compared with. Invalid pixels count for nothing and stay 0."""

import cv2
import numpy as np

from models.halves import widen
from models.maps.flow import pixel_grid


def stretch_each(depth: np.ndarray) -> np.ndarray:
    """Stretch each frame of (frames, height, width) so that it runs from 1 to 10."""
    depth = widen(depth)
    high = depth.max(axis=(1, 2), keepdims=True)
    low = np.where(depth > 0, depth, high).min(axis=(1, 2), keepdims=True)
    return np.asarray((1 + 9 * (depth - low) / np.where(high > low, high - low, 1)) * (depth > 0))


def average_in_time(depth: np.ndarray, radius: int, *, is_gaussian: bool) -> np.ndarray:
    """Each pixel's mean over `radius` frames to each side. A Gaussian's deviation is half that."""
    depth, frames = widen(depth), np.arange(len(depth))
    apart = np.abs(frames[:, None] - frames) / radius
    weights = ((apart <= 1) * np.exp(-2 * apart**2 * is_gaussian)).astype(np.float32)
    return _mean(depth, *(np.tensordot(weights, each, 1) for each in (depth, np.sign(depth))))


def average_along_flow(
    depth: np.ndarray, flow: np.ndarray, frame_height: int, radius: int
) -> np.ndarray:
    """As the uniform mean, but with the frames to each side warped onto this one.

    `flow` is (pairs, 2, rows, columns), in pixels of a frame of `frame_height` rows. Its opposite
    stands in for the flow backwards.
    """
    depth = widen(depth)
    shape, grid = depth.shape[1:], pixel_grid(depth.shape[1:])
    moves = [cv2.resize(np.dstack(list(each)), shape[::-1]) for each in widen(flow)]
    moves = [move * (shape[0] / frame_height) for move in moves[: len(depth) - 1]]
    own = np.stack([depth, np.sign(depth)], axis=-1)  # a sum, and how many are in it
    later, earlier = own.copy(), own.copy()
    for _ in range(radius):
        for at, move in enumerate(moves):
            later[at] = own[at] + _pull(later[at + 1], grid + move)
        for at, move in reversed(list(enumerate(moves))):
            earlier[at + 1] = own[at + 1] + _pull(earlier[at], grid - move)
    return _mean(depth, *np.moveaxis(later + earlier - own, -1, 0))


def _pull(image: np.ndarray, places: np.ndarray) -> np.ndarray:
    return cv2.remap(image, places[..., 0], places[..., 1], cv2.INTER_LINEAR)


def _mean(depth: np.ndarray, sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.asarray(np.divide(sums, counts, out=np.zeros_like(depth), where=depth > 0))
