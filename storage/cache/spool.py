"""A step's output for one clip, kept outside the cache."""

from collections.abc import Mapping
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np


class SpooledRows:
    """Rows in memory, which move to an unnamed temporary file past `max_bytes` unless that is 0."""

    def __init__(self, like: np.ndarray, max_bytes: int) -> None:
        self._file = SpooledTemporaryFile(max_bytes)  # noqa: SIM115
        self._row_shape, self._dtype = like.shape[1:], like.dtype
        self._row_bytes = like.itemsize * int(np.prod(self._row_shape))
        self._count = 0

    def append(self, rows: np.ndarray) -> None:
        self._file.seek(self._count * self._row_bytes)
        self._file.write(rows.tobytes())
        self._count += len(rows)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int | slice) -> np.ndarray:
        chosen = range(self._count)[index]
        if isinstance(chosen, int):
            return np.asarray(self[chosen : chosen + 1][0])
        if chosen.step != 1:
            return np.stack([self[row] for row in chosen])
        rows = np.empty((len(chosen), *self._row_shape), self._dtype)
        self._file.seek(chosen.start * self._row_bytes)
        self._file.readinto(rows.reshape(-1).view(np.uint8).data)
        return rows

    def close(self) -> None:
        self._file.close()


class Spool:
    """A store that is written and read like an artifact, and returns exactly what was written."""

    def __init__(self, attributes: Mapping[str, Any], max_bytes: int) -> None:
        self.attributes = attributes
        self._max_bytes = max_bytes
        self._datasets: dict[str, SpooledRows] = {}

    def extend(self, chunk: Mapping[str, np.ndarray]) -> None:
        for name, rows in chunk.items():
            if name not in self._datasets:
                self._datasets[name] = SpooledRows(rows, self._max_bytes)
            self._datasets[name].append(rows)

    def __getitem__(self, name: str) -> SpooledRows:
        return self._datasets[name]

    def close(self) -> None:
        for rows in self._datasets.values():
            rows.close()
