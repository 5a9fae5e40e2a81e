"""Score a depth estimator on pairs of images and true depth."""

from collections.abc import Iterable

import numpy as np

from models.classifiers.metrics import depth_errors
from tasks.steps.depth import DepthStep

_EIGEN_CROP = (45 / 480, 471 / 480, 41 / 640, 601 / 640)  # It leaves out NYU's white border.


def score_depth(step: DepthStep, pairs: Iterable[tuple[str, str]]) -> dict[str, dict[str, float]]:
    """Return the mean errors of the maps that the step stores, enlarged to the truth's size."""
    from models.images import resize
    from storage.media.rgbd import read_pair

    errors: dict[str, list[dict[str, float]]] = {"whole image": [], "Eigen crop": []}
    for truth, predicted in step.estimate((truth, rgb) for rgb, truth in map(read_pair, pairs)):
        enlarged = resize(predicted, truth.shape)
        top, bottom, left, right = np.rint(np.repeat(truth.shape, 2) * _EIGEN_CROP).astype(int)
        crop = np.s_[top:bottom, left:right]
        if truth[crop].any():
            errors["whole image"].append(depth_errors(enlarged, truth))
            errors["Eigen crop"].append(depth_errors(enlarged[crop], truth[crop]))
    return {
        region: {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}
        for region, rows in errors.items()
        if rows
    }
