"""DINOv2 ViT-S/14 and ViT-B/14 (Oquab et al., 2023).

It is implemented here because importing it from transformers takes seconds in every worker.
"""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

PATCH = 14
_HEAD_WIDTH = 64
_DEPTH = 12
_TRAINED_GRID = 37


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(width, eps=1e-6)
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)
        self.norm2 = nn.LayerNorm(width, eps=1e-6)
        self.fc1 = nn.Linear(width, 4 * width)
        self.fc2 = nn.Linear(4 * width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        qkv = self.qkv(self.norm1(tokens)).unflatten(2, (3, -1, _HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(qkv[0], qkv[1], qkv[2])
        tokens = tokens + self.out(attended.transpose(1, 2).flatten(2))
        return torch.add(tokens, self.fc2(functional.gelu(self.fc1(self.norm2(tokens)))))


class Dinov2(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, width, PATCH, stride=PATCH)
        self.class_token = nn.Parameter(torch.empty(1, 1, width))
        self.positions = nn.Parameter(torch.empty(1, 1 + _TRAINED_GRID**2, width))
        self.blocks = nn.ModuleList(_Block(width) for _ in range(_DEPTH))
        self.norm = nn.LayerNorm(width, eps=1e-6)

    def forward(self, images: Tensor, layers: tuple[int, ...]) -> Tensor:
        """Return the normalised tokens after each of `layers`, which count from 1.

        They are concatenated along the last axis, as (images, 1 + patches, width).
        """
        patches = self.patches(images)
        grid = self.positions[:, 1:].unflatten(1, (_TRAINED_GRID, -1)).permute(0, 3, 1, 2)
        patches = patches + functional.interpolate(grid, patches.shape[2:], mode="bicubic")
        first = (self.class_token + self.positions[:, :1]).expand(len(images), -1, -1)
        tokens = torch.cat([first, patches.flatten(2).transpose(1, 2)], dim=1)
        outputs = []
        for number, block in enumerate(self.blocks[: max(layers)], start=1):
            tokens = block(tokens)
            if number in layers:
                outputs.append(self.norm(tokens))
        return torch.cat(outputs, dim=2)


class Dinov2Features(nn.Module):
    def __init__(self, backbone: Dinov2) -> None:
        super().__init__()
        self.backbone, self.width = backbone, backbone.patches.out_channels

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the last layer's class token, and its patch tokens pooled into 7x7 cells."""
        tokens = self.backbone(images, (_DEPTH,))
        patches = tokens[:, 1:].unflatten(1, (images.shape[2] // PATCH, -1))
        return tokens[:, 0], functional.adaptive_avg_pool2d(patches.permute(0, 3, 1, 2), 7)


def load_dinov2_features(folder: Path) -> Dinov2Features:
    return Dinov2Features(load_dinov2(folder))


def load_dinov2(folder: Path) -> Dinov2:
    """Load transformers' checkpoint in `folder`, strictly."""
    state = _convert(load_file(folder / "model.safetensors"))
    with torch.device("meta"):
        network = Dinov2(len(state["norm.bias"]))
    network.load_state_dict(state, assign=True)
    return network.eval().requires_grad_(False)


def _convert(checkpoint: dict[str, Tensor]) -> dict[str, Tensor]:
    """Rename transformers' keys, join query, key and value, and fold the layer scales in."""
    state = {
        "class_token": checkpoint["embeddings.cls_token"],
        "positions": checkpoint["embeddings.position_embeddings"],
    }
    for kind in ("weight", "bias"):
        state[f"patches.{kind}"] = checkpoint[f"embeddings.patch_embeddings.projection.{kind}"]
        state[f"norm.{kind}"] = checkpoint[f"layernorm.{kind}"]
        for index in range(_DEPTH):
            old, new = f"encoder.layer.{index}", f"blocks.{index}"
            state[f"{new}.qkv.{kind}"] = torch.cat(
                [
                    checkpoint[f"{old}.attention.attention.{x}.{kind}"]
                    for x in ("query", "key", "value")
                ]
            )
            for name, source in (("norm1", "norm1"), ("norm2", "norm2"), ("fc1", "mlp.fc1")):
                state[f"{new}.{name}.{kind}"] = checkpoint[f"{old}.{source}.{kind}"]
            for name, source, n in (("out", "attention.output.dense", 1), ("fc2", "mlp.fc2", 2)):
                scale = checkpoint[f"{old}.layer_scale{n}.lambda1"]
                scale = scale[:, None] if kind == "weight" else scale
                state[f"{new}.{name}.{kind}"] = scale * checkpoint[f"{old}.{source}.{kind}"]
    return state
