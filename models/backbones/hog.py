"""Histograms of oriented gradients, with the interface of a feature network and no weights."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from models.backbones.extractor import pool_blocks

_DIRECTIONS = 12


class Hog(nn.Module):
    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the gradient magnitude in blocks of the image, for each colour and direction."""
        smooth = functional.avg_pool2d(
            functional.avg_pool2d(images, 2), 3, stride=1, padding=1, count_include_pad=False
        )
        dy, dx = (part[:, :, None] for part in torch.gradient(smooth, dim=(2, 3)))
        angles = torch.arange(_DIRECTIONS).to(images)[:, None, None] * 2 * math.pi / _DIRECTIONS
        magnitude = torch.hypot(dy, dx)
        cosines = (dx * angles.cos() + dy * angles.sin()) / magnitude.clamp(min=1e-6)
        votes = magnitude * cosines.clamp(min=0).square().square().square()
        return pool_blocks(votes.flatten(1, 2))
