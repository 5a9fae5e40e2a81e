"""SGD with momentum and gradient accumulation, in one or more processes.

A resumed run equals an uninterrupted one.
"""

import math
from collections.abc import Iterable, Mapping
from contextlib import nullcontext

import numpy as np
import torch
from torch import distributed, nn
from torch.nn.functional import cross_entropy

from configs.errors import Depth2ActionError
from configs.settings import Schedule
from models.backbones.winograd import use_winograd
from models.runtime import Runtime
from models.tensors import to_arrays, to_tensors
from models.training.network import ClassifierNetwork

type Arrays = dict[str, np.ndarray]
type Batch = tuple[np.ndarray, np.ndarray]  # A batch holds inputs and their labels.

_MOMENTUM = 0.9
_WEIGHT_DECAY = 0.0005
# This multiplies the learning rate of the class layer, which starts untrained.
_LAST_LAYER_FACTOR = 10
_MAX_GRADIENT_NORM = 20


def learning_rate(schedule: Schedule, step: int) -> float:
    return schedule.learning_rate * 0.1 ** (step // schedule.decay_every)


class Trainer:
    """Fine-tunes a network. In a torch process group, every process must take the same steps."""

    def __init__(
        self, network: ClassifierNetwork, schedule: Schedule, runtime: Runtime, seed: int
    ) -> None:
        self.network, self.schedule, self.runtime, self.seed = network, schedule, runtime, seed
        network.freeze(schedule.frozen_layers)
        network.to(runtime.device)
        if runtime.device.type == "cpu" and runtime.precision == "fp32":
            use_winograd(network)
        self.weights = network.trainable()
        groups = [
            [w for n, w in self.weights.items() if n.startswith(p)] for p in ("trunk", "last")
        ]
        self.optimizer = torch.optim.SGD(
            [{"params": group} for group in groups],
            momentum=_MOMENTUM,
            weight_decay=_WEIGHT_DECAY,
            fused=True,
        )
        # Set the momentum now, because a first step that overflows would leave it unset.
        for weights in self.weights.values():
            self.optimizer.state[weights]["momentum_buffer"] = torch.zeros_like(weights)
        self.scaler = torch.GradScaler(runtime.device.type, enabled=runtime.precision == "fp16")
        self.ddp: nn.parallel.DistributedDataParallel | None = None
        self.rank, self.processes = 0, 1
        if distributed.is_initialized():
            self.ddp = nn.parallel.DistributedDataParallel(network)
            self.rank, self.processes = distributed.get_rank(), distributed.get_world_size()
        # This process takes these rows of each batch.
        self.own_rows = np.array_split(np.arange(schedule.batch_size), self.processes)[self.rank]

    def step(self, number: int, parts: Iterable[Batch], count: int) -> tuple[float, float]:
        """Train on this process's `count` parts of a batch.

        Return the whole batch's loss and accuracy.
        """
        self.network.train()
        self.optimizer.zero_grad()
        device, model = self.runtime.device, self.ddp or self.network
        seed = int(np.random.default_rng([self.seed, number]).integers(2**62))
        generator = torch.Generator(device).manual_seed(seed)
        masks = self.network.draw_masks(self.schedule.batch_size, generator)[self.own_rows[0] :]
        totals = torch.zeros(2, device=device)
        for index, (inputs, labels) in enumerate(parts, start=1):
            truth = torch.from_numpy(labels).to(device)
            own_masks, masks = masks[: len(labels)], masks[len(labels) :]
            with self.ddp.no_sync() if self.ddp and index < count else nullcontext():
                with self.runtime.autocast():
                    scores = model(torch.from_numpy(inputs).to(device).float(), own_masks).float()
                loss = cross_entropy(scores, truth, reduction="sum") / self.schedule.batch_size
                # DDP divides by the number of processes.
                self.scaler.scale(loss * self.processes).backward()
            correct = (scores.argmax(dim=1) == truth).sum() / self.schedule.batch_size
            totals += torch.stack([loss.detach(), correct])
        if self.ddp:
            distributed.all_reduce(totals)
        mean_loss, accuracy = totals.tolist()
        if not math.isfinite(mean_loss):
            raise Depth2ActionError("Fine-tuning diverged. Lower the schedule's learning_rate.")

        for group, factor in zip(self.optimizer.param_groups, (1, _LAST_LAYER_FACTOR), strict=True):
            group["lr"] = factor * learning_rate(self.schedule, number)
        self.scaler.unscale_(self.optimizer)
        nn.utils.clip_grad_norm_(self.weights.values(), _MAX_GRADIENT_NORM)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return mean_loss, accuracy

    @torch.no_grad()
    def validate(self, batches: Iterable[Batch]) -> tuple[float, float]:
        """Return the loss and accuracy."""
        self.network.eval()
        results = []
        for inputs, labels in batches:
            with self.runtime.autocast():
                scores = self.network(torch.from_numpy(inputs).to(self.runtime.device).float())
            results.append((scores.float().cpu(), torch.from_numpy(labels)))
        scores, truth = map(torch.cat, zip(*results, strict=True))
        accuracy = (scores.argmax(1) == truth).float().mean()
        return float(cross_entropy(scores, truth)), float(accuracy)

    def state(self) -> dict[str, Arrays]:
        return {
            "weights": to_arrays(self.weights),
            "momentum": to_arrays({name: self._momentum(name) for name in self.weights}),
            "scaler": {name: np.array(value) for name, value in self.scaler.state_dict().items()},
        }

    def restore(self, state: Mapping[str, Arrays]) -> None:
        self.network.load_tuned_weights(state["weights"])
        for name, momentum in to_tensors(state["momentum"]).items():
            self._momentum(name).copy_(momentum)
        if scaler := state.get("scaler"):
            self.scaler.load_state_dict({name: value.item() for name, value in scaler.items()})

    def _momentum(self, name: str) -> torch.Tensor:
        momentum: torch.Tensor = self.optimizer.state[self.weights[name]]["momentum_buffer"]
        return momentum
