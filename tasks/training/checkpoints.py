"""Save training in progress, so that a later run can resume it."""

import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import numpy as np

from configs.errors import DamagedArtifactError
from storage.cache.artifacts import Writer, read_arrays, read_attributes

type State = dict[str, dict[str, np.ndarray]]

SUFFIX = ".checkpoint"
_TRAINING_PER_SAVING = 20  # Training runs this many times as long as a save, between saves.


class Checkpoint:
    """A file of training state, stored beside the artifact that the training will write."""

    def __init__(self, artifact: Path) -> None:
        self.path = artifact.with_suffix(SUFFIX)
        self._due = 0.0

    @property
    def is_due(self) -> bool:
        return time.monotonic() > self._due

    def count(self, unit: str) -> int:
        """Return the progress that the attribute `unit` records, or 0 if it can't be read."""
        with suppress(DamagedArtifactError):
            return int(read_attributes(self.path)[unit]) if self.path.exists() else 0
        return 0

    def read(self) -> State:
        """Return the saved state, which is empty if there is no checkpoint."""
        if not self.path.exists():
            return {}
        state: State = {}
        for name, array in read_arrays(self.path).items():
            group, _, key = name.partition("/")
            state.setdefault(group, {})[key] = array
        return state

    def save(
        self,
        create: Callable[..., AbstractContextManager[Writer]],
        state: Callable[[], Mapping[str, Mapping[str, np.ndarray]]],
        **counts: int,
    ) -> None:
        start = time.monotonic()
        with create(self.path, **counts) as writer:
            for group, arrays in state().items():
                writer.put(arrays, f"{group}/")
        self._due = time.monotonic() + _TRAINING_PER_SAVING * (time.monotonic() - start)
