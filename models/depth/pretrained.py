"""Depth models from the transformers library, such as Depth Anything V2."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from configs.errors import Depth2ActionError, join_first
from models.depth.estimator import Estimator
from models.images import IMAGENET_MEAN, IMAGENET_STD

_ALWAYS_METRIC = ("glpn", "zoedepth")


class _Network(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        for name in ("head", "relative_head", "metric_head"):
            if head := getattr(model, name, None):
                head.forward = _in_fp32(head.forward)

    def forward(self, images: Tensor) -> Tensor:
        depth: Tensor = self.model(pixel_values=images).predicted_depth
        return depth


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
    """Load a checkpoint strictly, from safetensors only, and run none of its code."""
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
    if missing := sorted(report["missing_keys"]):
        raise Depth2ActionError(
            f"The checkpoint in {folder} lacks weights for: {join_first(missing)}"
        )

    config, file = model.config, folder / "preprocessor_config.json"
    processor = json.loads(file.read_bytes()) if file.exists() else {}
    metric = getattr(config, "depth_estimation_type", None) == "metric"
    is_unnormalized = config.model_type == "glpn"  # GLPN takes pixels from 0 to 1.
    return Estimator(
        _Network(model).eval(),
        multiple=14 if config.model_type == "depth_anything" else 32,
        relative=not (metric or config.model_type in _ALWAYS_METRIC),
        square=config.model_type == "dpt",
        mean=processor.get("image_mean", (0, 0, 0) if is_unnormalized else IMAGENET_MEAN),
        std=processor.get("image_std", (1, 1, 1) if is_unnormalized else IMAGENET_STD),
    )
