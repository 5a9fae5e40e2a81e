"""Recognise an action while it happens."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from configs.errors import BadFramesError
from configs.settings import Settings
from models.classifiers.fusion import mean_probabilities
from models.halves import to_half
from pipeline.prediction import Prediction

if TYPE_CHECKING:
    from models.prnn.network import Prnn

type Trained = tuple[Prnn, Sequence[str]]  # A network, and the classes that it knows.


class LiveRecognizer:
    """Classify a recording from its depth maps, one at a time. `Recognizer.live` makes one."""

    def __init__(
        self,
        networks: Sequence[Trained],
        classes: list[str],
        settings: Settings,
    ) -> None:
        self.classes = classes
        self._networks = networks
        self._settings = settings
        self.reset()

    def reset(self) -> None:
        """Forget all frames so far, to begin another action."""
        from models.prnn.inputs import FramePreprocessor
        from models.prnn.network import StreamingPredictor

        self._preprocessor = FramePreprocessor(self._settings.prnn.input)
        self._predictors = [StreamingPredictor(network) for network, _ in self._networks]
        self._shape: tuple[int, ...] | None = None
        self._frames = 0

    def update(self, depth: np.ndarray) -> Prediction:
        """Add a (height, width) map, with 0 for no reading, and return the prediction so far."""
        from storage.media.recordings import clean_depth

        depth, settings = np.asarray(depth), self._settings
        if depth.ndim != 2 or not depth.size or depth.shape != (self._shape or depth.shape):
            raise BadFramesError(
                f"depth must be {self._shape or '(height, width)'}, not {depth.shape}"
            )
        self._shape = depth.shape
        if self._frames % settings.prnn.input.stride == 0:
            image = self._preprocessor(to_half(clean_depth(depth, settings.depth.map_size)))
            rows = [predictor.predict([image]) for predictor in self._predictors]
            self._latest = mean_probabilities(
                rows, [known for _, known in self._networks], self.classes
            )
        self._frames += 1
        return Prediction.of(self.classes, self._latest, 0, self._frames / settings.frames.fps)
