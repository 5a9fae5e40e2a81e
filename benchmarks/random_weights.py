"""A Hugging Face cache that holds random weights, which take as long to run as trained ones."""

import math
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from models.backbones import DINOV2, RESNET18, VGG16
from models.backbones.resnet import Resnet18, timm_names
from models.backbones.vgg import Vgg16
from storage.weights import HubWeights


def fill_cache(cache: Path) -> None:
    """Write DINOv2-Small, VGG-16 and ResNet-18 where the hub's client looks for them."""
    import transformers

    torch.manual_seed(0)
    transformers.logging.disable_progress_bar()
    config = transformers.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)
    transformers.Dinov2Model(config).save_pretrained(_snapshot(cache, DINOV2))
    for weights, tensors in ((VGG16, _vgg16()), (RESNET18, _resnet18())):
        folder = _snapshot(cache, weights)
        (folder / "config.json").write_text("{}")
        save_file(tensors, folder / "model.safetensors")


def _snapshot(cache: Path, name: str) -> Path:
    weights = HubWeights.named(name)
    repository = cache / f"models--{weights.repository.replace('/', '--')}"
    folder = repository / "snapshots" / weights.commit
    folder.mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(weights.commit)
    return folder


def _filters(*shape: int) -> Tensor:
    """He's initialisation, which keeps the activations in range through many layers."""
    return torch.randn(shape) * math.sqrt(2 / math.prod(shape[1:]))


def _vgg16() -> dict[str, Tensor]:
    """In timm's layout, which has the fully connected layers as convolutions."""
    with torch.device("meta"):
        layers = Vgg16().features.named_children()
    shapes = {f"features.{n}": each.weight.shape for n, each in layers if type(each) is nn.Conv2d}
    full = {"pre_logits.fc1": (4096, 512, 7, 7), "pre_logits.fc2": (4096, 4096, 1, 1)}
    tensors = {}
    for name, shape in (shapes | full).items():
        tensors[f"{name}.weight"] = _filters(*shape)
        tensors[f"{name}.bias"] = torch.zeros(shape[0])
    return tensors


def _resnet18() -> dict[str, Tensor]:
    tensors = {}
    for name, layer in Resnet18().named_modules():
        if isinstance(layer, nn.Conv2d):
            conv, norm = timm_names(name)
            tensors[f"{conv}.weight"] = _filters(*layer.weight.shape)
            tensors |= nn.BatchNorm2d(layer.out_channels).state_dict(prefix=f"{norm}.")
    return tensors
