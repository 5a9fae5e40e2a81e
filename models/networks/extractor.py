"""Run a feature network on maps."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from models.images import IMAGENET_MEAN, IMAGENET_STD


def stretch(images: np.ndarray, size: int) -> np.ndarray:
    """(images, height, width) or (images, 3, height, width) to squares, which batch together."""
    maps = torch.from_numpy(images if images.ndim == 4 else images[:, None])
    return functional.interpolate(maps, (size, size), mode="bilinear", antialias=True).numpy()


def activations(network: nn.Module, images: Tensor) -> tuple[Tensor, Tensor]:
    """fc6 and conv5 of brightness from 0 to 1. A single channel is repeated into all three."""
    mean, std = torch.tensor([IMAGENET_MEAN, IMAGENET_STD], device=images.device)[..., None, None]
    fc6, conv5 = network(((images - mean) / std).contiguous(memory_format=torch.channels_last))
    return fc6, conv5


def blocks(maps: Tensor) -> tuple[Tensor, Tensor]:
    """Means over 3x3 and over 7x7 overlapping blocks, to stand in for fc6 and conv5."""
    cells = functional.adaptive_avg_pool2d(maps, 8)
    return functional.avg_pool2d(cells, 4, 2).flatten(1), functional.avg_pool2d(cells, 2, 1)
