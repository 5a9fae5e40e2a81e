"""The depth estimator interface: RGB frames in, finite positive depth out (larger is farther)."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from models.images import IMAGENET_MEAN, IMAGENET_STD, fit_short_side

_RANGE = (1e-3, 6e4)  # float16 holds this range at full precision.
_NEAR_QUANTILE = 0.98


@dataclass(frozen=True)
class Estimator:
    """`network` maps normalised images to metres or, if `relative`, to inverse depth."""

    network: nn.Module
    multiple: int
    relative: bool = False
    square: bool = False
    fixed_size: int | None = None  # The only input size that the network takes, if it has one.
    mean: Sequence[float] = IMAGENET_MEAN
    std: Sequence[float] = IMAGENET_STD

    @property
    def units(self) -> str:
        return "relative" if self.relative else "metres"

    def estimate(self, frames: Tensor, *, size: int, map_size: int) -> Tensor:
        """Return the depth of uint8 (frames, height, width, RGB).

        `size` is the short side of the network's input, and `map_size` that of the result.
        """
        output = self.run_network(frames, self.fixed_size or size)
        with torch.autocast(frames.device.type, enabled=False):
            maps = functional.interpolate(
                output.float()[:, None],
                fit_short_side(frames.shape[1:3], map_size),
                mode="bilinear",
                antialias=True,
            )[:, 0]
            return (bounded_depth(maps) if self.relative else maps).clamp(*_RANGE)

    def run_network(self, frames: Tensor, size: int) -> Tensor:
        """Return the network's output for the whole of each frame, at any resolution."""
        shape = fit_short_side((1, 1) if self.square else frames.shape[1:3], size, self.multiple)
        output: Tensor = self.network(prepare(frames, shape, self.mean, self.std))
        return output


def bounded_depth(inverse: Tensor) -> Tensor:
    """Turn inverse depth of unknown scale (0 for sky) into depth from about 1 (near) to 10."""
    inverse = inverse.clamp(min=0)
    near = inverse.flatten(1).quantile(_NEAR_QUANTILE, dim=1)
    near = torch.maximum(near, inverse.amax(dim=(1, 2)) / 100).clamp(min=1e-30)
    return torch.reciprocal(inverse / near[:, None, None] + 0.1)


def prepare(
    frames: Tensor,
    shape: tuple[int, int],
    mean: Sequence[float] = IMAGENET_MEAN,
    std: Sequence[float] = IMAGENET_STD,
) -> Tensor:
    """Turn uint8 (frames, height, width, RGB) into normalised (frames, RGB, *shape)."""
    images = frames.permute(0, 3, 1, 2)
    if images.is_cuda:  # Only the CPU can resize uint8, which is several times faster there.
        images = images.float()
    images = functional.interpolate(images, shape, mode="bicubic", antialias=True)
    center, spread = 255 * torch.tensor([mean, std], device=images.device)[..., None, None]
    return torch.div(images.float().clamp(0, 255) - center, spread)
