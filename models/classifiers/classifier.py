"""A stream's classifier under each way of fusing its descriptors."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from configs.settings import Rule, Svm
from models.classifiers.fusion import calibrate, fit_mixture, mix, softmax
from models.classifiers.svm import gram_matrix, primal_weights, solve_least_squares, solve_svm
from models.halves import widen
from models.work import Mapper

RULES: tuple[Rule, ...] = ("fc6", "conv5", "early", "late")
# This many held-out videos suffice for calibration, so more folds would only cost time.
_CALIBRATION_VIDEOS = 1000

# The keys are fc6 and conv5, or fisher alone. Each array has a row per video.
type Descriptors = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Classifier:
    """A stream's trained SVMs, as the named arrays that are stored.

    The names are `SVM/DESCRIPTOR`, `SVM/bias`, `SVM/sharpness` (the inverse temperature) and
    `late/weights`.
    """

    arrays: Mapping[str, np.ndarray]

    def probabilities(self, descriptors: Descriptors, rule: Rule) -> np.ndarray:
        """Return the probabilities as (videos, classes)."""
        rule = self._effective_rule(rule)
        if rule == "late":
            parts = [
                self.probabilities(descriptors, "fc6"),
                self.probabilities(descriptors, "conv5"),
            ]
            return mix(parts, self.arrays["late/weights"])
        scores = self.arrays[f"{rule}/bias"] + sum(
            widen(rows) @ self.arrays[f"{rule}/{name}"]
            for name, rows in descriptors.items()
            if f"{rule}/{name}" in self.arrays
        )
        return softmax(self.arrays[f"{rule}/sharpness"] * scores)

    def needed_by(self, rule: Rule) -> dict[str, np.ndarray]:
        rule = self._effective_rule(rule)
        parts = ("late", "fc6", "conv5") if rule == "late" else (rule,)
        return {name: array for name, array in self.arrays.items() if name.startswith(parts)}

    def _effective_rule(self, rule: Rule) -> Rule:
        """Return the rule whose SVM to use. A single descriptor has one SVM for all rules."""
        return rule if any(name.startswith(rule) for name in self.arrays) else "early"


@dataclass(frozen=True)
class FittedSvm:
    coefficients: np.ndarray  # (training videos, classes)
    bias: np.ndarray
    inverse_temperature: float
    held_out: np.ndarray  # The out-of-fold probabilities of the trainer's `scored` videos.


@dataclass(frozen=True)
class SvmTrainer:
    """The labels, folds and options with which to train an SVM.

    `labels` count from 0 with no gaps. `folds` are for calibration, which uses only the `unseen`
    videos.
    """

    labels: np.ndarray
    folds: np.ndarray
    options: Svm
    unseen: np.ndarray | bool = True
    map_classes: Mapper = map

    @cached_property
    def scored(self) -> np.ndarray:
        """A mask of the videos that get an out-of-fold score. Their class is in other folds."""
        scored = np.zeros(len(self.labels), bool)
        for fold in np.unique(self.folds):
            seen = np.unique(self.labels[self.folds != fold])
            if len(seen) > 1 and scored.sum() < _CALIBRATION_VIDEOS:
                scored |= (self.folds == fold) & np.isin(self.labels, seen) & self.unseen
        return scored

    def fit(self, gram: np.ndarray) -> FittedSvm:
        labels, folds = self.labels, self.folds
        class_sizes = np.bincount(labels)
        scores, fold_sizes = np.zeros((2, len(labels), len(class_sizes)))
        for fold in np.unique(folds[self.scored]):
            test, train = folds == fold, folds != fold
            fold_sizes[test] = np.bincount(labels[train], minlength=len(class_sizes))
            coefficients = self._solve(gram[np.ix_(train, train)], labels[train])
            scores[test] = (gram[np.ix_(test, train)] + 1) @ coefficients
        offsets, inverse_temperature, held_out = calibrate(
            scores[self.scored], labels[self.scored], fold_sizes[self.scored], class_sizes
        )
        coefficients = self._solve(gram, labels)
        bias = coefficients.sum(axis=0) + offsets
        return FittedSvm(coefficients, bias, inverse_temperature, held_out)

    def _solve(self, gram: np.ndarray, labels: np.ndarray) -> np.ndarray:
        classes, c = int(self.labels.max()) + 1, self.options.c
        if self.options.loss == "squares":
            return solve_least_squares(gram, labels, classes, c)
        return solve_svm(gram, labels, classes, c, self.map_classes)


def train_classifier(
    descriptors: Descriptors, trainer: SvmTrainer
) -> tuple[Classifier, dict[str, np.ndarray]]:
    """Train an SVM for each fusion rule. Return them with their out-of-fold probabilities."""
    grams = {name: gram_matrix(rows) for name, rows in descriptors.items()}
    svms = {name: [name] for name in descriptors if len(grams) > 1} | {"early": list(grams)}
    arrays: dict[str, np.ndarray] = {}
    held_out = {}
    for rule, inputs in svms.items():
        gram = grams[inputs[0]] if len(inputs) == 1 else np.add(*(grams[n] for n in inputs))
        svm = trainer.fit(gram)
        for name in inputs:
            arrays[f"{rule}/{name}"] = primal_weights(descriptors[name], svm.coefficients)
        arrays[f"{rule}/bias"] = svm.bias
        arrays[f"{rule}/sharpness"] = np.array(svm.inverse_temperature)
        held_out[rule] = svm.held_out
    if len(grams) > 1:
        parts = [held_out["fc6"], held_out["conv5"]]
        arrays["late/weights"] = fit_mixture(parts, trainer.labels[trainer.scored])
        held_out["late"] = mix(parts, arrays["late/weights"])
    return Classifier(arrays), held_out
