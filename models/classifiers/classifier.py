"""A stream's classifier under each way of fusing its descriptors."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from configs.settings import Rule, Svm
from models.classifiers.fusion import fit_inverse_temperature, fit_mixture, mix, softmax
from models.classifiers.svm import combine, gram_matrix, solve_least_squares, solve_svm
from models.halves import widen
from models.work import Mapper

RULES: tuple[Rule, ...] = ("fc6", "conv5", "early", "late")
_ENOUGH_HELD_OUT = 1000  # videos, to fit a few numbers: more folds would only cost time

type Descriptors = Mapping[str, np.ndarray]  # fc6 and conv5, or fisher alone, with a row a video


@dataclass(frozen=True)
class Classifier:
    """Named arrays, as stored: `SVM/DESCRIPTOR`, `SVM/bias`, `SVM/sharpness` and `late/weights`."""

    arrays: Mapping[str, np.ndarray]

    def probabilities(self, descriptors: Descriptors, rule: Rule) -> np.ndarray:
        """(videos, classes)."""
        rule = self._serving(rule)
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
        rule = self._serving(rule)
        parts = ("late", "fc6", "conv5") if rule == "late" else (rule,)
        return {name: array for name, array in self.arrays.items() if name.startswith(parts)}

    def _serving(self, rule: Rule) -> Rule:
        """A lone descriptor has one SVM, which serves under every rule."""
        return rule if any(name.startswith(rule) for name in self.arrays) else "early"


@dataclass(frozen=True)
class Problem:
    """`labels` count from 0 with no gaps. `folds` serve calibration, by the `unseen` videos."""

    labels: np.ndarray
    folds: np.ndarray
    options: Svm
    unseen: np.ndarray | bool = True
    map_classes: Mapper = map

    @cached_property
    def scored(self) -> np.ndarray:
        """Which videos get an out-of-fold score: those whose class the other folds have."""
        scored = np.zeros(len(self.labels), bool)
        for fold in np.unique(self.folds):
            seen = np.unique(self.labels[self.folds != fold])
            if len(seen) > 1 and scored.sum() < _ENOUGH_HELD_OUT:
                scored |= (self.folds == fold) & np.isin(self.labels, seen) & self.unseen
        return scored

    def fit(self, gram: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The coefficients, the sharpness, and the `scored` videos' out-of-fold probabilities."""
        labels, folds = self.labels, self.folds
        scores = np.full((len(labels), labels.max() + 1), -1.0)  # as from an SVM with no positives
        for fold in np.unique(folds[self.scored]):
            held, kept = folds == fold, folds != fold
            seen = np.unique(labels[kept])
            coefficients = self._solve(gram[np.ix_(kept, kept)], labels[kept])
            scores[np.ix_(held, seen)] = (gram[np.ix_(held, kept)] + 1) @ coefficients[:, seen]
        sharpness = fit_inverse_temperature(scores[self.scored], labels[self.scored])
        probabilities = softmax(sharpness * scores[self.scored])
        return self._solve(gram, labels), np.array(sharpness), probabilities

    def _solve(self, gram: np.ndarray, labels: np.ndarray) -> np.ndarray:
        classes, c = int(self.labels.max()) + 1, self.options.c
        if self.options.loss == "squares":
            return solve_least_squares(gram, labels, classes, c)
        return solve_svm(gram, labels, classes, c, self.map_classes)


def train_classifier(
    descriptors: Descriptors, problem: Problem
) -> tuple[Classifier, dict[str, np.ndarray]]:
    """And by rule, the out-of-fold probabilities."""
    grams = {name: gram_matrix(rows) for name, rows in descriptors.items()}
    svms = {name: [name] for name in descriptors if len(grams) > 1} | {"early": list(grams)}
    arrays: dict[str, np.ndarray] = {}
    held_out = {}
    for rule, inputs in svms.items():
        gram = grams[inputs[0]] if len(inputs) == 1 else np.add(*(grams[n] for n in inputs))
        coefficients, arrays[f"{rule}/sharpness"], held_out[rule] = problem.fit(gram)
        arrays |= {f"{rule}/{name}": combine(descriptors[name], coefficients) for name in inputs}
        arrays[f"{rule}/bias"] = coefficients.sum(axis=0)
    if len(grams) > 1:
        parts = [held_out["fc6"], held_out["conv5"]]
        arrays["late/weights"] = fit_mixture(parts, problem.labels[problem.scored])
        held_out["late"] = mix(parts, arrays["late/weights"])
    return Classifier(arrays), held_out
