"""What every fitted model is. Evaluation scores this object, saves it, and prediction loads it."""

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
    """What one split's training videos taught."""

    workspace: Workspace
    classes: Sequence[str]
    tested: frozenset[str]  # The digests of the split's test videos.

    @abstractmethod
    def predict(self, clip: Chain, windows: Windows) -> np.ndarray:
        """Return the probabilities, as (windows, classes)."""

    @classmethod
    @abstractmethod
    def recipes(cls, workspace: Workspace) -> dict[str, object]:
        """Return how its inputs are made, down to commits and the versions of algorithms."""

    @abstractmethod
    def arrays(self) -> Arrays:
        """Return what it learned, under the names that it has in `model.h5`."""

    @classmethod
    @abstractmethod
    def from_arrays(
        cls, workspace: Workspace, classes: Sequence[str], tested: frozenset[str], arrays: Arrays
    ) -> Self: ...


def with_prefix(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    return {prefix + name: array for name, array in arrays.items()}


def under_prefix(prefix: str, arrays: Mapping[str, np.ndarray]) -> Arrays:
    """Return the arrays whose names begin with `prefix`, without it."""
    return {n.removeprefix(prefix): array for n, array in arrays.items() if n.startswith(prefix)}
