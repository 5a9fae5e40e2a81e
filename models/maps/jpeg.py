"""Store frames as concatenated JPEG files, which take a tenth the space of compressed pixels."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from itertools import batched

import cv2
import numpy as np

from models.rows import Arrays, Output

_FRAMES_PER_CHUNK = 32


def encode_frames(frames: Iterable[tuple[float, np.ndarray]], quality: int) -> Iterator[Arrays]:
    """Turn (seconds, BGR) frames into chunks of the datasets `jpeg`, `offsets` and `seconds`."""
    options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
    ends = np.zeros(1, np.int64)
    yield {"offsets": ends}
    for chunk in batched(frames, _FRAMES_PER_CHUNK, strict=False):
        files = [cv2.imencode(".jpg", frame, options)[1].ravel() for _, frame in chunk]
        ends = ends[-1] + np.cumsum([len(file) for file in files])
        seconds = np.array([at for at, _ in chunk])
        yield {"jpeg": np.concatenate(files), "offsets": ends, "seconds": seconds}


class JpegFrames:
    """Reads what `encode_frames` made as rows of uint8 (height, width, RGB)."""

    def __init__(self, frames: Output) -> None:
        self._bytes = frames["jpeg"]
        self._offsets = frames["offsets"][:]

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, index: int | slice) -> np.ndarray:
        if isinstance(index, slice):
            return np.stack([self[row] for row in range(len(self))[index]])
        row = range(len(self))[index]
        return _decode(self._bytes[self._offsets[row] : self._offsets[row + 1]])

    def decode_all(self, threads: Executor) -> Iterator[np.ndarray]:
        """Yield every frame, decoding several at once in order to keep up with a GPU."""
        for start in range(0, len(self), _FRAMES_PER_CHUNK):
            offsets = self._offsets[start : start + _FRAMES_PER_CHUNK + 1]
            files = np.split(self._bytes[offsets[0] : offsets[-1]], offsets[1:-1] - offsets[0])
            yield from threads.map(_decode, files)


def _decode(file: np.ndarray) -> np.ndarray:
    return np.asarray(cv2.imdecode(file, cv2.IMREAD_COLOR_RGB))
