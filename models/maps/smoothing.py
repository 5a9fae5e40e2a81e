"""The normalisations that STDN was compared with. Invalid pixels are ignored and stay 0."""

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
    """Average each pixel over `radius` frames on each side. A Gaussian's sigma is half that."""
    depth, frames = widen(depth), np.arange(len(depth))
    distances = np.abs(frames[:, None] - frames) / radius
    kernel = np.exp(-2 * distances**2) if is_gaussian else 1.0
    weights = ((distances <= 1) * kernel).astype(np.float32)
    return _mean(depth, *(np.tensordot(weights, each, 1) for each in (depth, np.sign(depth))))


def average_along_flow(
    depth: np.ndarray, flow: np.ndarray, frame_height: int, radius: int
) -> np.ndarray:
    """Return the uniform mean over time, with the frames on each side warped onto this one.

    `flow` is (pairs, 2, rows, columns), in pixels of a frame of `frame_height` rows. Its opposite
    stands in for the flow backwards.
    """
    depth = widen(depth)
    shape, grid = depth.shape[1:], pixel_grid(depth.shape[1:])
    moves = [cv2.resize(np.dstack(list(each)), shape[::-1]) for each in widen(flow)]
    moves = [move * (shape[0] / frame_height) for move in moves[: len(depth) - 1]]
    own = np.stack([depth, np.sign(depth)], axis=-1)  # The last axis holds a sum and its count.
    later, earlier = own.copy(), own.copy()
    for _ in range(radius):
        for index, move in enumerate(moves):
            later[index] = own[index] + _warp(later[index + 1], grid + move)
        for index, move in reversed(list(enumerate(moves))):
            earlier[index + 1] = own[index + 1] + _warp(earlier[index], grid - move)
    return _mean(depth, *np.moveaxis(later + earlier - own, -1, 0))


def _warp(image: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    return cv2.remap(image, coordinates[..., 0], coordinates[..., 1], cv2.INTER_LINEAR)


def _mean(depth: np.ndarray, sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return np.asarray(np.divide(sums, counts, out=np.zeros_like(depth), where=depth > 0))
