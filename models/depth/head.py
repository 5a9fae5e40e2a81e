"""The estimators that `TrainDepth` fits: a head that predicts log depth, on a frozen backbone."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, Self

import torch
from torch import Tensor, nn

from configs.settings import DepthTraining
from models.backbones.vgg import load_convolutions
from models.depth.estimator import Estimator

type Features = tuple[Tensor, ...]


class Head(nn.Module):
    """A trainable depth head.

    `forward` takes the frozen features and the images, and returns (images, rows, columns).
    """

    multiple: ClassVar[int]  # The images' sides must be multiples of this.
    output_scale: ClassVar[float]  # This is the number of output rows per image row.

    @staticmethod
    def load_backbone(folder: Path) -> nn.Module:
        return load_convolutions(folder)

    @classmethod
    def untrained(cls, settings: DepthTraining) -> Self:
        return cls()

    @classmethod
    def shaped_like(cls, state: Mapping[str, Tensor]) -> Self:
        return cls()

    def extract_features(self, backbone: nn.Module, images: Tensor) -> Features:
        """Return the frozen features, which training computes only once for each view."""
        return (backbone(images),)

    def loss(self, features: Features, images: Tensor, truth: Tensor) -> Tensor:
        """Return the loss. `truth` is in metres at the output's size, with 0 where unknown."""
        raise NotImplementedError

    def to_estimator(self, backbone: nn.Module) -> Estimator:
        return Estimator(_BackboneWithHead(backbone, self).eval(), multiple=self.multiple)


class _BackboneWithHead(nn.Module):
    def __init__(self, backbone: nn.Module, head: Head) -> None:
        super().__init__()
        self.backbone = backbone
        self.head = head

    def forward(self, images: Tensor) -> Tensor:
        features = self.head.extract_features(self.backbone, images)
        with torch.autocast(images.device.type, enabled=False):
            log_depth: Tensor = self.head(widened(features), images)
            return log_depth.exp()


def widened(features: Features) -> Features:
    return tuple(each.float() if each.is_floating_point() else each for each in features)


def conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1)
