"""ResNet-18 (He et al., 2016), with timm's ImageNet weights."""

from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from models.backbones.extractor import pool_blocks

_WIDTHS = (64, 128, 256, 512)


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(inputs, outputs, 1, stride))

    def forward(self, maps: Tensor) -> Tensor:
        residual: Tensor = self.conv2(self.conv1(maps).relu_())
        return residual.add(self.downsample(maps)).relu_()


class Resnet18(nn.Module):
    """ResNet-18 with each batch normalisation folded into the convolution before it."""

    width = _WIDTHS[-1]

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, 2, padding=3)
        self.layers = nn.ModuleList(
            nn.Sequential(_Block(max(width // 2, 64), width), _Block(width, width))
            for width in _WIDTHS
        )

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mean of the last feature map, which stands in for fc6, and the map itself."""
        maps = functional.max_pool2d(self.conv1(images), 3, 2, padding=1).relu_()
        for layer in self.layers:
            maps = layer(maps)
        return maps.mean(dim=(2, 3)), maps


class EarlyResnet18(nn.Module):
    """The first half of ResNet-18, which responds to outlines rather than to objects."""

    def __init__(self, whole: Resnet18) -> None:
        super().__init__()
        del whole.layers[2:]
        self.half_network = whole

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        return pool_blocks(self.half_network(images)[1])


def timm_names(name: str) -> tuple[str, str]:
    """Return timm's names for one of our convolutions, and for the batch norm that follows it."""
    conv = f"layer{int(name[7]) + 1}{name[8:]}" if name.startswith("layers.") else name
    return conv, conv.replace("conv", "bn").replace("downsample.0", "downsample.1")


def load_resnet18(folder: Path) -> Resnet18:
    network, checkpoint, state = Resnet18(), load_file(folder / "model.safetensors"), {}
    for name, module in network.named_modules():
        if isinstance(module, nn.Conv2d):
            conv, norm = timm_names(name)
            scale = checkpoint[f"{norm}.weight"] / (checkpoint[f"{norm}.running_var"] + 1e-5).sqrt()
            state[f"{name}.weight"] = checkpoint[f"{conv}.weight"] * scale[:, None, None, None]
            state[f"{name}.bias"] = (
                checkpoint[f"{norm}.bias"] - scale * checkpoint[f"{norm}.running_mean"]
            )
    network.load_state_dict(state)
    return network


def load_early_resnet18(folder: Path) -> EarlyResnet18:
    return EarlyResnet18(load_resnet18(folder))
