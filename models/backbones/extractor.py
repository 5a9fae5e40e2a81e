"""Run a feature network on images or clips."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from models.images import IMAGENET_MEAN, IMAGENET_STD, fit_short_side

_FLOW_MEAN, _FLOW_STD = (0.5,), (0.06,)  # The standard deviation is 2.4 pixels.


def resize_to_square(inputs: np.ndarray, size: int) -> np.ndarray:
    """Stretch (inputs, ..., height, width) to `size` on both sides."""
    maps = torch.from_numpy(inputs.reshape(len(inputs), -1, *inputs.shape[-2:]))
    resized = functional.interpolate(maps, (size, size), mode="bilinear", antialias=True)
    return resized.numpy().reshape(*inputs.shape[:-2], size, size)


def resize_to_patches(images: np.ndarray, short_side: int, patch_size: int) -> np.ndarray:
    """Resize (images, channels, height, width) to whole patches, keeping the aspect ratio."""
    shape = fit_short_side(images.shape[2:], short_side, patch_size)
    levels = (255 * torch.from_numpy(images)).round().byte()
    return functional.interpolate(levels, shape, mode="bicubic", antialias=True).div(255).numpy()


def activations(network: nn.Module, inputs: Tensor) -> tuple[Tensor, Tensor]:
    """Return fc6 and conv5 for inputs from 0 to 1. A single channel is repeated into all three."""
    is_clip, is_flow = inputs.ndim == 5, inputs.shape[1] > 3
    statistics = (_FLOW_MEAN, _FLOW_STD) if is_flow else (IMAGENET_MEAN, IMAGENET_STD)
    mean, std = torch.tensor(statistics, device=inputs.device).view(2, -1, *[1] * (inputs.ndim - 2))
    layout = torch.channels_last_3d if is_clip else torch.channels_last
    fc6, conv5 = network(((inputs - mean) / std).contiguous(memory_format=layout))
    return fc6, conv5


def adapt_to_flow(network: nn.Module, pairs: int) -> None:
    """Widen the first convolution to stacked flow, so that it sees direction as colour.

    Red is the mean rightward flow, green the mean downward flow, and blue their growth over time.
    """
    first = next(layer for layer in network.modules() if isinstance(layer, nn.Conv2d))
    colors = torch.zeros(3, pairs, 2)
    colors[0, :, 0] = colors[1, :, 1] = 1
    colors[2] = torch.linspace(-1.5, 1.5, pairs)[:, None]
    weight = torch.einsum("ochw,cf->ofhw", first.weight.detach(), colors.flatten(1) / pairs)
    first.weight, first.in_channels = nn.Parameter(weight.contiguous()), 2 * pairs


def pool_blocks(maps: Tensor) -> tuple[Tensor, Tensor]:
    """Return the means over 3x3 and 7x7 overlapping blocks, which stand in for fc6 and conv5."""
    cells = functional.adaptive_avg_pool2d(maps, 8)
    return functional.avg_pool2d(cells, 4, 2).flatten(1), functional.avg_pool2d(cells, 2, 1)
