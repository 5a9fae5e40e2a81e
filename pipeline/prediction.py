"""The result of classifying a clip or a window of one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Prediction:
    """Every class's probability, likeliest first, over a stretch of a video."""

    probabilities: dict[str, float]
    start_seconds: float
    end_seconds: float

    @classmethod
    def of(
        cls, classes: Sequence[str], probabilities: np.ndarray, start: float, end: float
    ) -> Self:
        order = np.argsort(-probabilities, kind="stable")
        ranked = {classes[index]: float(probabilities[index]) for index in order}
        return cls(ranked, round(float(start), 3), round(float(end), 3))

    @property
    def label(self) -> str:
        return next(iter(self.probabilities))

    @property
    def probability(self) -> float:
        return self.probabilities[self.label]

    def top(self, count: int = 5) -> list[tuple[str, float]]:
        return list(self.probabilities.items())[:count]
