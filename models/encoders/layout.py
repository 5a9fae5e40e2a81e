"""The encoder for aligned images, in which the position of an activation matters."""

from collections.abc import Mapping

import numpy as np

from configs.settings import Settings
from models.encoders.encoder import Encoder, l2_normalize, signed_root
from models.halves import to_half, widen
from models.rows import Arrays


class Layout(Encoder):
    """Concatenates the signed square roots of each image's activations, each at unit length."""

    takes = ("aligned",)

    def transform(self, features: Mapping[str, np.ndarray], settings: Settings) -> Arrays:
        return {
            name: to_half(
                l2_normalize(l2_normalize(signed_root(widen(rows)).reshape(len(rows), -1)).ravel())
            )
            for name, rows in features.items()
        }
