"""The paper's equations 2 to 6. `scores` come before a softmax; losses are means over sequences."""

import torch
from torch import Tensor
from torch.nn import functional

from configs.settings import RefiningTarget


def at_last_frame(rows: Tensor, lengths: Tensor) -> Tensor:
    """Return each sequence's last row of (sequences, max frames, ...), ignoring padding."""
    return rows[torch.arange(len(rows)), lengths - 1]


def regression_loss(predicted: Tensor, positions: Tensor) -> Tensor:
    """Return equation 2's second term: the joints' mean squared distance, summed over frames.

    A joint that is NaN in `positions` adds nothing.
    """
    errors = torch.where(positions.isnan(), 0, predicted - positions.nan_to_num())
    return errors.square().sum(dim=3).mean(dim=2).sum(dim=1).mean()


def resample(joints: Tensor, lengths: Tensor, count: int) -> Tensor:
    """Return B: each sequence's joints at `count` evenly spaced times, from first frame to last."""
    moments = torch.linspace(0, 1, count, device=joints.device) * (lengths[:, None] - 1)
    frames = torch.arange(joints.shape[1], device=joints.device)
    weights = (1 - (moments[..., None] - frames).abs()).clamp(min=0)
    return (weights @ joints.flatten(2)).flatten(1)


def log_likelihood(scores: Tensor, bridging: Tensor, labels: Tensor) -> Tensor:
    """Compute equation 3 for each sequence."""
    return (scores.log_softmax(dim=1) + bridging.T[labels].log()).logsumexp(dim=1)


def latent_pi(scores: Tensor, bridging: Tensor, labels: Tensor) -> Tensor:
    """Compute equation 4, with W_l in the denominator where the paper prints W_k."""
    return (scores + bridging.T[labels].log()).softmax(dim=1)


def disturbed_target(
    latent: Tensor, labels: Tensor, alpha: float, reading: RefiningTarget
) -> Tensor:
    """Return p(u-hat), drawn afresh for each sequence.

    `masked` keeps u at one class, which with probability alpha is drawn from all and else is the
    label. `switched` is all of u with probability alpha, and else the label.
    """
    classes = latent.shape[1]
    is_disturbed = torch.rand_like(latent[:, 0]) < alpha
    if reading == "masked":
        drawn = torch.where(is_disturbed, torch.randint_like(labels, classes), labels)
        return latent * functional.one_hot(drawn, classes)
    return torch.where(is_disturbed[:, None], latent, functional.one_hot(labels, classes))


def refining_loss(
    scores: Tensor, target: Tensor, secondary: Tensor, labels: Tensor, beta: float
) -> Tensor:
    """Compute equation 5 as a sum of two cross-entropies. As printed, it would raise the second."""
    primary = -(target * scores.log_softmax(dim=1)).sum(dim=1).mean()
    return primary + beta * functional.cross_entropy(secondary, labels)


def bridging_matrix(latent: Tensor, labels: Tensor) -> Tensor:
    """Compute equation 6. The floor keeps every entry's logarithm finite."""
    counts = latent.T @ functional.one_hot(labels, latent.shape[1]).to(latent) + 1e-8
    return counts / counts.sum(dim=1, keepdim=True)
