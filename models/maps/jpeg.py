"""Frames inside an artifact: JPEG files end to end, a tenth the size of compressed pixels."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from itertools import batched
from pathlib import Path

import cv2
import numpy as np

from storage.cache.artifacts import Writer, read_arrays, read_pieces

_AT_ONCE = 32


def write_frames(writer: Writer, frames: Iterable[tuple[float, np.ndarray]], quality: int) -> None:
    """Store (seconds, BGR) frames."""
    end = 0
    writer.append("offsets", np.zeros(1, np.int64), plain_rows=256)
    for chunk in batched(frames, _AT_ONCE, strict=False):
        options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
        files = [cv2.imencode(".jpg", frame, options)[1].ravel() for _, frame in chunk]
        ends = end + np.cumsum([len(file) for file in files])
        end = ends[-1]
        writer.append("jpeg", np.concatenate(files), plain_rows=2**14)
        writer.append("offsets", ends, plain_rows=256)
        writer.append("seconds", np.array([at for at, _ in chunk]), plain_rows=256)


def read_frames(path: Path, indices: Iterable[int]) -> Iterator[np.ndarray]:
    """Yield the frames at `indices`, as RGB."""
    offsets = read_arrays(path, "offsets")["offsets"]
    return map(_decode, read_pieces(path, "jpeg", (slice(*offsets[i : i + 2]) for i in indices)))


def read_all_frames(path: Path, threads: Executor) -> Iterator[np.ndarray]:
    """Yield every frame as RGB, decoding several at once so as to keep up with a GPU."""
    offsets = read_arrays(path, "offsets")["offsets"]
    runs = [offsets[i : i + _AT_ONCE + 1] for i in range(0, len(offsets) - 1, _AT_ONCE)]
    pieces = read_pieces(path, "jpeg", (slice(run[0], run[-1]) for run in runs))
    for run, files in zip(runs, pieces, strict=True):
        yield from threads.map(_decode, np.split(files, run[1:-1] - run[0]))


def _decode(file: np.ndarray) -> np.ndarray:
    return np.asarray(cv2.imdecode(file, cv2.IMREAD_COLOR_RGB))
