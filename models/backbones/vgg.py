"""VGG-16 (Simonyan and Zisserman, 2015) up to fc7, with timm's ImageNet weights."""

from pathlib import Path

import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.nn import functional

_BLOCKS = ((64, 64), (128, 128), (256, 256, 256), (512, 512, 512), (512, 512, 512))


class Vgg16(nn.Module):
    width = 4096

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential()
        channels = 3
        for block in _BLOCKS:
            for width in block:
                self.features.extend([nn.Conv2d(channels, width, 3, padding=1), nn.ReLU(True)])
                channels = width
            # Pooling before the ReLU gives the same result with less work.
            self.features.insert(-1, nn.MaxPool2d(2))
        self.fc6 = nn.Linear(512 * 7 * 7, self.width)
        self.fc7 = nn.Linear(self.width, self.width)  # Only fine-tuning uses fc7.

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return fc6 after its ReLU, and pool5, which the paper calls conv5."""
        pool5 = self.features(images)
        # With the weights on the left, BLAS reads them once and does not first copy them.
        fc6 = functional.linear(self.fc6.weight, pool5.flatten(1)).T + self.fc6.bias
        return fc6.relu(), pool5


def load_vgg16(folder: Path) -> Vgg16:
    with torch.device("meta"):
        network = Vgg16()
    with safe_open(folder / "model.safetensors", "pt") as file:
        state = {  # timm stores the fully connected layers as convolutions.
            name: file.get_tensor(
                name.replace("fc6", "pre_logits.fc1").replace("fc7", "pre_logits.fc2")
            ).view_as(tensor)
            for name, tensor in network.state_dict().items()
        }
    network.load_state_dict(state, assign=True)
    return network


def load_convolutions(folder: Path) -> nn.Module:
    """Load the layers up to conv5_3 and its ReLU, without the last pooling."""
    layers = load_vgg16(folder).features
    del layers[-2]
    return layers
