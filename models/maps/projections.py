"""Summarise a whole action as pictures of the person from six sides, with time as colour."""

from collections.abc import Sequence

import cv2
import numpy as np

from models.halves import widen
from models.maps.person import PersonBox, find_person, without_background

_SIDE = 96
_DEPTH_ZOOM = 1.2
_MIN_CHANGE = 0.08
_H = 0.5**0.5

# Each matrix maps a point's (right, down, forward, 1), in a unit cube around the body, to its row,
# column and brightness, each from 0 to 1.
VIEWS = {
    "front": [[0, 1, 0, 0.5], [1, 0, 0, 0.5], [0, 0, 1, 0.35]],
    "side": [[0, 1, 0, 0.5], [0, 0, 1, 0.35], [0, 0, 0, 1]],
    "top": [[0, 0, 1, 0.35], [1, 0, 0, 0.5], [0, -1, 0, 0.5]],
    "front left": [[0, 1, 0, 0.5], [_H, 0, _H, 0.4], [-_H, 0, _H, 0.35]],
    "front right": [[0, 1, 0, 0.5], [_H, 0, -_H, 0.6], [_H, 0, _H, 0.35]],
    "front top": [[0, _H, _H, 0.5], [1, 0, 0, 0.5], [0, -_H, _H, 0.3]],
}


def project(depth: np.ndarray) -> np.ndarray:
    """Return projections as (views, frames, side, side). Brighter is nearer, and 0 is empty."""
    depth = without_background(widen(depth))
    visible = np.flatnonzero(depth.any(axis=(1, 2)))
    if not len(visible):
        return np.zeros((len(VIEWS), len(depth), _SIDE, _SIDE), np.float32)
    person = find_person(depth[visible[[0, -1]]])  # Actions tend to begin and end at rest.
    return project_about(person, depth, list(VIEWS), min(person.square()[2], _SIDE))


def project_about(
    person: PersonBox, depth: np.ndarray, names: Sequence[str], size: int
) -> np.ndarray:
    """Return the named views of (frames, height, width), in the cube around `person`."""
    left, top, side = person.square()
    frames, rows, columns = np.unravel_index(np.flatnonzero(depth > 0), depth.shape)
    forward = (
        _DEPTH_ZOOM * (person.distance - depth[frames, rows, columns]) / person.depth_per_pixel
    )
    pixels = [columns + 0.5 - (left + side / 2), rows + 0.5 - (top + side / 2), forward]
    points = np.array([*pixels, np.full(len(frames), side)], np.float32) / side

    views = np.zeros((len(names), len(depth), size, size), np.float32)
    for view, matrix in zip(
        views, np.array([VIEWS[name] for name in names], np.float32), strict=True
    ):
        down, across, brightness = np.einsum("ij,jn->in", matrix, points)
        row, column = (np.floor(size * each).astype(np.int32) for each in (down, across))
        inside = (np.minimum(row, column) >= 0) & (np.maximum(row, column) < size)
        cells = (frames * size + row) * size + column
        np.maximum.at(view.reshape(-1), cells[inside], brightness[inside].clip(0.02, 1))
    return _morph(views, cv2.MORPH_CLOSE, 3)


def motion_pictures(depth: np.ndarray) -> np.ndarray:
    """Return where the body came nearer or into view, as (views, 3 thirds, side, side)."""
    views = project(depth)
    arrivals = _morph(_changes(views).clip(min=0), cv2.MORPH_OPEN, 2)
    pictures = _by_thirds(arrivals, views)
    for picture in pictures:
        if (nonzero := picture[picture > 1e-3]).size:
            picture /= np.percentile(nonzero, 98)
    return np.asarray(np.sqrt(pictures.clip(0, 1)))


def pose_pictures(depth: np.ndarray) -> np.ndarray:
    """Return where the body was, as (views, 3 thirds, side, side)."""
    views = project(depth)
    return _by_thirds(views, views)


def _changes(views: np.ndarray) -> np.ndarray:
    return np.diff(views, axis=1, prepend=views[:, :1])


def _by_thirds(maps: np.ndarray, views: np.ndarray) -> np.ndarray:
    """Return the means over three overlapping parts of the action.

    Time is measured mostly by accumulated motion, so that pauses and pace make little difference.
    """
    motion = (np.abs(_changes(views)[0]) > _MIN_CHANGE).sum(axis=(1, 2)).astype(float)
    motion = np.maximum(motion - 0.6 * np.percentile(motion, 10), 0) + 1e-6
    durations = 0.8 * motion / motion.sum() + 0.2 / len(motion)
    progress = durations.cumsum() - durations / 2
    weights = np.maximum(1 - np.abs(3 * progress - 0.5 - np.arange(3)[:, None]), 1e-6)
    weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    return np.asarray(weights @ maps.reshape(*maps.shape[:2], -1)).reshape(-1, 3, *maps.shape[2:])


def _morph(maps: np.ndarray, operation: int, side: int) -> np.ndarray:
    kernel, flat = np.ones((side, side), np.uint8), maps.reshape(-1, *maps.shape[-2:])
    return np.stack([cv2.morphologyEx(each, operation, kernel) for each in flat]).reshape(
        maps.shape
    )
