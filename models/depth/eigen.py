"""The `eigen` estimator: Eigen and Fergus's three scales (2015), on frozen VGG-16."""

from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from configs.settings import DepthTraining
from models.depth.head import Features, Head, conv, masked_mean

_COARSE_SHAPE = (10, 14)


def _refinement(inputs: int, width: int) -> nn.Sequential:
    return nn.Sequential(
        conv(inputs, width, 5), conv(width, width, 5), nn.Conv2d(width, 1, 5, padding=2)
    )


def _resize_like(maps: Tensor, like: Tensor) -> Tensor:
    return functional.interpolate(maps, like.shape[2:], mode="bilinear")


class EigenHead(Head):
    """Predicts log depth at three scales, from coarse to fine.

    A skip connection carries VGG's feature map around the fully connected layers, which is needed
    to learn from only a few hundred images.
    """

    multiple = 32
    output_scale = 1 / 2

    def __init__(self, width: int) -> None:
        super().__init__()
        narrow = max(width // 2, 1)
        self.reduce = nn.Sequential(nn.Dropout2d(0.15), conv(512, 64, 1))
        self.full = nn.Sequential(
            nn.AdaptiveAvgPool2d((5, 7)),
            nn.Flatten(),
            nn.Dropout(0.3),
            nn.Linear(64 * 5 * 7, 192),
            nn.ReLU(),
            nn.Dropout(0.3),
            nn.Linear(192, 16 * _COARSE_SHAPE[0] * _COARSE_SHAPE[1]),
            nn.Unflatten(1, (16, *_COARSE_SHAPE)),
        )
        self.first = nn.Sequential(conv(64 + 16, 64), conv(64, width))
        self.coarse = nn.Conv2d(width, 1, 1)
        self.second_image = conv(3, width, 9, stride=4)
        self.second = _refinement(2 * width, width)
        self.third_image = conv(3, narrow, 9, stride=2)
        self.third = _refinement(narrow + 1, narrow)

    @classmethod
    def untrained(cls, settings: DepthTraining) -> Self:
        return cls(settings.width)

    @classmethod
    def shaped_like(cls, state: Mapping[str, Tensor]) -> Self:
        return cls(state["coarse.weight"].shape[1])

    def forward(self, features: Features, images: Tensor) -> Tensor:
        local = self.reduce(features[0])
        first = self.first(torch.cat([local, _resize_like(self.full(local), local)], dim=1))
        edges = self.second_image(images)
        second = self.second(torch.cat([_resize_like(first, edges), edges], dim=1))
        second = second + _resize_like(self.coarse(first), edges)
        edges = self.third_image(images)
        second = _resize_like(second, edges)
        third: Tensor = second + self.third(torch.cat([second, edges], dim=1))
        return 1 + 0.25 * third[:, 0]

    def loss(self, features: Features, images: Tensor, truth: Tensor) -> Tensor:
        return scale_invariant_loss(self(features, images), truth)


def scale_invariant_loss(log_depth: Tensor, truth: Tensor) -> Tensor:
    """Return the mean squared error of log depth, with a scale term and a gradient term.

    Half the square of the mean error is subtracted, and the error's squared gradients are added.
    """
    known = (truth > 0).float()
    error = (log_depth - truth.clamp(min=1e-3).log()) * known
    means = error.sum(dim=(1, 2), keepdim=True) / known.sum(dim=(1, 2), keepdim=True).clamp(min=1)
    down = masked_mean(error.diff(dim=1).square(), known[:, 1:] * known[:, :-1])
    across = masked_mean(error.diff(dim=2).square(), known[:, :, 1:] * known[:, :, :-1])
    return masked_mean(error.square() - means.square() / 2, known) + down + across
