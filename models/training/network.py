"""A feature network with a class layer on top."""

from collections.abc import Mapping
from itertools import takewhile

import numpy as np
import torch
from torch import Tensor, nn

from models.backbones.extractor import activations
from models.tensors import to_tensors


class ClassifierNetwork(nn.Module):
    """A classifier. `trunk` has the `width` of its fc6 and, if it is VGG-16 or C3D, an `fc7`."""

    def __init__(
        self, trunk: nn.Module, classes: int, dropout: tuple[float, float] = (0, 0)
    ) -> None:
        super().__init__()
        self.trunk = trunk
        self.dropout = dropout  # The rates apply after fc6 and before the class layer.
        self.last = nn.Linear(getattr(trunk, "width"), classes)  # noqa: B009
        nn.init.normal_(self.last.weight, std=0.001)
        nn.init.zeros_(self.last.bias)

    def forward(self, inputs: Tensor, masks: Tensor | None = None) -> Tensor:
        """Return the class scores. In training, `masks` has each input's row of `draw_masks`."""
        first_mask, last_mask = (1, 1) if masks is None else masks.unbind(1)
        hidden, _ = activations(self.trunk, inputs)
        if fc7 := getattr(self.trunk, "fc7", None):
            hidden = fc7(hidden * first_mask).relu()
        scores: Tensor = self.last(hidden * last_mask)
        return scores

    def draw_masks(self, count: int, generator: torch.Generator) -> Tensor:
        """Draw dropout's factors for a whole batch, as (count, 2, width).

        An example then gets the same ones however the batch is divided among parts and processes.
        """
        device = generator.device
        rates = torch.tensor(self.dropout, device=device)[:, None]
        noise = torch.rand(count, 2, self.last.in_features, generator=generator, device=device)
        return (noise >= rates) / (1 - rates)

    def load_tuned_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        """Replace the weights that fine-tuning changed. Each must exist in this network."""
        self.load_state_dict(self.state_dict() | to_tensors(weights))

    def freeze(self, count: int) -> None:
        """Freeze the trunk's first `count` convolutional or linear layers, and train the rest."""
        kinds = nn.Conv2d | nn.Conv3d | nn.Linear
        layers = [layer for layer in self.trunk.modules() if isinstance(layer, kinds)]
        first = layers[count].weight if count < len(layers) else self.last.weight
        self.requires_grad_(True)
        for weights in takewhile(lambda each: each is not first, self.parameters()):
            weights.requires_grad_(False)

    def trainable(self) -> dict[str, torch.nn.Parameter]:
        return {name: each for name, each in self.named_parameters() if each.requires_grad}
