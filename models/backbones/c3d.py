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
from models.backbones.vgg import Vgg16, load_vgg16
from models.images import IMAGENET_MEAN, IMAGENET_STD

_BLOCKS = ((64,), (128,), (256, 256), (512, 512), (512, 512))
_SPORTS_MEAN = (90.25, 97.66, 101.41)  # of BGR from 0 to 255
_DAMPING = 8  # which brings an inflated fc6 to about the length of VGG-16's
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


def _assemble(layers: Sequence[Sequence[Tensor]], *, wants_bytes: bool) -> C3d:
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
    """From VGG-16's first eight convolutions, in their order: each is lost without the last.

    From the second on, C3D is twice as wide, and gets each filter twice. One half sees the mean of
    three frames, and the other their change. fc6 starts as a sum of neighbours, and fc7 as a copy.
    """
    first, second, *later, last = [m for m in vgg.features if isinstance(m, nn.Conv2d)][:8]
    mean, change = torch.tensor([[1 / 3] * 3, [-1.0, 0, 1]])[:, :, None, None]

    def spread(conv: nn.Conv2d, over_time: Tensor, rows: slice = slice(None)) -> tuple[Tensor, ...]:
        weight, bias = conv.parameters()
        return weight[rows, :, None] * over_time, bias[rows]

    def side_by_side(conv: nn.Conv2d, rows: slice = slice(None)) -> tuple[Tensor, Tensor]:
        weight, bias = spread(conv, mean, rows)
        halves = [torch.cat(pair, dim=1) for pair in ((weight, 0 * weight), (0 * weight, weight))]
        return torch.cat(halves), bias.repeat(2)

    still, moving = spread(second, mean), spread(second, change)
    identity, zeros = torch.eye(C3d.width), torch.zeros(C3d.width)
    layers = [
        spread(first, mean),
        tuple(map(torch.cat, zip(still, moving, strict=True))),
        *map(side_by_side, later),
        side_by_side(last, slice(256)),
        (identity.repeat_interleave(2, dim=1) / _DAMPING, zeros),
        (identity, zeros.clone()),
    ]
    return _assemble(layers, wants_bytes=False)


def load_inflated_vgg16(folder: Path) -> C3d:
    return inflate(load_vgg16(folder))
