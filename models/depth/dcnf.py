"""The `dcnf` estimator: deep convolutional neural fields (Liu et al., 2016), on frozen VGG-16."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from models.depth.head import Features, Head, conv
from models.depth.superpixels import APPEARANCE_WIDTHS, appearance, means, neighbours, places, slic
from models.images import IMAGENET_MEAN, IMAGENET_STD

_MAX_SUPERPIXELS = 300
# Log depth is scaled by this unit so that the field's fixed variance is about that of the errors.
_LOG_DEPTH_UNIT = 0.25


def precision_matrix(similarity: Tensor) -> Tensor:
    """Return I + D - R."""
    return torch.diag_embed(1 + similarity.sum(dim=-1)) - similarity


def most_likely(unary: Tensor, similarity: Tensor) -> Tensor:
    """Return the y that solves (I + D - R) y = z."""
    factor = torch.linalg.cholesky(precision_matrix(similarity))
    return torch.cholesky_solve(unary[..., None], factor)[..., 0]


def negative_log_likelihood(
    depth: Tensor, known: Tensor, unary: Tensor, similarity: Tensor
) -> Tensor:
    """Return each image's loss. A depth that is not `known` is taken to be the most likely one."""
    factor = torch.linalg.cholesky(precision_matrix(similarity))
    error = (depth[..., None] - torch.cholesky_solve(unary[..., None], factor)) * known[..., None]
    half_log_determinant = factor.diagonal(dim1=1, dim2=2).log().sum(dim=1)
    energy = (error.mT @ factor).square().sum(dim=(1, 2))
    loss: Tensor = energy - half_log_determinant + depth.shape[1] / 2 * math.log(math.pi)
    return loss


class DcnfHead(Head):
    multiple = 32
    output_scale = 1 / 2

    def __init__(self) -> None:
        super().__init__()
        self.reduce = nn.Sequential(nn.Dropout2d(0.15), conv(512, 128, 1))
        self.scene = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Dropout(0.3), nn.Conv2d(128, 128, 1))
        self.convolutions = nn.Sequential(conv(128, 96), conv(96, 96))
        self.unary = nn.Sequential(
            nn.Linear(96 + 2, 64), nn.ReLU(), nn.Linear(64, 16), nn.ReLU(), nn.Linear(16, 1)
        )
        # Learning their logarithms keeps the weights positive.
        self.log_weights = nn.Parameter(torch.zeros(len(APPEARANCE_WIDTHS)))

    def extract_features(self, backbone: nn.Module, images: Tensor) -> Features:
        """Return the feature map, each pixel's superpixel, and each superpixel's appearance."""
        mean, std = images.new_tensor([IMAGENET_MEAN, IMAGENET_STD])[..., None, None]
        rgb = functional.avg_pool2d(images, 2) * std + mean
        height, width = rgb.shape[2:]
        side = max(math.sqrt(height * width / _MAX_SUPERPIXELS), 2)
        rows, columns = int(height / side), int(width / side)
        labels = slic(rgb, rows, columns)
        appearances = appearance(rgb, labels, rows * columns)
        return backbone(images), labels.view(-1, height, width), appearances

    def forward(self, features: Features, images: Tensor) -> Tensor:
        labels = features[1]
        depth = most_likely(*self._field(features)).gather(1, labels.flatten(1))
        return 1 + _LOG_DEPTH_UNIT * depth.view_as(labels)

    def loss(self, features: Features, images: Tensor, truth: Tensor) -> Tensor:
        is_known, count = truth > 0, features[2].shape[1]
        values = torch.stack(
            [(truth.clamp(min=1e-3).log() - 1) / _LOG_DEPTH_UNIT * is_known, is_known], -1
        )
        total, share = means(values.flatten(1, 2), features[1].flatten(1), count).unbind(dim=2)
        depth = total / share.clamp(min=1e-6)
        return negative_log_likelihood(depth, share > 0, *self._field(features)).mean() / count

    def _field(self, features: Features) -> tuple[Tensor, Tensor]:
        """Return the unary predictions z and the pairwise similarities R."""
        conv5, labels, appearances = features
        reduced, count = self.reduce(conv5), appearances.shape[1]
        maps = self.convolutions(reduced + self.scene(reduced))
        _, height, width = labels.shape
        coordinates = places(height, width, labels.device) / labels.new_tensor([height, width])
        centers = means(coordinates.expand(len(labels), -1, -1), labels.flatten(1), count)

        rows, columns = (coordinates * coordinates.new_tensor(maps.shape[2:])).long().T
        cells = maps.shape[2] * maps.shape[3]
        pairs = labels.flatten(1) * cells + rows * maps.shape[3] + columns
        shares = coordinates.new_zeros(len(labels), count * cells).scatter_(
            1, pairs, 1, reduce="add"
        )
        pooled = functional.normalize(shares.view(-1, count, cells), 1, 2) @ maps.flatten(2).mT
        unary = self.unary(torch.cat([pooled, 4 * centers - 2], dim=2))[..., 0]

        adjacency = neighbours(labels, count)
        image, first, second = where = adjacency.nonzero(as_tuple=True)
        differences = (appearances[image, first] - appearances[image, second]).split(
            APPEARANCE_WIDTHS, dim=1
        )
        similarities = torch.stack([torch.exp(-part.norm(dim=1)) for part in differences], dim=1)
        return unary, adjacency.index_put(where, similarities @ self.log_weights.exp())
