"""Spatio-temporal depth normalisation: hold the far end of the scene still over a window."""

from itertools import pairwise

import numpy as np

from configs.errors import BadFramesError
from models.halves import widen


def stdn(
    depth: np.ndarray,
    *,
    window: int = 16,
    bands: int = 3,
    percentile: float = 95,
    blended: bool = False,
) -> np.ndarray:
    """Normalise (frames, height, width) depth, in which 0 marks an invalid pixel.

    Within each `window` of frames and each horizontal band, every frame is scaled so that its
    `percentile` equals that of the whole window. If `blended`, a band's factor holds at its middle
    row and changes evenly from there to the next band's, which leaves no seam.
    """
    normalized = widen(depth)
    if normalized.ndim != 3:
        raise BadFramesError(f"depth must be (frames, height, width), not {normalized.shape}")
    edges = sorted({band * normalized.shape[1] // bands for band in range(bands + 1)})
    # This is each band's weight in each row.
    band_weights = np.eye(len(edges) - 1, dtype=np.float32).repeat(np.diff(edges), axis=1)
    if blended:
        middles = [(top + bottom - 1) / 2 for top, bottom in pairwise(edges)]
        band_weights[:] = [
            np.interp(range(edges[-1]), middles, band) for band in np.eye(len(middles))
        ]
    for start in range(0, len(normalized), window):
        clip = normalized[start : start + window]
        factors = [_factors(clip[:, top:bottom], percentile) for top, bottom in pairwise(edges)]
        clip *= (np.transpose(factors) @ band_weights)[:, :, None]
    return normalized


def _factors(volume: np.ndarray, percentile: float) -> np.ndarray:
    per_frame = _valid_percentile(volume.reshape(len(volume), -1), percentile)
    overall = _valid_percentile(volume.reshape(1, -1), percentile)
    return np.asarray(
        np.divide(overall, per_frame, out=np.ones_like(per_frame), where=per_frame > 0)
    )


def _valid_percentile(rows: np.ndarray, percentile: float) -> np.ndarray:
    """Return each row's percentile over its positive values, or 0 if it has none."""
    ordered = np.sort(rows, axis=1)
    last = rows.shape[1] - 1
    valid = np.count_nonzero(rows > 0, axis=1)
    position = last - np.maximum(valid - 1, 0) * (1 - percentile / 100)
    below = position.astype(int)
    neighbours = np.stack([below, np.minimum(below + 1, last)], axis=1)
    low, high = np.take_along_axis(ordered, neighbours, axis=1).T
    return np.asarray(low + (high - low) * (position - below), np.float32)
