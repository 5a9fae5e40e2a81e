"""The depth estimators and feature networks on offer: their weights, and how to load them."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import models.depth
from configs.errors import Depth2ActionError
from storage.weights import HubWeights, Weights, local_weights, pinned_weights

if TYPE_CHECKING:
    from torch import nn

    from models.depth.estimator import Estimator

BUILTIN_HEAD = Path(models.depth.__file__).with_name("builtin.safetensors")
BUILTIN_SIZE = 196
DINOV2 = HubWeights("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056")
VGG16 = HubWeights("timm/vgg16.tv_in1k", "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f")
RESNET18 = HubWeights("timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf")
_USE_BUILTIN = "Or use the estimator that comes with the package: --set depth.model=builtin"


@dataclass(frozen=True)
class EstimatorEntry:
    """`load` takes the path of each of `weights`, the first of which is the estimator's own."""

    weights: tuple[Weights, ...]
    load: Callable[..., "Estimator"]
    size: int


@dataclass(frozen=True)
class NetworkEntry:
    weights: tuple[HubWeights, ...]
    load: Callable[..., "nn.Module"]
    size: int


def _load_builtin(head: Path, backbone: Path) -> "Estimator":
    from models.depth.builtin import load_builtin

    return load_builtin(head, backbone)


def _load_pretrained(folder: Path) -> "Estimator":
    from models.depth.pretrained import load_pretrained

    return load_pretrained(folder)


def _load_vgg16(folder: Path) -> "nn.Module":
    from models.networks.vgg import load_vgg16

    return load_vgg16(folder)


def _load_resnet18(folder: Path) -> "nn.Module":
    from models.networks.resnet import load_resnet18

    return load_resnet18(folder)


def _load_early_resnet18(folder: Path) -> "nn.Module":
    from models.networks.resnet import EarlyResnet18, load_resnet18

    return EarlyResnet18(load_resnet18(folder))


def _load_hog() -> "nn.Module":
    from models.networks.hog import Hog

    return Hog()


NETWORKS = {
    "vgg16": NetworkEntry((VGG16,), _load_vgg16, size=224),
    "resnet18": NetworkEntry((RESNET18,), _load_resnet18, size=224),
    "resnet18-early": NetworkEntry((RESNET18,), _load_early_resnet18, size=128),
    "hog": NetworkEntry((), _load_hog, size=96),
}


def find_network(name: str) -> NetworkEntry:
    if name not in NETWORKS:
        raise Depth2ActionError(f"Unknown network {name!r}. Valid: {', '.join(NETWORKS)}")
    return NETWORKS[name]


def find_estimator(model: str, work_dir: Path) -> EstimatorEntry:
    """`model` is `builtin`, a head from TrainDepth, a checkpoint's folder or a hub name."""
    path = BUILTIN_HEAD if model == "builtin" else Path(model).expanduser()
    weights: Weights
    if path.exists():
        weights = local_weights(path, work_dir / "index")
    elif re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(?<!\.safetensors)(@[\w.-]+)?", model):
        weights = pinned_weights(model, work_dir / "pins", _USE_BUILTIN)
    else:
        raise Depth2ActionError(
            f"depth.model is {model!r}. It must be builtin, a hub name (owner/model), the folder "
            "of a transformers depth model, or a head that TrainDepth wrote."
        )
    if path.is_file():
        return EstimatorEntry((weights, DINOV2), _load_builtin, BUILTIN_SIZE)
    return EstimatorEntry((weights,), _load_pretrained, size=238)
