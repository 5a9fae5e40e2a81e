"""The training loop of one network's fine-tuning, which can resume from a checkpoint."""

import math
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from configs.settings import Schedule, Settings, Stream
from models.gpus import without_tf32
from models.runtime import Runtime
from models.training.network import ClassifierNetwork
from models.training.trainer import Trainer
from tasks.cluster.hardware import Share
from tasks.steps.features import FeaturesStep
from tasks.steps.workspace import Workspace
from tasks.training.checkpoints import Checkpoint, State
from tasks.training.tuning_examples import Examples, LabelledVideo

_CURVE_POINTS = 20


@dataclass(frozen=True)
class Plan:
    """Everything that one training process needs."""

    root: Path
    settings: Settings
    stream: Stream
    schedule: Schedule
    training: list[LabelledVideo]
    held_out: list[LabelledVideo]
    start: Mapping[str, np.ndarray] | None  # Weights from another dataset, if any.
    checkpoint: Checkpoint
    share: Share  # This is rank 0's. The other ranks have as many cores, and the next slots.
    processes: int


class TuningRun:
    def __init__(self, plan: Plan, rank: int) -> None:
        self.plan = plan
        share = Share(plan.share.cores, plan.share.slot + rank)
        workspace = Workspace(plan.root, plan.settings, share=share)
        step, cores = FeaturesStep(workspace, plan.stream), plan.share.cores
        self.examples = Examples(step, plan.training, cores)
        self.held_out = Examples(step, plan.held_out, cores)
        self.schedule = plan.schedule if plan.start is None else _transfer(plan, self.examples)
        self.runtime: Runtime = workspace.runtime(plan.settings.tuning.precision)
        self.micro_batch_size = workspace.batch_size(
            self.runtime, on_cpu=16, frames=step.backbone.frames
        )

        torch.set_num_threads(cores)
        torch.manual_seed(plan.settings.seed)
        classes = 1 + max(label for _, label in plan.training)
        network = ClassifierNetwork(step.load(), classes, self.schedule.dropout)
        network.load_tuned_weights(plan.start or {})
        self.trainer = Trainer(network, self.schedule, self.runtime, plan.settings.seed)
        self.curves: dict[str, list[float]] = {}
        self.metrics: list[tuple[float, float]] = []  # Each step's, since the last point.
        self.done = 0
        if state := plan.checkpoint.read():
            self.trainer.restore(state)
            self.curves = {name: row.tolist() for name, row in state.get("curves", {}).items()}
            self.metrics = state["progress"]["figures"].tolist()
            self.done = int(state["progress"]["done"])

    @property
    def percent(self) -> int:
        return 100 * self.done // self.schedule.steps

    @without_tf32()
    def finish(self, after_step: Callable[[], None]) -> None:
        size, steps = self.schedule.batch_size, self.schedule.steps
        own = self.trainer.own_rows
        offsets = np.array_split(own, math.ceil(len(own) / self.micro_batch_size))
        parts = [
            range(step * size + part[0], step * size + part[-1] + 1)
            for step in range(self.done, steps)
            for part in offsets
        ]
        # On a CPU the network needs every core, and reading costs about 1% as much as training.
        readers = self.plan.share.cores if self.runtime.device.type == "cuda" else 1
        with closing(self.examples.batches(parts, readers)) as batches:
            while self.done < steps:
                batch = islice(batches, len(offsets))
                try:
                    self.metrics.append(self.trainer.step(self.done, batch, len(offsets)))
                except torch.OutOfMemoryError:
                    raise MemoryError(
                        f"{self.micro_batch_size} examples at once. Lower run.batch_size"
                    ) from None
                self.done += 1
                if self.done * _CURVE_POINTS % steps < _CURVE_POINTS and not self.trainer.rank:
                    self._add_point()
                after_step()

    def state(self) -> State:
        return self.trainer.state() | {
            "curves": {name: np.array(values) for name, values in self.curves.items()},
            "progress": {"done": np.array(self.done), "figures": np.array(self.metrics)},
        }

    def _add_point(self) -> None:
        loss, accuracy = np.mean(self.metrics, axis=0)
        point, self.metrics = {"step": self.done, "loss": loss, "accuracy": accuracy}, []
        if self.held_out.videos:
            metrics = self.trainer.validate(self.held_out.center_crops(self.micro_batch_size))
            point |= dict(zip(("validation_loss", "validation_accuracy"), metrics, strict=True))
        for name, value in point.items():
            self.curves.setdefault(name, []).append(value)


def _transfer(plan: Plan, examples: Examples) -> Schedule:
    transfer = plan.settings.tuning.transfer
    steps = math.ceil(transfer.epochs * examples.input_count / plan.schedule.batch_size)
    changes = {"learning_rate": transfer.learning_rate, "steps": steps, "decay_every": steps}
    return plan.schedule.model_copy(update=changes)
