"""Tell which clips were cut from one recording, by their colours.

No network is used, since the folds must be known before any stage runs, on any host.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

# These are cosines between the square roots of two colour histograms.
_SAME_SCENE = 0.6
_NEAR_COPY = 0.9
_SAME_BACKDROP = 0.95
_SAME_TRACE = 24  # The most grey levels by which the traces of two near-copies differ.
_BINS = (6, 16, 16)  # Of L, a and b.
_CHROMA = (88, 168)  # The range of a and b that nearly all video stays within.
_CLIPS_TO_JUDGE_BY = 200


class Signature(NamedTuple):
    colors: np.ndarray
    trace: (
        np.ndarray
    )  # Thumbnails of each pixel's darkest and brightest, which show all that moved.


@dataclass(frozen=True)
class Scenes:
    """Two ways to number the clips, in which only clips of one class share a number."""

    scenes: list[int]  # These err towards joining clips, and are for making folds.
    near_copies: list[int]  # These err towards keeping them apart, and are for warnings.
    has_one_backdrop: bool  # Whether the classes share their scenes, as they do in a lab.


def signature(frames: Sequence[np.ndarray]) -> Signature:
    """Describe a clip by a few of its BGR frames."""
    small = [cv2.resize(frame, (64, 48), interpolation=cv2.INTER_AREA) for frame in frames]
    lab = cv2.cvtColor(np.concatenate(small), cv2.COLOR_BGR2Lab)
    lab[..., 1:] = lab[..., 1:].clip(_CHROMA[0], _CHROMA[1] - 1)
    counts = cv2.calcHist([lab], [0, 1, 2], None, _BINS, [0, 256, *_CHROMA, *_CHROMA]).ravel()
    grey = np.array([cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) for frame in small])
    extremes = np.concatenate([grey.min(axis=0), grey.max(axis=0)])
    trace = cv2.resize(extremes, (16, 24), interpolation=cv2.INTER_AREA)
    return Signature(np.sqrt(counts / counts.sum()), trace.ravel())


def find_scenes(signatures: Sequence[Signature], labels: Sequence[str]) -> Scenes:
    colors, traces = (np.array(column) for column in zip(*signatures, strict=True))
    _, classes = np.unique(labels, return_inverse=True)
    has_one_backdrop = _share_backdrops(colors, classes)
    scenes, near_copies = np.zeros((2, len(classes)), int)
    for label in range(classes.max() + 1):
        members = np.flatnonzero(classes == label)
        close = _cluster(colors[members], "cosine", 1 - _NEAR_COPY)
        loose = _cluster(colors[members], "cosine", 1 - _SAME_SCENE)
        # A class may look alike wherever it is filmed, as swimming does.
        scenes[members] = members[loose if loose.any() else close]
        if has_one_backdrop:
            close = _cluster(traces[members], "chebyshev", _SAME_TRACE)
        near_copies[members] = members[close]
    return Scenes(scenes.tolist(), near_copies.tolist(), has_one_backdrop)


def _cluster(rows: np.ndarray, metric: str, max_distance: float) -> np.ndarray:
    """Cluster by average linkage, and return for each row the first row of its cluster."""
    if len(rows) < 2:
        return np.zeros(len(rows), int)
    clusters = fcluster(linkage(rows, "average", metric), max_distance, "distance")
    _, firsts, inverse = np.unique(clusters, return_index=True, return_inverse=True)
    return np.asarray(firsts[inverse])


def _share_backdrops(colors: np.ndarray, classes: np.ndarray) -> bool:
    """Return whether most clips look just like some clip of another class."""
    judged = slice(None, None, len(classes) // _CLIPS_TO_JUDGE_BY + 1)
    cosines = np.where(classes[judged, None] != classes, colors[judged] @ colors.T, 0)
    return bool(np.median(cosines.max(axis=1)) > _SAME_BACKDROP)
