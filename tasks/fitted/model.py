"""The interface of a fitted model. Evaluation scores and saves one, and prediction loads it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from models.rows import Arrays
from tasks.steps.chain import Chain
from tasks.steps.stream import Windows
from tasks.steps.workspace import Workspace


@dataclass(frozen=True)
class SplitModel(ABC):
    """The model that was trained on one split."""

    workspace: Workspace
    classes: Sequence[str]

    @abstractmethod
    def predict(self, clip: Chain, windows: Windows) -> np.ndarray:
        """Return the probabilities, as (windows, classes)."""

    @classmethod
    @abstractmethod
    def recipes(cls, workspace: Workspace) -> dict[str, object]:
        """Return how the model's inputs are made, including commits and algorithm versions."""

    @abstractmethod
    def arrays(self) -> Arrays:
        """Return the learned parameters, by their names in `model.h5`."""

    @classmethod
    @abstractmethod
    def from_arrays(cls, workspace: Workspace, classes: Sequence[str], arrays: Arrays) -> Self: ...


def with_prefix(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    return {prefix + name: array for name, array in arrays.items()}


def under_prefix(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    """Return the arrays whose names begin with `prefix`, with the prefix removed."""
    return {n.removeprefix(prefix): array for n, array in arrays.items() if n.startswith(prefix)}
