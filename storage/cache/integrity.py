"""Check that a file is still as it was written."""

import hashlib
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np

from storage.cache.artifacts import finished_size, is_sound
from storage.cache.atomic import atomic_path, read_json, write_text


def write_checked(path: Path, data: bytes) -> None:
    """Write a file whose format has no checksum, and its digest in a hidden file beside it."""
    write_text(_digest_file(path), hashlib.sha256(data).hexdigest())
    with atomic_path(path) as temporary:
        temporary.write_bytes(data)


def _digest_file(path: Path) -> Path:
    return path.with_name(f".{path.name}.sha256")


def is_intact(path: Path) -> bool:
    """Check the whole file against its checksums."""
    if not finished_size(path):
        return False
    if path.suffix in (".h5", ".safetensors"):
        stat = path.stat()
        return _has_sound_arrays(path, (stat.st_ino, stat.st_size, stat.st_ctime_ns))
    if not _digest_file(path).exists():  # Earlier releases wrote none.
        return path.suffix == ".json" and read_json(path) is not None
    return not has_changed(path)


def has_changed(path: Path) -> bool:
    """Return whether a file differs from what `write_checked` wrote, if it wrote it."""
    if not (path.exists() and _digest_file(path).exists()):
        return False
    return _digest_file(path).read_bytes() != hashlib.sha256(path.read_bytes()).hexdigest().encode()


@lru_cache(maxsize=64)
def _has_sound_arrays(path: Path, _version: object) -> bool:
    """These files are large, so one that has not changed is read only once."""
    return is_sound(path) if path.suffix == ".h5" else _has_its_digest(path)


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
