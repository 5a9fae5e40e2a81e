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
_BIAS_POINT = 7  # This transformed point reaches every output of a tile with weight 1.
_MIN_CHANNELS = 64  # With fewer, the transforms cost as much as the multiplications save.


def use_winograd(network: nn.Module) -> None:
    """Replace each frozen convolution that Winograd's method speeds up. Use it for CPU fp32."""
    for name, layer in list(network.named_modules()):
        if (
            isinstance(layer, nn.Conv2d | nn.Conv3d)
            and not layer.weight.requires_grad
            and {*layer.kernel_size} == {3}
            and {*layer.padding, *layer.stride, *layer.dilation} == {1}
            and (layer.groups, layer.padding_mode) == (1, "zeros")
            and layer.in_channels >= _MIN_CHANNELS
        ):
            kind = WinogradConv if isinstance(layer, nn.Conv2d) else WinogradConv3d
            network.set_submodule(name, kind(layer))


def _transform(matrix: Tensor, tiles: Tensor) -> Tensor:
    """Apply `matrix` along each of the first two axes, and flatten the other axes into one."""
    outputs, inputs = matrix.shape
    down = (matrix @ tiles.reshape(inputs, -1)).view(outputs, inputs, -1)
    return torch.bmm(matrix.expand(outputs, -1, -1), down)


class WinogradConv(nn.Module):
    """A padded 3x3 convolution, which is fastest on channels-last maps."""

    def __init__(self, conv: nn.Conv2d | nn.Conv3d) -> None:
        super().__init__()
        # The flattened axis holds time, if any, and then the input channels.
        weight = conv.weight.detach().transpose(1, -3).flatten(1, -3)
        self.filters = _transform(_FILTER, weight.permute(2, 3, 1, 0)).view(36, -1, len(weight))
        self.bias = 0 if conv.bias is None else conv.bias.detach()

    def forward(self, maps: Tensor) -> Tensor:
        count, _, height, width = maps.shape
        padding = (0, 0, 1, 1 + -width % 4, 1, 1 + -height % 4)
        tiles = functional.pad(maps.permute(0, 2, 3, 1), padding).unfold(1, 6, 4).unfold(2, 6, 4)
        rows, columns = tiles.shape[1:3]
        output = maps.new_empty(count, rows, 4, columns, 4, self.filters.shape[2])
        images, strip = self._chunk_size(count, rows, columns)
        for first, top in product(range(0, count, images), range(0, rows, strip)):
            part = slice(first, first + images), slice(top, top + strip)
            output[part] = self._convolve(tiles[part])
        return output.view(count, 4 * rows, 4 * columns, -1)[:, :height, :width].permute(0, 3, 1, 2)

    def _chunk_size(self, count: int, rows: int, columns: int) -> tuple[int, int]:
        """Return how many images and rows of tiles to convolve at once.

        A chunk must fit in the cache, yet be large enough to repay reading the filters.
        """
        tiles = self.filters.shape[1]
        return max(tiles // (rows * columns), 1), max(tiles // columns, 2)

    def _multiply(self, points: Tensor) -> Tensor:
        """Map (36, images, tiles, inputs) to (36, images * tiles, outputs)."""
        return torch.bmm(points.flatten(1, 2), self.filters)

    def _convolve(self, tiles: Tensor) -> Tensor:
        """Map (images, rows, columns, inputs, 6, 6) to (images, rows, 4, columns, 4, outputs)."""
        points = _transform(_INPUT, tiles.permute(4, 5, 0, 1, 2, 3))
        products = self._multiply(points.view(36, len(tiles), -1, tiles.shape[3]))
        products[_BIAS_POINT] += self.bias
        outputs = _transform(_OUTPUT, products)
        return outputs.view(4, 4, *tiles.shape[:3], -1).permute(2, 3, 0, 4, 1, 5)


class WinogradConv3d(WinogradConv):
    """A padded 3x3x3 convolution: Winograd's in space, and a plain sum over three frames."""

    def forward(self, maps: Tensor) -> Tensor:
        convolve = super().forward
        clips = [convolve(clip.transpose(0, 1)).permute(0, 2, 3, 1) for clip in maps]
        return torch.stack(clips).permute(0, 4, 1, 2, 3)

    def _chunk_size(self, count: int, rows: int, columns: int) -> tuple[int, int]:
        return count, max(self.filters.shape[1] // (count * columns), 1)

    def _multiply(self, points: Tensor) -> Tensor:
        frame, points = points.shape[2], points.flatten(1, 2)
        before, same, after = self.filters.chunk(3, dim=1)
        products = torch.bmm(points, same)
        products[:, frame:] += torch.bmm(points[:, :-frame], before)
        products[:, :-frame] += torch.bmm(points[:, frame:], after)
        return products
