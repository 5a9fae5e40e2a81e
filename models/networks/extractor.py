"""Run a feature network on maps."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from models.images import IMAGENET_MEAN, IMAGENET_STD


def activations(network: nn.Module, images: Tensor, *, size: int) -> tuple[Tensor, Tensor]:
    """fc6 and conv5 of (images, height, width) or (images, 3, height, width), from 0 to 1.

    The whole map is stretched to a square. A single one is repeated into the three channels.
    """
    images = images if images.ndim == 4 else images[:, None]
    square = functional.interpolate(images, (size, size), mode="bilinear", antialias=True)
    mean, std = torch.tensor([IMAGENET_MEAN, IMAGENET_STD], device=images.device)[..., None, None]
    fc6, conv5 = network(((square - mean) / std).contiguous(memory_format=torch.channels_last))
    return fc6, conv5
