"""The feature networks on offer: their weights, and how to load them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from configs.errors import Depth2ActionError
from configs.settings import TRAJECTORIES, Settings
from storage.weights import HubWeights, Weights, local_weights

if TYPE_CHECKING:
    from torch import nn

DINOV2 = HubWeights("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056")
DINOV2_BASE = HubWeights("facebook/dinov2-base", "f9e44c814b77203eaa57a6bdbbd535f21ede1415")
VGG16 = HubWeights("timm/vgg16.tv_in1k", "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f")
RESNET18 = HubWeights("timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf")


@dataclass(frozen=True)
class NetworkEntry:
    """`load` takes the path of each of its weights. `hub` is None where the user brings them."""

    hub: tuple[HubWeights, ...] | None
    load: Callable[..., nn.Module]
    size: int
    gigaflops: float = 0  # of one input, or 0 if it can't be fine-tuned
    clip: int = 0  # the frames that it sees at once, if it convolves in time
    patch: int = 0  # if it keeps an image's shape: what the sides are a multiple of

    def weights(self, settings: Settings, work_dir: Path) -> tuple[Weights, ...]:
        if self.hub is not None:
            return self.hub
        given = settings.features.c3d_checkpoint
        if not given or not (path := Path(given).expanduser()).is_file():
            raise Depth2ActionError(
                f"The network c3d needs a Sports-1M checkpoint, and features.c3d_checkpoint is "
                f"{f'{given}, which is no file' if given else 'not set'}. docs/networks.md says "
                "where to get one. Or start from ImageNet's filters, with the network c3d-vgg16."
            )
        return (local_weights(path, work_dir / "index"),)


def _load_vgg16(folder: Path) -> nn.Module:
    from models.backbones.vgg import load_vgg16

    return load_vgg16(folder)


def _load_resnet18(folder: Path) -> nn.Module:
    from models.backbones.resnet import load_resnet18

    return load_resnet18(folder)


def _load_early_resnet18(folder: Path) -> nn.Module:
    from models.backbones.resnet import EarlyResnet18, load_resnet18

    return EarlyResnet18(load_resnet18(folder))


def _load_dinov2(folder: Path) -> nn.Module:
    from models.backbones.dinov2 import Dinov2Features, load_dinov2

    return Dinov2Features(load_dinov2(folder))


def _load_c3d(file: Path) -> nn.Module:
    from models.backbones.c3d import load_sports1m

    return load_sports1m(file)


def _load_inflated_c3d(folder: Path) -> nn.Module:
    from models.backbones.c3d import inflate
    from models.backbones.vgg import load_vgg16

    return inflate(load_vgg16(folder))


def _load_hog() -> nn.Module:
    from models.backbones.hog import Hog

    return Hog()


NETWORKS = {
    "vgg16": NetworkEntry((VGG16,), _load_vgg16, size=224, gigaflops=31),
    "resnet18": NetworkEntry((RESNET18,), _load_resnet18, size=224, gigaflops=3.6),
    "resnet18-early": NetworkEntry((RESNET18,), _load_early_resnet18, size=128),
    "dinov2": NetworkEntry((DINOV2,), _load_dinov2, size=196, gigaflops=9, patch=14),
    "dinov2-base": NetworkEntry((DINOV2_BASE,), _load_dinov2, size=196, gigaflops=35, patch=14),
    "c3d": NetworkEntry(None, _load_c3d, size=112, gigaflops=77, clip=16),
    "c3d-vgg16": NetworkEntry((VGG16,), _load_inflated_c3d, size=112, gigaflops=77, clip=16),
    "hog": NetworkEntry((), _load_hog, size=96),
}


def find_network(name: str) -> NetworkEntry:
    if name not in NETWORKS:
        valid = ", ".join([*NETWORKS, TRAJECTORIES])
        raise Depth2ActionError(f"Unknown network {name!r}. Valid: {valid}")
    return NETWORKS[name]
