"""SLIC superpixels (Achanta et al., 2012) for a batch of images, and what each one looks like."""

from itertools import product

import torch
from torch import Tensor
from torch.nn import functional

_STEPS = 4
_COMPACTNESS = 12  # the distance in colour that counts as much as one cell's in place
_LEVELS = 8
_TO_XYZ = ((0.434, 0.376, 0.190), (0.213, 0.715, 0.072), (0.018, 0.109, 0.873))  # white is 1
_TO_LAB = ((0, 116, 0), (500, -500, 0), (0, 200, -200))
_AROUND = list(product((-1, 0, 1), repeat=2))

LOOKS = (3, 3 * _LEVELS, 9)  # the widths of colour, its histogram, and texture


def _mixed(matrix: tuple[tuple[float, ...], ...], images: Tensor) -> Tensor:
    return (images.new_tensor(matrix)[:, :, None, None] * images[:, None]).sum(dim=2)


def to_lab(rgb: Tensor) -> Tensor:
    """(images, 3, height, width) from 0 to 1, to nearly CIELAB, less its offset."""
    return _mixed(_TO_LAB, (_mixed(_TO_XYZ, rgb.clamp(min=0) ** 2.2) + 0.003) ** (1 / 3))


def places(height: int, width: int, device: torch.device) -> Tensor:
    """(pixels, 2): each one's row and column."""
    return torch.cartesian_prod(*(torch.arange(side, device=device) for side in (height, width)))


def means(values: Tensor, labels: Tensor, count: int) -> Tensor:
    """(images, pixels, channels) to each superpixel's mean, which is 0 for an empty one."""
    counted = functional.pad(values, (0, 1), value=1)
    sums = counted.new_zeros(len(values), count, counted.shape[2])
    sums = sums.scatter_add(1, labels[..., None].expand_as(counted), counted)
    return sums[..., :-1] / sums[..., -1:].clamp(min=1)


def slic(rgb: Tensor, rows: int, columns: int) -> Tensor:
    """(images, pixels): each one's superpixel, of `rows` times `columns`."""
    count, _, height, width = rgb.shape
    grid = torch.tensor([rows, columns], device=rgb.device)
    at = places(height, width, rgb.device) * grid / grid.new_tensor([height, width])
    near = (at.long()[:, None] + grid.new_tensor(_AROUND)).clamp(0 * grid, grid - 1)
    candidates = near[..., 0] * columns + near[..., 1]
    colors = to_lab(rgb).flatten(2).mT / _COMPACTNESS
    points = torch.cat([colors, at.expand(count, -1, -1)], dim=2)
    labels = candidates[:, len(_AROUND) // 2].expand(count, -1)
    for _ in range(_STEPS):
        centers = means(points, labels, rows * columns)[:, candidates]
        nearest = (centers - points[:, :, None]).square().sum(dim=3).argmin(dim=2)
        labels = candidates.gather(1, nearest.T).T
    return labels


def appearance(rgb: Tensor, labels: Tensor, count: int) -> Tensor:
    """(images, superpixels, sum of LOOKS). Texture is how many neighbours of a pixel are darker."""
    lab = to_lab(rgb)
    grey = functional.pad(lab[:, :1], (1, 1, 1, 1), mode="replicate")
    darker = (functional.unfold(grey, 3) < lab[:, :1].flatten(2) - 0.5).sum(dim=1)
    levels = (rgb.flatten(2).mT * _LEVELS).long().clamp(0, _LEVELS - 1)
    parts = [
        lab.flatten(2).mT / 20,
        functional.one_hot(levels, _LEVELS).flatten(2),
        2 * functional.one_hot(darker, LOOKS[2]),
    ]
    return means(torch.cat(parts, dim=2), labels, count)


def neighbours(labels: Tensor, count: int) -> Tensor:
    """From (images, height, width), 1 for each two superpixels that touch."""
    below, beside = (
        labels[:, 1:] * count + labels[:, :-1],
        labels[..., 1:] * count + labels[..., :-1],
    )
    pairs = torch.cat([below.flatten(1), beside.flatten(1)], dim=1)
    touching = torch.zeros(len(labels), count * count, device=labels.device).scatter(1, pairs, 1)
    touching = touching.view(-1, count, count)
    return torch.maximum(touching, touching.mT) * (1 - torch.eye(count, device=labels.device))
