"""The `builtin` estimator: a small head on frozen DINOv2-Small, which predicts log depth."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from configs.errors import Depth2ActionError
from models.depth.estimator import Estimator
from models.networks.dinov2 import PATCH, WIDTH, Dinov2, load_dinov2

LAYERS = (3, 6, 9, 12)


def _conv(inputs: int, outputs: int, kernel: int = 3) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def _double(maps: Tensor) -> Tensor:
    return functional.interpolate(maps, scale_factor=2, mode="bilinear")


class DepthHead(nn.Module):
    """Tokens say what lies where. The image only sharpens the edges, at 8 pixels a patch."""

    def __init__(self) -> None:
        super().__init__()
        width = len(LAYERS) * WIDTH
        self.drop = nn.Dropout1d(0.15)
        self.patch = nn.Linear(width, 128)
        self.scene = nn.Linear(2 * width, 128)
        self.mix = nn.Sequential(_conv(128, 96), _conv(96, 128))
        self.coarse = nn.Conv2d(128, 1, 1)
        self.split = nn.Sequential(_conv(128, 4 * 32, 1), nn.PixelShuffle(2))
        self.edges = _conv(12, 16)
        self.wide_edges = nn.Sequential(nn.AvgPool2d(2), _conv(16, 16))
        self.middle = nn.Sequential(_conv(32 + 16, 48), _conv(48, 16))
        self.fine = nn.Sequential(_conv(16 + 16, 16), nn.Conv2d(16, 4, 3, padding=1))

    def forward(self, tokens: Tensor, images: Tensor) -> Tensor:
        rows, columns = (side // PATCH for side in images.shape[2:])
        tokens = tokens * self.drop(torch.ones_like(tokens[:, :1]).mT).mT  # whole channels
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
        detail = self.fine(torch.cat([_double(detail), edges], dim=1))
        coarse = functional.interpolate(self.coarse(maps), scale_factor=8, mode="bilinear")
        return (1 + 0.25 * (coarse + functional.pixel_shuffle(detail, 2)))[:, 0]


class BuiltinDepth(nn.Module):
    def __init__(self, backbone: Dinov2, head: DepthHead) -> None:
        super().__init__()
        self.backbone = backbone
        self.head = head

    def forward(self, images: Tensor) -> Tensor:
        tokens = self.backbone(images, LAYERS)
        with torch.autocast(images.device.type, enabled=False):
            log_depth: Tensor = self.head(tokens.float(), images)
            return log_depth.exp()


def load_builtin(head_file: Path, backbone_folder: Path) -> Estimator:
    head = DepthHead()
    try:
        head.load_state_dict(load_file(head_file))
    except (SafetensorError, RuntimeError) as error:
        raise Depth2ActionError(f"{head_file} is not a depth head that TrainDepth wrote") from error
    return Estimator(BuiltinDepth(load_dinov2(backbone_folder), head).eval(), multiple=PATCH)
