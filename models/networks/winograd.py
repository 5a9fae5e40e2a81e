"""3x3 convolution by Winograd's F(4x4, 3x3), with a quarter of the multiplications.

PyTorch's CPU kernels already run near the processor's limit, so fewer multiplications is the only
way left to speed up fp32. See Lavin and Gray, "Fast algorithms for convolutional neural networks".
"""

from itertools import product

import torch
from torch import Tensor, nn
from torch.nn import functional

_INPUT = [
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
_FILTER = [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]  # in 24ths
_OUTPUT = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
_ONES = 7  # the transformed point that reaches every output of a tile with weight 1


def _along_both_axes(rows: list[list[int]]) -> Tensor:
    matrix = torch.tensor(rows, dtype=torch.float32)
    return torch.kron(matrix, matrix)


class WinogradConv(nn.Module):
    """A padded 3x3 convolution and ReLU, for fp32 channels-last maps on the CPU."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        filters = conv.weight.permute(2, 3, 1, 0).reshape(9, -1)
        self.filters = (_along_both_axes(_FILTER) / 24**2 @ filters).unflatten(
            1, (conv.in_channels, conv.out_channels)
        )
        assert conv.bias is not None
        self.bias = conv.bias
        self.into, self.back = _along_both_axes(_INPUT), _along_both_axes(_OUTPUT)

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
        points = self.into @ tiles.permute(4, 5, 0, 1, 2, 3).reshape(36, -1)
        products = torch.bmm(points.view(36, -1, tiles.shape[3]), self.filters)
        products[_ONES] += self.bias
        outputs = (self.back @ products.flatten(1)).relu_()
        return outputs.view(4, 4, *tiles.shape[:3], -1).permute(2, 3, 0, 4, 1, 5)
