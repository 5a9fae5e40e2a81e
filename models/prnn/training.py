"""Train an objective by Adam, with early stopping. A resumed run equals an uninterrupted one."""

import math
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import batched

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from configs.errors import Depth2ActionError
from configs.settings import Prnn as Options
from configs.settings import PrnnTraining
from models.gpus import without_tf32
from models.prnn.equations import bridging_matrix
from models.prnn.examples import Batch, Example, make_batch
from models.prnn.objectives import Objective, Refining, SkeletonRnn
from models.tensors import optimizer_arrays, restore_optimizer, to_arrays, to_tensors

type Arrays = dict[str, np.ndarray]

_MAX_GRADIENT_NORM = 5
_PRIOR = PrnnTraining(learning_rate=0.003, patience=10)
_PRIOR_EPOCHS = 40


class PrnnTrainer:
    """Trains one objective, an epoch at a time.

    `curves` has a value for each epoch so far, and `best` has the best epoch's weights.

    After early stopping, it trains for `finish` more epochs that include the held-out examples.
    These start from the best weights, except for any in `finish_from`, which come from an earlier
    stage's finishing epochs.
    """

    def __init__(
        self,
        objective: Objective,
        examples: Sequence[Example],
        held_out: Sequence[Example],
        options: Options,
        *,
        epochs: int,
        finish: int = 0,
        finish_from: Arrays | None = None,
        seed: Sequence[int],
        device: torch.device,
    ) -> None:
        self.examples, self.held_out = examples, held_out
        self.options, self.stride = options.training, options.input.stride
        self.epochs, self.seed, self.device = epochs, seed, device
        self.finish = finish if held_out else 0
        self.finish_from = finish_from or {}
        self.objective = objective.to(device)
        self.average = deepcopy(objective).eval() if self.options.averaging else objective
        for layer in self.average.modules():
            if isinstance(layer, torch.nn.LSTM):
                layer.flatten_parameters()  # cuDNN wants the weights joined, and a copy's are not.
        self.optimizer = torch.optim.AdamW(
            objective.groups(self.options.learning_rate),
            weight_decay=self.options.weight_decay,
            fused=True,
        )
        self.curves: dict[str, list[float]] = {"loss": []}
        self.best: Arrays = {}

    @property
    def epoch(self) -> int:
        """The number of completed epochs."""
        return len(self.curves["loss"])

    @property
    def best_epoch(self) -> int:
        """The epoch, counted from 1, with the fewest held-out errors and then the lowest loss.

        With no held-out examples, it is the last epoch.
        """
        if not self.held_out or not self.epoch:
            return self.epoch
        errors = np.negative(self.curves["validation_accuracy"])
        return 1 + int(np.lexsort(np.array([self.curves["validation_loss"], errors]))[0])

    @property
    def is_done(self) -> bool:
        return self._has_stopped and self.epoch >= self._main_epochs + self.finish

    @property
    def finished(self) -> Arrays:
        """The weights after the finishing epochs, if there are any."""
        return to_arrays(self.average.state_dict()) if self.finish else {}

    @property
    def _main_epochs(self) -> int:
        """The number of epochs before the finishing ones."""
        return len(self.curves.get("validation_loss", self.curves["loss"]))

    @property
    def _has_stopped(self) -> bool:
        return self._main_epochs >= min(self.epochs, self.best_epoch + self.options.patience)

    @without_tf32()
    def run_epoch(self) -> None:
        rng = np.random.default_rng([*self.seed, self.epoch])
        torch.manual_seed(int(rng.integers(2**62)))
        is_finishing = self._has_stopped
        examples = [*self.examples, *self.held_out] if is_finishing else self.examples
        if is_finishing and self.epoch == self._main_epochs:
            start = {name: self.finish_from.get(name, best) for name, best in self.best.items()}
            for each in (self.objective, self.average):
                each.load_state_dict(to_tensors(start))
        with torch.no_grad():
            metrics = self.objective.eval().begin_epoch(self._unaugmented_batches(examples))
        metrics |= self._train_epoch(examples, rng)
        if not math.isfinite(metrics["loss"]):
            raise Depth2ActionError("Training diverged. Lower prnn.training.learning_rate.")
        if self.held_out and not is_finishing:
            scores, labels = self.score(self.held_out)
            metrics["validation_loss"] = float(cross_entropy(scores, labels))
            metrics["validation_accuracy"] = float((scores.argmax(dim=1) == labels).float().mean())
        for name, value in metrics.items():
            self.curves.setdefault(name, []).append(value)
        if self.best_epoch == self.epoch:
            self.best = to_arrays(self.average.state_dict())

    @without_tf32()
    @torch.no_grad()
    def score(self, examples: Sequence[Example]) -> tuple[Tensor, Tensor]:
        """Return the examples' class scores and labels."""
        results = [
            (self.average.eval()(b)[1], b.labels) for b in self._unaugmented_batches(examples)
        ]
        scores, labels = map(torch.cat, zip(*results, strict=True))
        return scores, labels

    def state(self) -> dict[str, Arrays]:
        return {
            "weights": to_arrays(self.objective.state_dict()),
            "average": to_arrays(self.average.state_dict()) if self.options.averaging else {},
            "best": self.best,
            "adam": optimizer_arrays(self.optimizer),
            "curves": {name: np.array(values) for name, values in self.curves.items()},
        }

    def restore(self, state: Mapping[str, Arrays]) -> None:
        self.objective.load_state_dict(to_tensors(state["weights"]))
        if self.options.averaging:
            self.average.load_state_dict(to_tensors(state["average"]))
        restore_optimizer(self.optimizer, state["adam"])
        self.best = state["best"]
        self.curves = {name: values.tolist() for name, values in state["curves"].items()}

    def _train_epoch(
        self, examples: Sequence[Example], rng: np.random.Generator
    ) -> dict[str, float]:
        options, count = self.options, len(examples)
        batches = np.array_split(rng.permutation(count), math.ceil(count / options.batch_size))
        total, correct = 0.0, 0
        self.objective.train()
        for step, chosen in enumerate(batches, start=self.epoch * len(batches)):
            batch_examples = [examples[index] for index in chosen.tolist()]
            batch = make_batch(
                batch_examples, self.stride, self.device, augment=options.augment, rng=rng
            )
            loss, scores = self.objective(batch)
            self.optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(self.objective.parameters(), _MAX_GRADIENT_NORM)
            self.optimizer.step()
            if options.averaging:
                self._update_average(max(1 / (options.averaging * len(batches)), 9 / (9 + step)))
            total += loss.item() * len(chosen)
            correct += int((scores.argmax(dim=1) == batch.labels).sum())
        return {"loss": total / count, "accuracy": correct / count}

    def _update_average(self, rate: float) -> None:
        pairs = zip(
            self.average.state_dict().values(), self.objective.state_dict().values(), strict=True
        )
        for mean, latest in pairs:
            if mean.is_floating_point():
                mean.lerp_(latest, min(rate, 1))

    def _unaugmented_batches(self, examples: Sequence[Example]) -> Iterator[Batch]:
        for batch_examples in batched(examples, self.options.batch_size, strict=False):
            yield make_batch(batch_examples, self.stride, self.device)


def start_from_skeletons(main: PrnnTrainer) -> None:
    """Initialise the refining step's bridging matrix by equation 6 on a skeleton RNN's output."""
    assert isinstance(main.objective, Refining)
    examples, held_out = (
        [replace(example, images=example.images[..., :1, :1]) for example in side]
        for side in (main.examples, main.held_out)
    )
    rnn = SkeletonRnn(examples[0].points.shape[1], len(main.objective.bridging))
    options = Options(training=_PRIOR)
    training = PrnnTrainer(
        rnn, examples, held_out, options, epochs=_PRIOR_EPOCHS, seed=main.seed, device=main.device
    )
    while not training.is_done:
        training.run_epoch()
    rnn.load_state_dict(to_tensors(training.best))
    scores, labels = training.score(examples)
    main.objective.start_from(bridging_matrix(scores.softmax(dim=1), labels))
