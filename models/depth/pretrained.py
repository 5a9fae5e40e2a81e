"""Depth models from the transformers library, such as Depth Anything V2.

A checkpoint does not say whether it returns depth or its inverse, so only known families load.
"""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from configs.errors import Depth2ActionError, join_first
from models.depth.estimator import Estimator
from models.images import IMAGENET_MEAN, IMAGENET_STD

_FAMILIES = (
    "Depth Anything, DPT (on ViT, BiT, BEiT, SwinV2 or DINOv2), DepthPro, GLPN, TIPSv2 and ZoeDepth"
)
_UNNORMALIZED = {"do_normalize": False}
_LAST_LAYERS = ("head", "relative_head", "metric_head", "bin_regressor")
# DPT's first fusion layer has nothing to fuse, so some checkpoints leave these weights out.
_UNUSED_WEIGHTS = "neck.fusion_stage.layers.0.residual_layer1."


class _Network(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        for name in _LAST_LAYERS:
            if layer := getattr(model, name, None):
                layer.forward = _in_fp32(layer.forward)

    def forward(self, images: Tensor) -> Tensor:
        depth: Tensor = self.model(pixel_values=images).predicted_depth
        return depth


@dataclass(frozen=True)
class _FrameByFrame(Estimator):
    """For a network that is too large to batch, or whose answer depends on the rest of a batch."""

    def estimate(self, frames: Tensor, *, size: int, map_size: int) -> Tensor:
        estimate = super().estimate
        return torch.cat([estimate(one, size=size, map_size=map_size) for one in frames.split(1)])


@dataclass(frozen=True)
class _MirrorPadded(_FrameByFrame):
    """ZoeDepth is unreliable near an image's edges, so its authors add a mirrored margin."""

    def run_network(self, frames: Tensor, size: int) -> Tensor:
        height, width = frames.shape[1:3]
        top, left = (min(int(3 * math.sqrt(side / 2)), side - 1) for side in (height, width))
        padded = functional.pad(frames, (0, 0, left, left, top, top), mode="reflect")
        depth = super().run_network(padded, size)[:, None]
        depth = functional.interpolate(depth.float(), padded.shape[1:3], mode="bicubic")
        return depth[:, 0, top : top + height, left : left + width]


@dataclass(frozen=True)
class _DepthPro(_FrameByFrame):
    def run_network(self, frames: Tensor, size: int) -> Tensor:
        inverse = super().run_network(frames, size)[:, None]
        inverse = functional.interpolate(inverse, frames.shape[1:3], mode="bilinear")[:, 0]
        return inverse if self.relative else inverse.clamp(min=1e-4).reciprocal()


class _DepthProNetwork(_Network):
    """DepthPro's inverse depth is for a standard lens. Its field of view gives the true scale."""

    def forward(self, images: Tensor) -> Tensor:
        output = self.model(pixel_values=images)
        inverse: Tensor = output.predicted_depth
        if output.field_of_view is None:
            return inverse
        width_in_focal_lengths = 2 * torch.tan(output.field_of_view.float().deg2rad() / 2)
        return inverse * width_in_focal_lengths[:, None, None]


def _in_fp32(forward: Callable[..., Any]) -> Callable[..., Any]:
    """Make `forward` run in fp32, as motion maps sum differences smaller than a step of bf16."""

    def widen(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [widen(item) for item in value]
        return value.float() if isinstance(value, Tensor) else value

    def forward_fp32(*args: Any, **kwargs: Any) -> Any:
        with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
            return forward(*widen(args), **{name: widen(v) for name, v in kwargs.items()})

    return forward_fp32


def load_pretrained(folder: Path) -> Estimator:
    """Load a checkpoint, with the input and output conventions of its family."""
    model, processor = _load_model(folder), _read_processor(folder)
    config = model.config
    backbone = getattr(getattr(config, "backbone_config", None), "model_type", None)
    match config.model_type, backbone:
        case "depth_anything", _:
            defaults = {"image_mean": IMAGENET_MEAN, "image_std": IMAGENET_STD}
            is_relative = config.depth_estimation_type != "metric"
            scale = _pixel_scale(defaults | processor)
            return Estimator(_Network(model), config.patch_size, relative=is_relative, **scale)
        case "dpt", "dinov2":
            return Estimator(_Network(model), 14, **_pixel_scale(processor))
        case "dpt", None | "beit" | "bit" | "swinv2":
            # BiT's and SwinV2's feature maps are tied to the size that they were trained at.
            sized = {"bit": config, "swinv2": config.backbone_config}.get(str(backbone))
            return Estimator(
                _Network(model),
                multiple=32,
                relative=True,
                square=True,
                fixed_size=sized.image_size if sized else None,
                **_pixel_scale(processor),
            )
        case "depth_pro", _:
            return _DepthPro(
                _DepthProNetwork(model),
                multiple=1,
                relative=not model.use_fov_model,
                square=True,
                fixed_size=round(config.patch_size / min(config.scaled_images_ratios)),
                **_pixel_scale(processor),
            )
        case "glpn", _:
            return Estimator(_Network(model), 32, **_pixel_scale(processor | _UNNORMALIZED))
        case "tipsv2_dpt", _:
            return Estimator(_Network(model), 14, **_pixel_scale(_UNNORMALIZED | processor))
        case "zoedepth", _:
            kind = _MirrorPadded if processor.get("do_pad", True) else _FrameByFrame
            return kind(_Network(model), 32, **_pixel_scale(processor))
    name = f"dpt on {backbone}" if config.model_type == "dpt" else config.model_type
    raise Depth2ActionError(
        f"{folder} is a {name} model, whose input and output we can't interpret. "
        f"These families are supported: {_FAMILIES}."
    )


def load_as_before_0_4(folder: Path) -> Estimator:
    """Load a checkpoint as earlier releases did, right or wrong, for a model trained on that."""
    model, processor = _load_model(folder), _read_processor(folder)
    family = model.config.model_type
    is_metric = getattr(model.config, "depth_estimation_type", None) == "metric"
    return Estimator(
        _Network(model),
        multiple=14 if family == "depth_anything" else 32,
        relative=not (is_metric or family in ("glpn", "zoedepth")),
        square=family == "dpt",
        mean=processor.get("image_mean", (0, 0, 0) if family == "glpn" else IMAGENET_MEAN),
        std=processor.get("image_std", (1, 1, 1) if family == "glpn" else IMAGENET_STD),
    )


def _pixel_scale(processor: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `mean` and `std`, for pixels from 0 to 1, that an image processor amounts to."""
    mean, std, white = 0, 1, 255
    if processor.get("do_normalize", True):
        mean, std = processor.get("image_mean", 0.5), processor.get("image_std", 0.5)
    if processor.get("do_rescale", True):
        white *= processor.get("rescale_factor", 1 / 255)
    return {
        "mean": (np.broadcast_to(mean, 3) / white).tolist(),
        "std": (np.broadcast_to(std, 3) / white).tolist(),
    }


def _read_processor(folder: Path) -> dict[str, Any]:
    file = folder / "preprocessor_config.json"
    return dict(json.loads(file.read_bytes())) if file.exists() else {}


def _load_model(folder: Path) -> Any:
    """Load strictly, from safetensors only, and run none of the checkpoint's code."""
    import transformers

    transformers.logging.disable_progress_bar()
    try:
        model, report = transformers.AutoModelForDepthEstimation.from_pretrained(
            folder,
            dtype=torch.float32,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
    except (ValueError, RuntimeError) as error:
        cause = str(error).splitlines()[0]
        raise Depth2ActionError(f"{folder} is not a transformers depth model: {cause}") from error
    if missing := sorted(k for k in report["missing_keys"] if not k.startswith(_UNUSED_WEIGHTS)):
        raise Depth2ActionError(
            f"The checkpoint in {folder} lacks weights for: {join_first(missing)}"
        )
    return model.eval()
