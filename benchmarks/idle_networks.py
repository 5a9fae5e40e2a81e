"""`luigi`, with each network run on its first batch of a shape only. The artifacts are wrong.

What is left is the time of all but the networks, which is also the limit with the fastest GPU.
"""

import numpy as np
from luigi.cmdline import luigi_run

from models.runtime import Batcher, Outputs

_run = Batcher._run_padded
_seen: dict[tuple[int, ...], Outputs] = {}


def _repeat(self: Batcher, images: np.ndarray, size: int) -> Outputs:
    key = id(self), *images.shape[1:]
    if key not in _seen:
        _seen[key] = _run(self, images[np.arange(size) % len(images)], size)
    return tuple(output[: len(images)] for output in _seen[key])


if __name__ == "__main__":
    Batcher._run_padded = _repeat  # type: ignore[method-assign]
    luigi_run()
