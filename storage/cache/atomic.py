"""Write files atomically, without locks."""

import json
import os
import re
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

_HOST = re.sub(r"[^\w-]", "-", socket.gethostname())
_TEMPORARY = re.compile(r"\.(?P<host>[\w-]+)\.(?P<pid>\d{1,9})\.[0-9a-f]{32}\.partial")
_ABANDONED_SECONDS = 3600


@contextmanager
def atomic_path(path: Path, *, suffix: str = "") -> Iterator[Path]:
    """Yield a temporary name to write to. It is flushed and renamed to `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{_HOST}.{os.getpid()}.{uuid.uuid4().hex}.partial{suffix}")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="replace", newline="")


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content) + "\n")


def read_json(path: Path) -> Any:
    """Return what `write_json` wrote, or None if the file is missing or damaged."""
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError, ValueError:
        return None


def abandoned_files(folder: Path) -> Iterator[Path]:
    """Yield the temporary files below `folder` whose writer has died or been idle for an hour."""
    for parent, _, names in os.walk(folder):
        for name in names:
            if match := _TEMPORARY.fullmatch(name):
                path = Path(parent, name)
                with suppress(FileNotFoundError):  # Its writer may have just finished.
                    idle = time.time() - path.stat().st_mtime > _ABANDONED_SECONDS
                    if idle or (match["host"] == _HOST and _has_died(int(match["pid"]))):
                        yield path


def _has_died(pid: int) -> bool:
    import psutil

    try:
        return bool(psutil.Process(pid).status() == psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return True


def set_aside(path: Path) -> Path:
    """Rename a file to the first free name such as `predictions.old1.csv`, and return that."""
    names = (path.with_stem(f"{path.stem}.old{number}") for number in count(1))
    return path.rename(next(name for name in names if not name.exists()))
