"""Folders of RGB-D pairs: `rgb/NAME.jpg` beside `depth/NAME.png`, in 16-bit millimetres."""

from pathlib import Path

import cv2
import numpy as np

from configs.errors import Depth2ActionError, join_first
from storage.media.sequences import image_files


def list_pairs(folder: Path) -> list[tuple[str, str]]:
    colour, depth = (
        {Path(file).stem: file for file in image_files(part)} if part.is_dir() else {}
        for part in (folder / "rgb", folder / "depth")
    )
    if not colour:
        raise Depth2ActionError(
            f"No RGB-D pairs in {folder}: it must hold rgb/NAME.jpg and depth/NAME.png"
        )
    if unpaired := sorted(colour.keys() ^ depth.keys()):
        raise Depth2ActionError(
            f"In {folder}, only one of rgb and depth has: {join_first(unpaired)}"
        )
    return [(colour[name], depth[name]) for name in colour]


def read_pair(files: tuple[str, str]) -> tuple[np.ndarray, np.ndarray]:
    """Return uint8 RGB, and float32 depth in metres with 0 where it is unknown."""
    rgb = cv2.imread(files[0], cv2.IMREAD_COLOR_RGB)
    millimetres = cv2.imread(files[1], cv2.IMREAD_UNCHANGED)
    if rgb is None:
        raise Depth2ActionError(f"{files[0]} is not an image")
    if millimetres is None or millimetres.dtype != np.uint16 or millimetres.ndim != 2:
        raise Depth2ActionError(f"{files[1]} must be a 16-bit grey image, in millimetres")
    return rgb, millimetres.astype(np.float32) / 1000
