"""Check that a file is still as it was written, as far as its format can tell."""

import hashlib
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np

from storage.cache.artifacts import finished_size, is_sound
from storage.cache.atomic import read_json

_ENDINGS = {".csv": b"\n", ".html": b"</html>", ".png": b"IEND\xaeB`\x82"}


def is_intact(path: Path) -> bool:
    """Check the whole file, unless it has not changed since this process last checked it."""
    if not finished_size(path):
        return False
    stat = path.stat()
    return _check(path, (stat.st_ino, stat.st_size, stat.st_ctime_ns))


@lru_cache(maxsize=64)
def _check(path: Path, _version: object) -> bool:
    if path.suffix == ".h5":
        return is_sound(path)
    if path.suffix == ".json":
        return read_json(path) is not None
    if path.suffix == ".safetensors":
        return _has_its_digest(path)
    data = path.read_bytes()
    has_holes = path.suffix != ".png" and b"\0" in data  # A failing disk leaves zeros.
    return data.endswith(_ENDINGS[path.suffix]) and not has_holes


def tensors_digest(tensors: Mapping[str, np.ndarray]) -> str:
    """Return the checksum that safetensors lacks, to store in its metadata as `sha256`."""
    return hashlib.sha256(b"".join(tensors[name].tobytes() for name in sorted(tensors))).hexdigest()


def _has_its_digest(path: Path) -> bool:
    from safetensors import SafetensorError, safe_open
    from safetensors.numpy import load_file

    try:
        with safe_open(path, "numpy") as file:
            digest = (file.metadata() or {}).get("sha256")
        return digest is None or digest == tensors_digest(load_file(path))
    except SafetensorError:
        return False
