"""A stream's classifier under each way of fusing its fc6 and conv5 descriptors."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import get_args

import numpy as np

from configs.settings import DescriptorFusion, Svm
from models.fusion import fit_mixture, fit_sharpness, mix, softmax
from models.halves import widen
from models.svm import Mapper, combine, gram_matrix, solve_least_squares, solve_svm

RULES: tuple[DescriptorFusion, ...] = get_args(DescriptorFusion)
_ENOUGH_HELD_OUT = 1000  # videos, to fit a few numbers: more folds would only cost time
_SVM_INPUTS = {"fc6": ("fc6",), "conv5": ("conv5",), "early": ("fc6", "conv5")}

Descriptors = Mapping[str, np.ndarray]  # fc6 and conv5, with a row a video


@dataclass(frozen=True)
class Classifier:
    """Named arrays, as stored: `SVM/DESCRIPTOR`, `SVM/bias`, `SVM/sharpness` and `late/weights`."""

    arrays: Mapping[str, np.ndarray]

    def probabilities(self, descriptors: Descriptors, rule: DescriptorFusion) -> np.ndarray:
        """(videos, classes)."""
        if rule == "late":
            parts = [
                self.probabilities(descriptors, "fc6"),
                self.probabilities(descriptors, "conv5"),
            ]
            return mix(parts, self.arrays["late/weights"])
        scores = self.arrays[f"{rule}/bias"] + sum(
            widen(descriptors[name]) @ self.arrays[f"{rule}/{name}"] for name in _SVM_INPUTS[rule]
        )
        return softmax(self.arrays[f"{rule}/sharpness"] * scores)

    def needed_by(self, rule: DescriptorFusion) -> dict[str, np.ndarray]:
        parts = ("late", "fc6", "conv5") if rule == "late" else (rule,)
        return {name: array for name, array in self.arrays.items() if name.startswith(parts)}


@dataclass(frozen=True)
class OutOfFold:
    """Probabilities by rule, for the training videos whose class their fold's SVM had seen."""

    labels: np.ndarray
    probabilities: dict[str, np.ndarray]


def train_classifier(
    descriptors: Descriptors,
    labels: np.ndarray,
    folds: np.ndarray,
    options: Svm,
    map_classes: Mapper = map,
) -> tuple[Classifier, OutOfFold]:
    """`labels` count from 0 with no gaps. `folds` serve calibration and the late weights."""
    classes = int(labels.max()) + 1
    solver = (
        solve_least_squares
        if options.loss == "squares"
        else partial(solve_svm, map_classes=map_classes)
    )
    solve = partial(solver, classes=classes, c=options.c)
    grams = {name: gram_matrix(rows) for name, rows in descriptors.items()}
    arrays: dict[str, np.ndarray] = {}
    probabilities = {}
    for rule, inputs in _SVM_INPUTS.items():
        gram = grams[inputs[0]] if len(inputs) == 1 else np.add(*(grams[n] for n in inputs))
        scores, scored = _out_of_fold_scores(gram, labels, folds, solve)
        sharpness = fit_sharpness(scores[scored], labels[scored])
        probabilities[rule] = softmax(sharpness * scores[scored])
        coefficients = solve(gram, labels)
        arrays |= {f"{rule}/{name}": combine(descriptors[name], coefficients) for name in inputs}
        arrays[f"{rule}/bias"] = coefficients.sum(axis=0)
        arrays[f"{rule}/sharpness"] = np.array(sharpness)

    parts = [probabilities["fc6"], probabilities["conv5"]]
    arrays["late/weights"] = fit_mixture(parts, labels[scored])
    probabilities["late"] = mix(parts, arrays["late/weights"])
    return Classifier(arrays), OutOfFold(labels[scored], probabilities)


def _out_of_fold_scores(
    gram: np.ndarray,
    labels: np.ndarray,
    folds: np.ndarray,
    solve: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    scores = np.full(
        (len(labels), labels.max() + 1), -1.0
    )  # what an SVM with no positives would say
    scored = np.zeros(len(labels), bool)
    for fold in np.unique(folds):
        held, kept = folds == fold, folds != fold
        seen = np.unique(labels[kept])
        if len(seen) > 1:
            coefficients = solve(gram[np.ix_(kept, kept)], labels[kept])
            scores[np.ix_(held, seen)] = (gram[np.ix_(held, kept)] + 1) @ coefficients[:, seen]
            scored |= held & np.isin(labels, seen)
        if scored.sum() >= _ENOUGH_HELD_OUT:
            break
    return scores, scored
