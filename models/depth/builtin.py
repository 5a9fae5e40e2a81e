"""The `builtin` estimator: a small head on frozen DINOv2-Small, which predicts log depth."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from models.backbones.dinov2 import PATCH, load_dinov2
from models.depth.head import Features, Head, conv, masked_mean

LAYERS = (3, 6, 9, 12)
WIDTH = 384  # This is the token width of each layer.


def _upsample(maps: Tensor) -> Tensor:
    return functional.interpolate(maps, scale_factor=2, mode="bilinear")


class BuiltinHead(Head):
    """Predicts depth from the tokens. The image only sharpens the edges, at 8 pixels per patch."""

    multiple = PATCH
    output_scale = 8 / PATCH

    def __init__(self) -> None:
        super().__init__()
        width = len(LAYERS) * WIDTH
        self.drop = nn.Dropout1d(0.15)
        self.patch = nn.Linear(width, 128)
        self.scene = nn.Linear(2 * width, 128)
        self.mix = nn.Sequential(conv(128, 96), conv(96, 128))
        self.coarse = nn.Conv2d(128, 1, 1)
        self.split = nn.Sequential(conv(128, 4 * 32, 1), nn.PixelShuffle(2))
        self.edges = conv(12, 16)
        self.wide_edges = nn.Sequential(nn.AvgPool2d(2), conv(16, 16))
        self.middle = nn.Sequential(conv(32 + 16, 48), conv(48, 16))
        self.fine = nn.Sequential(conv(16 + 16, 16), nn.Conv2d(16, 4, 3, padding=1))

    @staticmethod
    def load_backbone(folder: Path) -> nn.Module:
        return load_dinov2(folder)

    def extract_features(self, backbone: nn.Module, images: Tensor) -> Features:
        return (backbone(images, LAYERS),)

    def forward(self, features: Features, images: Tensor) -> Tensor:
        (tokens,) = features
        rows, columns = (side // PATCH for side in images.shape[2:])
        tokens = tokens * self.drop(torch.ones_like(tokens[:, :1]).mT).mT  # Drop whole channels.
        scene = self.scene(torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], dim=1))
        maps = self.patch(tokens)[:, 1:] + scene[:, None]
        maps = maps.unflatten(1, (rows, columns)).permute(0, 3, 1, 2)
        maps = maps + self.mix(maps)

        guide = functional.interpolate(
            images, (8 * rows, 8 * columns), mode="bilinear", antialias=True
        )
        guide = functional.pixel_unshuffle(guide, 2).contiguous(memory_format=torch.channels_last)
        edges = self.edges(guide)
        detail = self.middle(torch.cat([self.split(maps), self.wide_edges(edges)], dim=1))
        detail = self.fine(torch.cat([_upsample(detail), edges], dim=1))
        coarse = functional.interpolate(self.coarse(maps), scale_factor=8, mode="bilinear")
        return (1 + 0.25 * (coarse + functional.pixel_shuffle(detail, 2)))[:, 0]

    def loss(self, features: Features, images: Tensor, truth: Tensor) -> Tensor:
        return depth_loss(self(features, images), truth)


def depth_loss(log_depth: Tensor, truth: Tensor) -> Tensor:
    """Return the absolute error of log depth, plus that of its gradients at three scales.

    Depth edges get extra weight, because they cover few pixels but show the pose.
    """
    known = (truth > 0).float()
    target = truth.clamp(min=1e-3).log()
    error = log_depth - target
    loss = masked_mean(error.abs(), known)
    for step in (1, 3, 9):
        for axis in (1, 2):
            length = truth.shape[axis] - step
            (error0, target0, known0), (error1, target1, known1) = (
                [maps.narrow(axis, start, length) for maps in (error, target, known)]
                for start in (0, step)
            )
            weight = 1 + 2 * ((target1 - target0).abs() > 0.1)
            loss = loss + masked_mean(weight * (error1 - error0).abs(), known0 * known1) / 2
    return loss
