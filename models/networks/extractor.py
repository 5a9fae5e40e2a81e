"""Run a feature network on maps."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from models.images import IMAGENET_MEAN, IMAGENET_STD


def activations(network: nn.Module, images: Tensor, *, size: int) -> tuple[Tensor, Tensor]:
    """fc6 and conv5 of (images, height, width) brightness from 0 to 1.

    The whole map is stretched to a square, and repeated into the three channels.
    """
    square = functional.interpolate(images[:, None], (size, size), mode="bilinear", antialias=True)
    mean, std = torch.tensor([IMAGENET_MEAN, IMAGENET_STD], device=images.device)[..., None, None]
    fc6, conv5 = network((square - mean) / std)
    return fc6, conv5
