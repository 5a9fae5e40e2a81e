"""The objective of each of the three training steps, with the layers that only it uses."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from models.prnn import equations
from models.prnn.examples import Batch
from models.prnn.network import Prnn

_BRIDGING_SMOOTHING = 0.1  # This share of the initial bridging matrix is spread over all classes.


class Objective(nn.Module):
    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the loss and each sequence's class scores."""
        raise NotImplementedError

    def begin_epoch(self, batches: Iterable[Batch]) -> dict[str, float]:
        """Update, from the training set, what gradients do not. Return metrics for the curves."""
        return {}

    def groups(self, rate: float) -> list[dict[str, Any]]:
        """Return the parameter groups, with their learning rates."""
        return [{"params": self.parameters(), "lr": rate}]


class Pretraining(Objective):
    """The class loss, with the skeleton embedded beside the depth."""

    def __init__(self, network: Prnn, coordinates: int) -> None:
        super().__init__()
        self.network, width = network, network.options.network.features
        self.from_depth = nn.Linear(width, width)
        self.from_joints = nn.Linear(coordinates, width, bias=False)

    def embed(self, features: Tensor, points: Tensor) -> Tensor:
        """Compute equation 1."""
        return torch.tanh(self.from_depth(features) + self.from_joints(points))

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        drop_probability = self.network.options.pretraining.joint_dropout if self.training else 0
        points = batch.points * (torch.rand_like(batch.points[:, :1, :1]) >= drop_probability)
        hidden = self.network.hidden_states(self.embed(self.network.encode(batch.images), points))
        scores = self.network.classify(equations.at_last_frame(hidden, batch.lengths))
        return cross_entropy(scores, batch.labels), scores


class Learning(Objective):
    """The loss of equation 2. With no joints to regress, this is the vanilla CNN-RNN."""

    def __init__(self, network: Prnn, joints: int) -> None:
        super().__init__()
        self.network = network
        self.joints = nn.Linear(network.options.network.hidden, 2 * joints) if joints else None

    def outputs(self, batch: Batch) -> tuple[Tensor, Tensor | None]:
        """Return the class scores, and the joints' positions in every frame."""
        hidden = self.network.hidden_states(self.network.encode(batch.images))
        scores = self.network.classify(equations.at_last_frame(hidden, batch.lengths))
        return scores, self.joints(hidden).unflatten(2, (-1, 2)) if self.joints else None

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        scores, positions = self.outputs(batch)
        loss = cross_entropy(scores, batch.labels)
        if positions is not None:
            weight = self.network.options.learning.regression_weight
            loss = loss + weight * equations.regression_loss(positions, batch.positions)
        return loss, scores


class Refining(Learning):
    """The loss of equations 3 to 6. u is estimated for each batch, and M before each epoch."""

    bridging: Tensor

    def __init__(self, network: Prnn, joints: int) -> None:
        super().__init__(network, joints)
        self.options, classes = network.options.refining, network.classes.out_features
        self.secondary = nn.Linear(self.options.frames * 2 * joints, classes)
        self.register_buffer("bridging", torch.empty(classes, classes))
        self.start_from(torch.eye(classes))

    def groups(self, rate: float) -> list[dict[str, Any]]:
        trained = [each for name, each in self.named_parameters() if "secondary" not in name]
        return [
            {"params": trained, "lr": rate * self.options.rate_factor},
            {"params": self.secondary.parameters(), "lr": rate},
        ]

    def start_from(self, confusion: Tensor) -> None:
        """Set the bridging matrix to a smoothed `confusion`, as EM never moves an entry from 0."""
        self.bridging.copy_(
            (1 - _BRIDGING_SMOOTHING) * confusion + _BRIDGING_SMOOTHING / len(confusion)
        )

    def both_scores(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return y from the LSTM, and y' from the joints that it predicts."""
        scores, positions = self.outputs(batch)
        assert positions is not None
        joined = equations.resample(positions, batch.lengths, self.options.frames)
        return scores, self.secondary(joined)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        options, labels = self.options, batch.labels
        scores, secondary = self.both_scores(batch)
        latent = equations.latent_pi(secondary.detach(), self.bridging, labels)
        target = equations.disturbed_target(latent, labels, options.alpha, options.target)
        return equations.refining_loss(scores, target, secondary, labels, options.beta), scores

    def begin_epoch(self, batches: Iterable[Batch]) -> dict[str, float]:
        results = [(self.both_scores(batch)[1], batch.labels) for batch in batches]
        secondary, labels = map(torch.cat, zip(*results, strict=True))
        latent = equations.latent_pi(secondary, self.bridging, labels)
        self.bridging.copy_(equations.bridging_matrix(latent, labels))
        likelihood = equations.log_likelihood(secondary, self.bridging, labels)
        return {"log_likelihood": float(likelihood.mean())}


class SkeletonRnn(Objective):
    """A classifier of skeletons alone, whose confusions can start the bridging matrix."""

    def __init__(self, coordinates: int, classes: int) -> None:
        super().__init__()
        self.rnn = nn.LSTM(coordinates, 128, batch_first=True)
        self.classes = nn.Linear(128, classes)

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        hidden = self.rnn(batch.points)[0].cumsum(dim=1)
        scores = self.classes(
            equations.at_last_frame(hidden, batch.lengths) / batch.lengths[:, None]
        )
        return cross_entropy(scores, batch.labels), scores
