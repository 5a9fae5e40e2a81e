"""SLIC superpixels (Achanta et al., 2012) for a batch of images, and their appearance features."""

from itertools import product

import torch
from torch import Tensor
from torch.nn import functional

_STEPS = 4
_COMPACTNESS = 12  # This distance in colour counts as much as a distance of one grid cell.
_HISTOGRAM_BINS = 8
_TO_XYZ = ((0.434, 0.376, 0.190), (0.213, 0.715, 0.072), (0.018, 0.109, 0.873))  # White maps to 1.
_TO_LAB = ((0, 116, 0), (500, -500, 0), (0, 200, -200))
_NEIGHBOUR_OFFSETS = list(product((-1, 0, 1), repeat=2))

# These are the widths of the colour, colour histogram and texture features.
APPEARANCE_WIDTHS = (3, 3 * _HISTOGRAM_BINS, 9)


def _mix_channels(matrix: tuple[tuple[float, ...], ...], images: Tensor) -> Tensor:
    return (images.new_tensor(matrix)[:, :, None, None] * images[:, None]).sum(dim=2)


def to_lab(rgb: Tensor) -> Tensor:
    """Convert (images, 3, height, width) from 0 to 1 to approximate CIELAB, without its offset."""
    return _mix_channels(
        _TO_LAB, (_mix_channels(_TO_XYZ, rgb.clamp(min=0) ** 2.2) + 0.003) ** (1 / 3)
    )


def places(height: int, width: int, device: torch.device) -> Tensor:
    """Return each pixel's row and column, as (pixels, 2)."""
    return torch.cartesian_prod(*(torch.arange(side, device=device) for side in (height, width)))


def means(values: Tensor, labels: Tensor, count: int) -> Tensor:
    """Average (images, pixels, channels) over each superpixel. An empty one gets 0."""
    counted = functional.pad(values, (0, 1), value=1)
    sums = counted.new_zeros(len(values), count, counted.shape[2])
    sums = sums.scatter_add(1, labels[..., None].expand_as(counted), counted)
    return sums[..., :-1] / sums[..., -1:].clamp(min=1)


def slic(rgb: Tensor, rows: int, columns: int) -> Tensor:
    """Return (images, pixels) labels, which number the `rows * columns` superpixels."""
    count, _, height, width = rgb.shape
    grid = torch.tensor([rows, columns], device=rgb.device)
    coordinates = places(height, width, rgb.device) * grid / grid.new_tensor([height, width])
    near = (coordinates.long()[:, None] + grid.new_tensor(_NEIGHBOUR_OFFSETS)).clamp(
        0 * grid, grid - 1
    )
    candidates = near[..., 0] * columns + near[..., 1]
    colors = to_lab(rgb).flatten(2).mT / _COMPACTNESS
    points = torch.cat([colors, coordinates.expand(count, -1, -1)], dim=2)
    labels = candidates[:, len(_NEIGHBOUR_OFFSETS) // 2].expand(count, -1)
    for _ in range(_STEPS):
        centers = means(points, labels, rows * columns)[:, candidates]
        nearest = (centers - points[:, :, None]).square().sum(dim=3).argmin(dim=2)
        labels = candidates.gather(1, nearest.T).T
    return labels


def appearance(rgb: Tensor, labels: Tensor, count: int) -> Tensor:
    """Return each superpixel's colour, histogram and texture, as (images, superpixels, features).

    Texture is the number of a pixel's neighbours that are darker than it.
    """
    lab = to_lab(rgb)
    grey = functional.pad(lab[:, :1], (1, 1, 1, 1), mode="replicate")
    darker = (functional.unfold(grey, 3) < lab[:, :1].flatten(2) - 0.5).sum(dim=1)
    levels = (rgb.flatten(2).mT * _HISTOGRAM_BINS).long().clamp(0, _HISTOGRAM_BINS - 1)
    parts = [
        lab.flatten(2).mT / 20,
        functional.one_hot(levels, _HISTOGRAM_BINS).flatten(2),
        2 * functional.one_hot(darker, APPEARANCE_WIDTHS[2]),
    ]
    return means(torch.cat(parts, dim=2), labels, count)


def neighbours(labels: Tensor, count: int) -> Tensor:
    """Return the superpixels' adjacency matrices, given (images, height, width) labels."""
    below, beside = (
        labels[:, 1:] * count + labels[:, :-1],
        labels[..., 1:] * count + labels[..., :-1],
    )
    pairs = torch.cat([below.flatten(1), beside.flatten(1)], dim=1)
    adjacency = torch.zeros(len(labels), count * count, device=labels.device).scatter(1, pairs, 1)
    adjacency = adjacency.view(-1, count, count)
    return torch.maximum(adjacency, adjacency.mT) * (1 - torch.eye(count, device=labels.device))
