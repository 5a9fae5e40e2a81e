"""3x3 convolution by Winograd's F(4x4, 3x3), with a quarter of the multiplications.

PyTorch's CPU kernels already run near the processor's limit, so fewer multiplications is the only
way left to speed up fp32. See Lavin and Gray, "Fast algorithms for convolutional neural networks".
"""

from itertools import product

import torch
from torch import Tensor, nn
from torch.nn import functional

_INPUT = torch.tensor(
    [
        [4.0, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_FILTER = (
    torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
)
_OUTPUT = torch.tensor(
    [[1.0, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
)
_ONES = 7  # the transformed point that reaches every output of a tile with weight 1
_FEWEST_CHANNELS = 64  # with fewer, the transforms cost what the multiplications save


def use_winograd(network: nn.Module) -> None:
    """Replace each convolution that gains by it. For inference in fp32 on the CPU."""
    for name, layer in list(network.named_modules()):
        if (
            type(layer) is nn.Conv2d
            and (layer.kernel_size, layer.padding) == ((3, 3), (1, 1))
            and (layer.stride, layer.dilation) == ((1, 1), (1, 1))
            and (layer.groups, layer.padding_mode) == (1, "zeros")
            and layer.in_channels >= _FEWEST_CHANNELS
        ):
            network.set_submodule(name, WinogradConv(layer))


def _transform(matrix: Tensor, tiles: Tensor) -> Tensor:
    """Apply `matrix` along each of the first two axes. The other axes come back as one."""
    outputs, inputs = matrix.shape
    down = (matrix @ tiles.reshape(inputs, -1)).view(outputs, inputs, -1)
    return torch.bmm(matrix.expand(outputs, -1, -1), down)


class WinogradConv(nn.Module):
    """A padded 3x3 convolution, which is fastest on channels-last maps."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        filters = _transform(_FILTER, conv.weight.detach().permute(2, 3, 1, 0))
        self.filters = filters.view(36, conv.in_channels, conv.out_channels)
        self.bias = 0 if conv.bias is None else conv.bias.detach()

    def forward(self, maps: Tensor) -> Tensor:
        count, _, height, width = maps.shape
        padding = (0, 0, 1, 1 + -width % 4, 1, 1 + -height % 4)
        tiles = functional.pad(maps.permute(0, 2, 3, 1), padding).unfold(1, 6, 4).unfold(2, 6, 4)
        rows, columns = tiles.shape[1:3]
        output = maps.new_empty(count, rows, 4, columns, 4, self.filters.shape[2])
        # Few enough tiles at once to stay in the cache, and enough to pay for reading the filters.
        at_once = self.filters.shape[1]
        images, strip = max(at_once // (rows * columns), 1), max(at_once // columns, 2)
        for first, top in product(range(0, count, images), range(0, rows, strip)):
            part = slice(first, first + images), slice(top, top + strip)
            output[part] = self._convolve(tiles[part])
        return output.view(count, 4 * rows, 4 * columns, -1)[:, :height, :width].permute(0, 3, 1, 2)

    def _convolve(self, tiles: Tensor) -> Tensor:
        """(images, rows, columns, inputs, 6, 6) to (images, rows, 4, columns, 4, outputs)."""
        points = _transform(_INPUT, tiles.permute(4, 5, 0, 1, 2, 3))
        products = torch.bmm(points.view(36, -1, tiles.shape[3]), self.filters)
        products[_ONES] += self.bias
        outputs = _transform(_OUTPUT, products)
        return outputs.view(4, 4, *tiles.shape[:3], -1).permute(2, 3, 0, 4, 1, 5)
