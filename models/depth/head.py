"""The estimators that `TrainDepth` fits: a head that predicts log depth, on a frozen backbone."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, Self

import torch
from torch import Tensor, nn

from configs.settings import DepthTraining
from models.backbones.vgg import load_convolutions
from models.depth.estimator import Estimator

type Seen = tuple[Tensor, ...]


class Head(nn.Module):
    """`forward` takes what `look` saw and the images, and gives (images, rows, columns)."""

    multiple: ClassVar[int]  # of the images' sides
    output_scale: ClassVar[float]  # rows of the output, for each row of the image

    @staticmethod
    def load_backbone(folder: Path) -> nn.Module:
        return load_convolutions(folder)

    @classmethod
    def untrained(cls, settings: DepthTraining) -> Self:
        return cls()

    @classmethod
    def shaped_like(cls, state: Mapping[str, Tensor]) -> Self:
        return cls()

    def look(self, backbone: nn.Module, images: Tensor) -> Seen:
        """The part that nothing learned changes, which training therefore does once a view."""
        return (backbone(images),)

    def loss(self, seen: Seen, images: Tensor, truth: Tensor) -> Tensor:
        """`truth` is in metres at the output's size, with 0 where it is unknown."""
        raise NotImplementedError

    def on(self, backbone: nn.Module) -> Estimator:
        return Estimator(_Joined(backbone, self).eval(), multiple=self.multiple)


class _Joined(nn.Module):
    def __init__(self, backbone: nn.Module, head: Head) -> None:
        super().__init__()
        self.backbone = backbone
        self.head = head

    def forward(self, images: Tensor) -> Tensor:
        seen = self.head.look(self.backbone, images)
        with torch.autocast(images.device.type, enabled=False):
            log_depth: Tensor = self.head(widened(seen), images)
            return log_depth.exp()


def widened(seen: Seen) -> Seen:
    return tuple(each.float() if each.is_floating_point() else each for each in seen)


def conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum() / mask.sum().clamp(min=1)
