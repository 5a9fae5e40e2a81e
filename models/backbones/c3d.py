"""C3D (Tran et al., 2015), from a Sports-1M checkpoint or from VGG-16's filters."""

import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from configs.errors import Depth2ActionError, join_first
from models.backbones.vgg import Vgg16, load_vgg16
from models.images import IMAGENET_MEAN, IMAGENET_STD

_BLOCKS = ((64,), (128,), (256, 256), (512, 512), (512, 512))
_FC6_DIVISOR = 8  # Dividing by this gives an inflated fc6 about the norm of VGG-16's.
_LATER_CONVS = ("conv3a", "conv3b", "conv4a", "conv4b", "conv5a", "conv5b")
_LAYOUTS = (  # Each layout names the eight convolutions, fc6 and fc7.
    (*(f"{name}.conv" for name in ("conv1a", "conv2a", *_LATER_CONVS)), "fc6", "fc7"),
    ("conv1", "conv2", *_LATER_CONVS, "fc6", "fc7"),
    (*(f"features.{n}" for n in (0, 3, 6, 8, 11, 13, 16, 18)), "classifier.0", "classifier.3"),
)
_CLASS_LAYERS = ("fc8.", "classifier.6.", "cls_head.")


class Pixels(NamedTuple):
    """The input that a checkpoint expects: these RGB channels from 0 to 255, less their mean."""

    channels: list[int]
    mean: tuple[float, float, float]


_CAFFE_PIXELS = Pixels([2, 1, 0], (90.25, 97.66, 101.41))  # As the authors trained it.
_MMACTION_PIXELS = Pixels([0, 1, 2], (104, 117, 128))  # As MMAction2 configures its own copy.


class C3d(nn.Module):
    """C3D on (clips, 3, 16, 112, 112) inputs that are normalised as for ImageNet."""

    width = 4096

    def __init__(self, pixels: Pixels | None) -> None:
        super().__init__()
        self.pixels = pixels  # If None, the weights take the input as it is.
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
        """Return fc6 after its ReLU, and conv5b."""
        if self.pixels:
            constants = clips.new_tensor([IMAGENET_MEAN, IMAGENET_STD, self.pixels.mean])
            mean, std, own_mean = constants[..., None, None, None]
            clips = 255 * (clips * std + mean)[:, self.pixels.channels] - own_mean
        conv5b = self.features(clips)
        pool5 = functional.max_pool3d(conv5b, 2, padding=(0, 1, 1))
        return self.fc6(pool5.flatten(1)).relu(), conv5b


def _assemble(layers: Sequence[Sequence[Tensor]], pixels: Pixels | None) -> C3d:
    with torch.device("meta"):
        network = C3d(pixels)
    tensors = (tensor.detach().float().contiguous() for layer in layers for tensor in layer)
    network.load_state_dict(dict(zip(network.state_dict(), tensors, strict=True)), assign=True)
    return network


def load_sports1m(file: Path) -> C3d:
    """Load all but the class layer of a checkpoint, strictly and without running pickled code."""
    checkpoint = _read_tensors(file)
    names = max(_LAYOUTS, key=lambda layout: sum(f"{name}.weight" in checkpoint for name in layout))
    wanted = {f"{name}.{kind}" for name in names for kind in ("weight", "bias")}
    if missing := sorted(wanted - checkpoint.keys()):
        raise Depth2ActionError(f"{file} is not a C3D checkpoint: it lacks {join_first(missing)}")
    if extra := sorted(n for n in checkpoint.keys() - wanted if not n.startswith(_CLASS_LAYERS)):
        raise Depth2ActionError(f"{file} has weights that C3D does not: {join_first(extra)}")
    try:
        layers = [(checkpoint[f"{name}.weight"], checkpoint[f"{name}.bias"]) for name in names]
        return _assemble(layers, _MMACTION_PIXELS if names == _LAYOUTS[0] else _CAFFE_PIXELS)
    except RuntimeError as error:
        cause = str(error).splitlines()[1].strip()
        raise Depth2ActionError(f"{file} is not a C3D checkpoint: {cause}") from error


def load_sports1m_as_before_0_4(file: Path) -> C3d:
    """Feed every layout as the authors' Caffe model, for a stored model that was trained so."""
    network = load_sports1m(file)
    network.pixels = _CAFFE_PIXELS
    return network


def _read_tensors(file: Path) -> dict[str, Tensor]:
    try:
        is_pickle = file.suffix != ".safetensors"
        content = torch.load(file, "cpu", weights_only=True) if is_pickle else load_file(file)
    except (pickle.UnpicklingError, SafetensorError, RuntimeError, EOFError, LookupError) as error:
        raise Depth2ActionError(f"{file} is damaged, or holds more than plain weights") from error
    state: Any = content.get("state_dict", content) if isinstance(content, Mapping) else {}
    return {n.removeprefix("module.").removeprefix("backbone."): t for n, t in state.items()}


def inflate(vgg: Vgg16) -> C3d:
    """Build C3D from VGG-16's first eight convolutions.

    They keep their order, because each depends on the one before. From the second on, C3D is twice
    as wide and gets each filter twice: one half sees the mean of three frames, and the other half
    their change. fc6 starts as a sum of neighbouring inputs, and fc7 as the identity.
    """
    first, second, *later, last = [m for m in vgg.features if isinstance(m, nn.Conv2d)][:8]
    mean, change = torch.tensor([[1 / 3] * 3, [-1.0, 0, 1]])[:, :, None, None]

    def inflate_conv(
        conv: nn.Conv2d, time_kernel: Tensor, rows: slice = slice(None)
    ) -> tuple[Tensor, ...]:
        weight, bias = conv.parameters()
        return weight[rows, :, None] * time_kernel, bias[rows]

    def block_diagonal(conv: nn.Conv2d, rows: slice = slice(None)) -> tuple[Tensor, Tensor]:
        weight, bias = inflate_conv(conv, mean, rows)
        halves = [torch.cat(pair, dim=1) for pair in ((weight, 0 * weight), (0 * weight, weight))]
        return torch.cat(halves), bias.repeat(2)

    still, moving = inflate_conv(second, mean), inflate_conv(second, change)
    identity, zeros = torch.eye(C3d.width), torch.zeros(C3d.width)
    layers = [
        inflate_conv(first, mean),
        tuple(map(torch.cat, zip(still, moving, strict=True))),
        *map(block_diagonal, later),
        block_diagonal(last, slice(256)),
        (identity.repeat_interleave(2, dim=1) / _FC6_DIVISOR, zeros),
        (identity, zeros.clone()),
    ]
    return _assemble(layers, None)


def load_inflated_vgg16(folder: Path) -> C3d:
    return inflate(load_vgg16(folder))
