"""Optical flow, and the part of it that the camera's own motion explains."""

import cv2
import numpy as np

from models.images import fit_short_side

_FEWEST_MATCHES = 50
_FEWEST_INLIERS = 25
_FARTHEST_MATCH = 25  # pixels


def farneback(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """(height, width, 2): how far right and down each pixel of a grey frame moves."""
    flow = np.empty((*before.shape, 2), np.float32)
    return cv2.calcOpticalFlowFarneback(before, after, flow, 0.5, 3, 10, 2, 5, 1.1, 0)


def grey(rgb: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)


def enlarged_grey(brightness: np.ndarray, short_side: int) -> np.ndarray:
    """Brightness from 0 to 1 as a grey frame."""
    size = fit_short_side(brightness.shape, short_side)[::-1]
    enlarged = cv2.resize(brightness, size, interpolation=cv2.INTER_CUBIC)
    return np.asarray(255 * enlarged.clip(0, 1), np.uint8)


def pixel_grid(shape: tuple[int, ...]) -> np.ndarray:
    """(height, width, 2): each pixel's column and row."""
    return np.dstack(np.meshgrid(*(np.arange(side, dtype=np.float32) for side in shape[1::-1])))


class Camera:
    """Follows a video's grey frames, and fits a homography to each step from one to the next."""

    def __init__(self, first: np.ndarray) -> None:
        self._orb = cv2.ORB.create(300, nlevels=2, edgeThreshold=16, patchSize=15)
        self._grid = pixel_grid(first.shape)
        self._see(first)

    def remove_from(self, flow: np.ndarray, frame: np.ndarray) -> np.ndarray:
        """The `flow` from the last frame to this `frame`, had the camera stood still."""
        corners, points, codes = self._corners, self._points, self._codes
        self._see(frame)
        columns, rows = corners.astype(int).T
        steps = np.concatenate(
            [np.stack([corners, corners + flow[rows, columns]], 1), self._match(points, codes)]
        )
        if len(steps) < _FEWEST_MATCHES:
            return flow
        back, inliers = cv2.findHomography(steps[:, 1], steps[:, 0], cv2.RANSAC, 1, maxIters=300)
        if back is None or inliers.sum() < _FEWEST_INLIERS:
            return flow
        return np.asarray(cv2.perspectiveTransform(self._grid + flow, back) - self._grid)

    def _see(self, frame: np.ndarray) -> None:
        half = cv2.pyrDown(frame)
        corners = cv2.goodFeaturesToTrack(half, 500, 0.001, 3)
        self._corners = np.zeros((0, 2), "f") if corners is None else 2 * corners.reshape(-1, 2)
        keypoints, self._codes = self._orb.detectAndCompute(frame, None)
        self._points = np.array([each.pt for each in keypoints], "f").reshape(-1, 2)

    def _match(self, points: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """(matches, before and after, 2), from the last frame's ORB features to this one's."""
        if not len(points) or not len(self._points):
            return np.zeros((0, 2, 2), "f")
        matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(codes, self._codes)
        steps = np.array([(points[m.queryIdx], self._points[m.trainIdx]) for m in matches])
        return steps.compress(np.ptp(steps, axis=1).max(axis=1) < _FARTHEST_MATCH, axis=0)
