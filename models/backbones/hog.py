"""Histograms of oriented gradients, in the shape of a feature network. It has no weights."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from models.backbones.extractor import blocks

_DIRECTIONS = 12


class Hog(nn.Module):
    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """For each colour and direction, the strength of the gradient in blocks of the image."""
        smooth = functional.avg_pool2d(
            functional.avg_pool2d(images, 2), 3, stride=1, padding=1, count_include_pad=False
        )
        down, across = (part[:, :, None] for part in torch.gradient(smooth, dim=(2, 3)))
        angles = torch.arange(_DIRECTIONS).to(images)[:, None, None] * 2 * math.pi / _DIRECTIONS
        strength = torch.hypot(down, across)
        cosines = (across * angles.cos() + down * angles.sin()) / strength.clamp(min=1e-6)
        votes = strength * cosines.clamp(min=0).square().square().square()
        return blocks(votes.flatten(1, 2))
