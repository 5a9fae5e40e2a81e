"""Optical flow, and the part of it that the camera's own motion explains."""

import cv2
import numpy as np

from models.images import fit_short_side

_MIN_MATCHES = 50
_MIN_INLIERS = 25
_MAX_MATCH_PIXELS = 25
_REWEIGHTINGS = 5


def farneback(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Return how far right and down each pixel of a grey frame moves, as (height, width, 2)."""
    flow = np.empty((*before.shape, 2), np.float32)
    return cv2.calcOpticalFlowFarneback(before, after, flow, 0.5, 3, 10, 2, 5, 1.1, 0)


def grey(rgb: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)


def enlarged_grey(brightness: np.ndarray, short_side: int) -> np.ndarray:
    """Resize brightness from 0 to 1 to `short_side`, and return it as a uint8 grey frame."""
    size = fit_short_side(brightness.shape, short_side)[::-1]
    enlarged = cv2.resize(brightness, size, interpolation=cv2.INTER_CUBIC)
    return np.asarray(255 * enlarged.clip(0, 1), np.uint8)


def pixel_grid(shape: tuple[int, ...]) -> np.ndarray:
    """Return each pixel's column and row, as (height, width, 2)."""
    return np.dstack(np.meshgrid(*(np.arange(side, dtype=np.float32) for side in shape[1::-1])))


def without_affine_motion(flow: np.ndarray) -> np.ndarray:
    """Subtract the affine motion that most of the flow follows, found by reweighted least squares.

    Unlike RANSAC's, this estimate changes only a little when the frames do.
    """
    shape = flow.shape[:2]
    basis = np.dstack([np.ones(shape, np.float32), pixel_grid(shape) / max(shape)])
    places, moves = basis[::4, ::4].reshape(-1, 3), flow[::4, ::4].reshape(-1, 2)
    motion = np.vstack([np.median(moves, axis=0), np.zeros((2, 2))])
    for _ in range(_REWEIGHTINGS):
        # A pixel's weight falls off once it strays from the estimate by more than a pixel.
        weights = 1 / (1 + ((moves - places @ motion) ** 2).sum(axis=1, keepdims=True))
        motion = np.linalg.lstsq(weights * places, weights * moves)[0]
    return np.asarray(flow - basis @ motion.astype(np.float32))


class CameraMotion:
    """Estimates camera motion by fitting a homography between consecutive grey frames."""

    def __init__(self, first: np.ndarray) -> None:
        self._orb = cv2.ORB.create(300, nlevels=2, edgeThreshold=16, patchSize=15)
        self._grid = pixel_grid(first.shape)
        self._detect_features(first)

    def remove_from(self, flow: np.ndarray, frame: np.ndarray) -> np.ndarray:
        """Return the `flow` from the previous frame to `frame`, without the camera's motion."""
        corners, points, descriptors = self._corners, self._points, self._descriptors
        self._detect_features(frame)
        columns, rows = corners.astype(int).T
        pairs = np.concatenate(
            [
                np.stack([corners, corners + flow[rows, columns]], 1),
                self._match(points, descriptors),
            ]
        )
        if len(pairs) < _MIN_MATCHES:
            return flow
        homography, inliers = cv2.findHomography(
            pairs[:, 1], pairs[:, 0], cv2.RANSAC, 1, maxIters=300
        )
        if homography is None or inliers.sum() < _MIN_INLIERS:
            return flow
        return np.asarray(cv2.perspectiveTransform(self._grid + flow, homography) - self._grid)

    def _detect_features(self, frame: np.ndarray) -> None:
        half = cv2.pyrDown(frame)
        corners = cv2.goodFeaturesToTrack(half, 500, 0.001, 3)
        self._corners = np.zeros((0, 2), "f") if corners is None else 2 * corners.reshape(-1, 2)
        keypoints, self._descriptors = self._orb.detectAndCompute(frame, None)
        self._points = np.array([each.pt for each in keypoints], "f").reshape(-1, 2)

    def _match(self, points: np.ndarray, descriptors: np.ndarray) -> np.ndarray:
        """Match the previous frame's ORB features to this one's, as (matches, 2 frames, 2)."""
        if not len(points) or not len(self._points):
            return np.zeros((0, 2, 2), "f")
        matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(
            descriptors, self._descriptors
        )
        pairs = np.array([(points[m.queryIdx], self._points[m.trainIdx]) for m in matches])
        return pairs.compress(np.ptp(pairs, axis=1).max(axis=1) < _MAX_MATCH_PIXELS, axis=0)
