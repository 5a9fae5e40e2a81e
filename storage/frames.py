"""Frames inside an artifact: JPEG files end to end, a tenth the size of compressed pixels."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from storage.artifacts import Writer, read_arrays, read_pieces


def write_frames(writer: Writer, frames: Iterable[tuple[float, np.ndarray]], quality: int) -> None:
    """Store (seconds, BGR) frames."""
    remaining, end = iter(frames), 0
    writer.append("offsets", np.zeros(1, np.int64), compress=False, chunk_rows=256)
    while chunk := list(islice(remaining, 32)):
        options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
        files = [cv2.imencode(".jpg", frame, options)[1].ravel() for _, frame in chunk]
        ends = end + np.cumsum([len(file) for file in files])
        end = ends[-1]
        writer.append("jpeg", np.concatenate(files), compress=False, chunk_rows=2**14)
        writer.append("offsets", ends)
        writer.append("seconds", np.array([at for at, _ in chunk]), compress=False, chunk_rows=256)


def read_frames(path: Path, indices: Iterable[int] | None = None) -> Iterator[np.ndarray]:
    """Yield frames as RGB: those at `indices`, or all."""
    offsets = read_arrays(path, "offsets")["offsets"]
    wanted = range(len(offsets) - 1) if indices is None else indices
    for file in read_pieces(path, "jpeg", (slice(offsets[i], offsets[i + 1]) for i in wanted)):
        yield np.asarray(cv2.imdecode(file, cv2.IMREAD_COLOR_RGB))
