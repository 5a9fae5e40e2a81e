"""Motion maps: how much the depth at each pixel changes."""

import numpy as np

from configs.errors import BadFramesError
from models.halves import widen


def differences(depth: np.ndarray) -> np.ndarray:
    """Return |next - this| for (frames, height, width) depth, or 0 where either pixel is invalid.

    A single frame gives one map of zeros.
    """
    depth = widen(depth)
    if depth.ndim != 3:
        raise BadFramesError(f"depth must be (frames, height, width), not {depth.shape}")
    if len(depth) == 1:
        return np.zeros_like(depth)
    valid = depth > 0
    changes: np.ndarray = np.diff(depth, axis=0)
    changes[~(valid[1:] & valid[:-1])] = 0
    return np.abs(changes, out=changes)


def mdmm(depth: np.ndarray, *, length: int = 10) -> np.ndarray:
    """Return modified depth motion maps, each the sum of a run of `length` differences.

    A shorter run at the end is left out, unless it is all there is.
    """
    changes = differences(depth)
    length = min(length, len(changes))
    runs = len(changes) // length
    return np.asarray(changes[: runs * length].reshape(runs, length, *changes.shape[1:]).sum(1))
