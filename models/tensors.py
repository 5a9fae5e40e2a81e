"""Convert between a network's tensors and the arrays that are stored."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor


def to_tensors(arrays: Mapping[str, np.ndarray]) -> dict[str, Tensor]:
    return {name: torch.tensor(array) for name, array in arrays.items()}


def to_arrays(tensors: Mapping[str, Tensor]) -> dict[str, np.ndarray]:
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}


def optimizer_arrays(optimizer: torch.optim.Optimizer) -> dict[str, np.ndarray]:
    """Return the optimiser's state, under names such as `3.exp_avg` for the fourth parameter."""
    state = optimizer.state_dict()["state"]
    return to_arrays({f"{n}.{kind}": t for n, each in state.items() for kind, t in each.items()})


def restore_optimizer(optimizer: torch.optim.Optimizer, arrays: Mapping[str, np.ndarray]) -> None:
    parameters = [each for group in optimizer.param_groups for each in group["params"]]
    state: dict[int, dict[str, Tensor]] = {}
    for name, tensor in to_tensors(arrays).items():
        number, kind = name.split(".")
        if tensor.ndim:  # A fused optimiser assumes that its state is laid out like the parameter.
            tensor = torch.empty_like(parameters[int(number)]).copy_(tensor)
        state.setdefault(int(number), {})[kind] = tensor
    optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
