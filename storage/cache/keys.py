"""Cache keys, which are short hashes of everything that decides an artifact's content."""

import hashlib
import json
import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from storage.cache.atomic import read_json, write_json

KEY_LENGTH = 16
# A file that changed this recently could change again and keep its timestamp.
_SETTLING_NS = 2 * 10**9


def derive_key(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:KEY_LENGTH]


def file_digest(path: str | Path) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:KEY_LENGTH]


def content_digests(contents: Sequence[Sequence[str]], index: Path | None = None) -> list[str]:
    """Return a digest for each list of files. The file `index` caches those of unchanged files."""
    known: dict[str, str] = (read_json(index) if index else None) or {}
    now = time.time_ns()
    stamps, settled = [], set()
    for files in contents:
        stats = [os.stat(file) for file in files]
        metadata = [(s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in stats]
        stamp = hashlib.sha256(repr((files, metadata)).encode()).hexdigest()[: 2 * KEY_LENGTH]
        stamps.append(stamp)
        if all(now - stat.st_ctime_ns > _SETTLING_NS for stat in stats):
            settled.add(stamp)

    new = {s: files for s, files in zip(stamps, contents, strict=True) if s not in known}
    with ThreadPoolExecutor(8) as pool:
        known.update(zip(new, pool.map(_content_digest, new.values()), strict=True))
    if index and not settled.isdisjoint(new):
        # `clean` must work on a full disk, and `status` on a read-only one.
        with suppress(OSError):
            write_json(index, {stamp: known[stamp] for stamp in settled})
    return [known[stamp] for stamp in stamps]


def _content_digest(files: Sequence[str]) -> str:
    digests = [file_digest(file) for file in files]
    return digests[0] if len(digests) == 1 else derive_key(digests)
