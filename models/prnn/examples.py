"""Training sequences: smoothed joints, random views, and batches."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from models.halves import widen


@dataclass(frozen=True)
class Example:
    """One training sequence, with a row for each frame. An unknown joint is NaN."""

    images: np.ndarray  # (frames, views, size, size)
    positions: np.ndarray  # (frames, regressed joints, 2), from -1 to 1 across the image.
    points: np.ndarray  # (frames, coordinates), relative to the hip.
    label: int


@dataclass(frozen=True)
class Batch:
    images: list[Tensor]  # Each sequence is (frames, views, size, size).
    positions: Tensor  # (sequences, max frames, joints, 2), padded with NaN.
    points: Tensor  # (sequences, max frames, coordinates), with 0 where unknown.
    lengths: Tensor
    labels: Tensor


def smooth(joints: np.ndarray, window: int) -> np.ndarray:
    """Apply a Savitzky-Golay filter of order 2 to each run of frames in which a joint is known."""
    from scipy.signal import savgol_filter

    columns = joints.reshape(len(joints), -1).astype(float)
    patterns, pattern_of = np.unique(np.isfinite(columns), axis=1, return_inverse=True)
    for index, known in enumerate(patterns.T):
        edges = np.flatnonzero(np.diff(known, prepend=False, append=False))
        for start, stop in edges.reshape(-1, 2):
            if stop - start >= window > 2:
                stretch = slice(start, stop), pattern_of.ravel() == index
                columns[stretch] = savgol_filter(columns[stretch], window, 2, axis=0)
    return columns.reshape(joints.shape)


def center_on_hip(points: np.ndarray, hip: np.ndarray) -> np.ndarray:
    """Return (frames, coordinates), centred on the hip and scaled to a root mean square of 1."""
    centred = (points - hip[:, None]).reshape(len(points), -1)
    known = centred[np.isfinite(centred)]
    return np.asarray(centred / (np.sqrt(np.mean(known**2)) if known.any() else 1))


def make_batch(
    examples: Sequence[Example],
    stride: int,
    device: torch.device,
    *,
    augment: float = 0,
    rng: np.random.Generator | None = None,
) -> Batch:
    """Return a padded batch. `augment` randomises each sequence's speed, shift, scale and shear."""
    images, positions, points = [], [], []
    for example in examples:
        count = len(example.images)
        frames = _random_pace(count, stride, augment, rng) if augment and rng else np.s_[::stride]
        image = torch.from_numpy(widen(example.images[frames])).to(device)
        position = torch.tensor(example.positions[frames], dtype=torch.float32, device=device)
        if augment and rng:
            image, position = _random_view(image, position, augment, rng)
        images.append(image)
        positions.append(position)
        points.append(torch.tensor(example.points[frames], dtype=torch.float32, device=device))
    return Batch(
        images,
        pad_sequence(positions, batch_first=True, padding_value=torch.nan),
        pad_sequence(points, batch_first=True).nan_to_num(),
        torch.tensor([len(image) for image in images], device=device),
        torch.tensor([example.label for example in examples], device=device),
    )


def _random_pace(count: int, stride: int, strength: float, rng: np.random.Generator) -> np.ndarray:
    first, last = rng.uniform(0, 0.12 * strength, 2) * [1, -1] + [0, 1]
    steps = (last - first) * count / stride * np.exp(rng.uniform(-0.3, 0.3) * strength)
    moments = np.linspace(0, 1, max(round(steps), 1)) ** np.exp(rng.uniform(-0.2, 0.2) * strength)
    return np.asarray(np.rint((first + moments * (last - first)) * (count - 1)), int)


def _random_view(
    images: Tensor, positions: Tensor, strength: float, rng: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Apply one random transform to every frame, and move the joints with it."""
    change = rng.uniform(-1, 1, (2, 3)) * [[0.15, 0.15, 0.1], [0.15, 0.08, 0.1]]
    zoom = 1 + rng.uniform(-0.1, 0.1) * strength
    # This maps each output pixel to its source.
    source = images.new_tensor(zoom * np.eye(2, 3) + strength * change)
    planes = images.flatten(0, 1)[None] + 1
    grid = functional.affine_grid(source[None], list(planes.shape), align_corners=False)
    moved = functional.grid_sample(planes, grid, align_corners=False).view(images.shape)
    gain = 1 + rng.uniform(-0.15, 0.15) * strength
    return moved * gain - 1, (positions - source[:, 2]) @ source[:, :2].inverse().T
