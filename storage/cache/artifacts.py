"""HDF5 artifacts: plain, checksummed, written atomically, and read a chunk at a time."""

import io
import json
import math
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from configs.errors import DamagedArtifactError, Depth2ActionError
from storage.cache.atomic import atomic_path

if TYPE_CHECKING:  # `--help`, `status` and a finished rerun do not import h5py.
    import h5py

FORMAT = "depth2action"
FORMAT_VERSION = 1
_DEFLATED = {"compression": 1, "shuffle": True}  # gzip has a checksum of its own.
_MIN_COMPRESSED_BYTES = 512
_CHUNK_BYTES = 2**14
_NUMBERS_CHUNK_BYTES = 2**11  # For short lists, such as each frame's time.
# HDF5 keeps text attributes where its own checksums do not reach, so we add one for these.
_CHECKED_ATTRIBUTES = ("format", "stage", "settings", "recipes", "splits")
_SIGNATURE = b"\x89HDF\r\n\x1a\n"


class _DeferredErrorFile(io.FileIO):
    """A file that hides write errors from HDF5, which cannot close a file after one."""

    error: OSError | None = None

    def write(self, data: Any, /) -> int:
        view = memoryview(data).cast("B")
        written = 0
        with self._deferring_errors():
            while written < len(view):
                written += super().write(view[written:])
        return len(view)

    def truncate(self, size: int | None = None, /) -> int:
        with self._deferring_errors():
            return super().truncate(size)
        return 0

    def raise_any_error(self) -> None:
        if self.error:
            raise self.error

    @contextmanager
    def _deferring_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.error = OSError(error.errno, error.strerror, os.path.dirname(str(self.name)))


def _deflate(row: np.ndarray) -> bytes:
    """Return what HDF5's shuffle and gzip filters would store. This is several times faster."""
    from isal import isal_zlib

    planes = row.ravel().view(np.uint8).reshape(-1, row.itemsize).T
    return isal_zlib.compress(np.ascontiguousarray(planes).data, 1)


class Writer:
    def __init__(self, file: h5py.File, raw_file: _DeferredErrorFile) -> None:
        self._file = file
        self._raw_file = raw_file
        self._datasets: dict[str, h5py.Dataset] = {}

    def annotate(self, **attributes: object) -> None:
        """Set attributes. Those that are not a number or a string are stored as JSON."""
        for name, value in attributes.items():
            plain = isinstance(value, str | int | float)
            self._file.attrs[name] = value if plain else json.dumps(value, sort_keys=True)

    def extend(self, chunk: Mapping[str, np.ndarray]) -> None:
        """Append to several datasets. Rows that are too small to compress share HDF5 chunks."""
        for name, rows in chunk.items():
            row_bytes = rows.itemsize * math.prod(rows.shape[1:])
            if row_bytes >= _MIN_COMPRESSED_BYTES:
                self.append(name, rows)
            else:
                is_numbers = rows.ndim == 1 and row_bytes > 1
                chunk_bytes = _NUMBERS_CHUNK_BYTES if is_numbers else _CHUNK_BYTES
                self.append(name, rows, uncompressed_rows=chunk_bytes // row_bytes)

    def append(self, name: str, rows: np.ndarray, *, uncompressed_rows: int = 0) -> None:
        """Add `rows` along the first axis of the dataset `name`, creating it if needed.

        Each row is compressed separately, unless `uncompressed_rows` gives the length of a chunk.
        """
        if name not in self._datasets:
            row_shape = rows.shape[1:]
            self._datasets[name] = self._file.create_dataset(
                name,
                shape=(0, *row_shape),
                maxshape=(None, *row_shape),
                chunks=(uncompressed_rows or 1, *row_shape),
                dtype=rows.dtype,
                **({"fletcher32": True} if uncompressed_rows else _DEFLATED),
            )
        dataset = self._datasets[name]
        start, *row_shape = dataset.id.shape
        dataset.id.set_extent((start + len(rows), *row_shape))
        if rows.shape[1:] != tuple(row_shape) or rows.dtype != dataset.dtype:
            raise ValueError(f"{name} can't take rows of {rows.dtype} {rows.shape[1:]}")
        if uncompressed_rows:
            dataset[start:] = rows
        else:
            for index, row in enumerate(rows, start):
                dataset.id.write_direct_chunk((index, *(0 for _ in row_shape)), _deflate(row))
        self._raw_file.raise_any_error()

    def put(self, arrays: Mapping[str, np.ndarray | float], prefix: str = "") -> None:
        """Store whole arrays and numbers."""
        import h5py

        for name, value in arrays.items():
            array = np.asarray(value)
            if array.dtype.kind == "U":
                array = np.char.encode(array, "utf-8")
                array = array.view(h5py.string_dtype(length=array.itemsize))
            if array.ndim:
                self._file.create_dataset(prefix + name, data=array, fletcher32=bool(array.size))
            else:  # One number can't take a filter, so it goes in the header, which has a checksum.
                compact = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
                compact.set_layout(h5py.h5d.COMPACT)
                group_name, _, own_name = (prefix + name).rpartition("/")
                group = self._file.require_group(group_name or "/")
                kind, space = h5py.h5t.py_create(array.dtype), h5py.h5s.create(h5py.h5s.SCALAR)
                dataset = h5py.h5d.create(group.id, own_name.encode(), kind, space, compact)
                dataset.write(h5py.h5s.ALL, h5py.h5s.ALL, array)


@contextmanager
def create(path: Path, **attributes: object) -> Iterator[Writer]:
    """Write an artifact. It exists under `path` only once the block has ended without error."""
    import h5py

    with atomic_path(path) as temporary, _DeferredErrorFile(temporary, "w+") as raw_file:
        try:
            # The 1.10 layout is the oldest with checksums on all its metadata.
            with h5py.File(raw_file, "w", libver=("v110", "v110"), rdcc_nbytes=2**18) as file:
                writer = Writer(file, raw_file)
                writer.annotate(format=FORMAT, format_version=FORMAT_VERSION, **attributes)
                writer.annotate(checksum=_checksum(file.attrs))
                yield writer
        finally:
            raw_file.raise_any_error()


def _checksum(attributes: Mapping[str, object]) -> int:
    return zlib.crc32(ascii([attributes.get(name) for name in _CHECKED_ATTRIBUTES]).encode())


def finished_size(path: str | Path) -> int:
    """Return a file's size, or 0 if it is missing or truncated HDF5. Only the header is read."""
    try:
        with open(path, "rb", buffering=0) as file:
            header, size = file.read(36), os.fstat(file.fileno()).st_size
    except FileNotFoundError:
        return 0
    is_whole = header[:8] == _SIGNATURE and int.from_bytes(header[28:], "little") <= size
    return size if is_whole or not str(path).endswith(".h5") else 0


def _open(path: Path) -> h5py.File:
    import h5py

    file = h5py.File(path, "r", locking=False)
    if (version := file.attrs.get("format_version", 0)) > FORMAT_VERSION:
        file.close()
        raise Depth2ActionError(
            f"{path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade depth2action."
        )
    return file


@contextmanager
def _reading(path: Path) -> Iterator[h5py.File]:
    with _errors_as_damage(path), _open(path) as file:
        yield file


@contextmanager
def _errors_as_damage(path: Path) -> Iterator[None]:
    """Report HDF5's errors as damage to the file, unless the machine is at fault."""
    try:
        yield
    except (OSError, KeyError, RuntimeError) as error:
        machine_fault = getattr(error, "errno", None) or "alloc" in str(error)
        if machine_fault and not isinstance(error, FileNotFoundError):
            raise
        raise DamagedArtifactError(path) from error


class Reader:
    """An open artifact, whose datasets are read on demand. It closes when garbage-collected."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with _errors_as_damage(path):
            self.file = _open(path)

    @cached_property
    def attributes(self) -> dict[str, Any]:
        with _errors_as_damage(self.path):
            items = self.file.attrs.items()
            found = {k: v.item() if isinstance(v, np.generic) else v for k, v in items}
        if "checksum" in found and found["checksum"] != _checksum(found):
            raise DamagedArtifactError(self.path)
        return found

    def __getitem__(self, name: str) -> StoredRows:
        with _errors_as_damage(self.path):
            return StoredRows(self.path, self.file[name])


@dataclass(frozen=True)
class StoredRows:
    path: Path
    dataset: h5py.Dataset

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int | slice) -> np.ndarray:
        with _errors_as_damage(self.path):
            return np.asarray(self.dataset[index])


def _datasets(group: h5py.Group) -> dict[str, h5py.Dataset]:
    import h5py

    names: list[str] = []
    group.visit(names.append)
    return {name: group[name] for name in names if isinstance(group[name], h5py.Dataset)}


def read_attributes(path: Path) -> dict[str, Any]:
    return Reader(path).attributes


def read_layout(path: Path) -> dict[str, tuple[tuple[int, ...], np.dtype]]:
    """Return the shape and type of every dataset."""
    with _reading(path) as file:
        return {name: (data.shape, data.dtype) for name, data in _datasets(file).items()}


def read_arrays(path: Path, *names: str, group: str = "/") -> dict[str, np.ndarray]:
    """Read the named datasets of `group`, or all of them if none is named."""
    with _reading(path) as file:
        found = {name: file[group][name] for name in names} if names else _datasets(file[group])
        arrays = {name: np.asarray(data[()]) for name, data in found.items()}
    return {k: np.char.decode(v, "utf-8") if v.dtype.kind == "S" else v for k, v in arrays.items()}


def read_group(path: Path, group: str) -> dict[str, np.ndarray]:
    """Read all the datasets of a group, which is absent from the file if it has none."""
    with _reading(path) as file:
        is_there = group in file
    return read_arrays(path, group=group) if is_there else {}


def read_chunks(path: Path, name: str, size: int) -> Iterator[np.ndarray]:
    """Yield a dataset, `size` rows at a time."""
    rows = Reader(path)[name]
    return (rows[start : start + size] for start in range(0, max(len(rows), 1), size))


def is_sound(path: Path) -> bool:
    """Return whether every checksum in an artifact is correct. This reads the whole file."""
    try:
        read_attributes(path)
        for name, (shape, _) in read_layout(path).items():
            if shape:
                for _ in read_chunks(path, name, max(2**22 // int(np.prod(shape[1:])), 1)):
                    pass
    except DamagedArtifactError:
        return False
    return True
