"""C3D (Tran et al., 2015), from a Sports-1M checkpoint or from VGG-16's filters."""

import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from configs.errors import Depth2ActionError, some
from models.images import IMAGENET_MEAN, IMAGENET_STD
from models.networks.vgg import Vgg16

_BLOCKS = ((64,), (128,), (256, 256), (512, 512), (512, 512))
_SPORTS_MEAN = (90.25, 97.66, 101.41)  # of BGR from 0 to 255
_LATER = ("conv3a", "conv3b", "conv4a", "conv4b", "conv5a", "conv5b")
_LAYOUTS = (  # the names of the eight convolutions, fc6 and fc7
    (*(f"{name}.conv" for name in ("conv1a", "conv2a", *_LATER)), "fc6", "fc7"),
    ("conv1", "conv2", *_LATER, "fc6", "fc7"),
    (*(f"features.{n}" for n in (0, 3, 6, 8, 11, 13, 16, 18)), "classifier.0", "classifier.3"),
)
_CLASS_LAYERS = ("fc8.", "classifier.6.", "cls_head.")


class C3d(nn.Module):
    """It takes (clips, 3, 16, 112, 112) as ImageNet's networks take images."""

    width = 4096

    def __init__(self, *, wants_bytes: bool) -> None:
        super().__init__()
        self.wants_bytes = wants_bytes
        self.features = nn.Sequential()
        channels = 3
        for number, block in enumerate(_BLOCKS):
            if number:
                self.features.insert(-1, nn.MaxPool3d((min(number, 2), 2, 2)))
            for width in block:
                self.features.extend([nn.Conv3d(channels, width, 3, padding=1), nn.ReLU(True)])
                channels = width
        self.fc6 = nn.Linear(512 * 4 * 4, self.width)
        self.fc7 = nn.Linear(self.width, self.width)

    def forward(self, clips: Tensor) -> tuple[Tensor, Tensor]:
        """fc6 after its ReLU, and conv5b."""
        if self.wants_bytes:
            constants = clips.new_tensor([IMAGENET_MEAN, IMAGENET_STD, _SPORTS_MEAN])
            mean, std, sports_mean = constants[..., None, None, None]
            clips = 255 * (clips * std + mean).flip(1) - sports_mean
        conv5b = self.features(clips)
        pool5 = functional.max_pool3d(conv5b, 2, padding=(0, 1, 1))
        return self.fc6(pool5.flatten(1)).relu(), conv5b


def _assemble(layers: Sequence[tuple[Tensor, Tensor]], *, wants_bytes: bool) -> C3d:
    with torch.device("meta"):
        network = C3d(wants_bytes=wants_bytes)
    tensors = (tensor.detach().float().contiguous() for layer in layers for tensor in layer)
    network.load_state_dict(dict(zip(network.state_dict(), tensors, strict=True)), assign=True)
    return network


def load_sports1m(file: Path) -> C3d:
    """Strictly, and running none of a pickle's code. Only its class layer is left out."""
    theirs = _read_tensors(file)
    names = max(_LAYOUTS, key=lambda layout: sum(f"{name}.weight" in theirs for name in layout))
    wanted = {f"{name}.{kind}" for name in names for kind in ("weight", "bias")}
    if missing := sorted(wanted - theirs.keys()):
        raise Depth2ActionError(f"{file} is not a C3D checkpoint: it lacks {some(missing)}")
    if extra := sorted(n for n in theirs.keys() - wanted if not n.startswith(_CLASS_LAYERS)):
        raise Depth2ActionError(f"{file} has weights that C3D does not: {some(extra)}")
    try:
        layers = [(theirs[f"{name}.weight"], theirs[f"{name}.bias"]) for name in names]
        return _assemble(layers, wants_bytes=True)
    except RuntimeError as error:
        cause = str(error).splitlines()[1].strip()
        raise Depth2ActionError(f"{file} is not a C3D checkpoint: {cause}") from error


def _read_tensors(file: Path) -> dict[str, Tensor]:
    try:
        is_pickle = file.suffix != ".safetensors"
        content = torch.load(file, "cpu", weights_only=True) if is_pickle else load_file(file)
    except (pickle.UnpicklingError, SafetensorError, RuntimeError, EOFError, LookupError) as error:
        raise Depth2ActionError(f"{file} is damaged, or holds more than plain weights") from error
    state: Any = content.get("state_dict", content) if isinstance(content, Mapping) else {}
    return {n.removeprefix("module.").removeprefix("backbone."): t for n, t in state.items()}


def inflate(vgg: Vgg16) -> C3d:
    """Each of VGG-16's filters spread evenly over three frames.

    C3D has one convolution fewer in each block. The block's last is left out.
    """
    convolutions = [layer for layer in vgg.features if isinstance(layer, nn.Conv2d)]
    layers: list[tuple[Tensor, Tensor]] = []
    for index in (0, 2, 4, 5, 7, 8, 10, 11):
        weight, bias = convolutions[index].parameters()
        layers.append((weight[:, :, None].expand(-1, -1, 3, -1, -1) / 3, bias))
    cells = functional.avg_pool2d(vgg.fc6.weight.view(-1, 512, 7, 7), 2, 2, 1, divisor_override=1)
    layers += [(cells.flatten(1), vgg.fc6.bias), (vgg.fc7.weight, vgg.fc7.bias)]
    return _assemble(layers, wants_bytes=False)
