"""What happened in a work folder: why parts failed, and the time and disk that stages took."""

import socket
import time
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import TypedDict

from configs.errors import Depth2ActionError
from storage.cache.artifacts import finished_size
from storage.cache.atomic import read_json, write_json
from tasks.running.part import Part

FAILURES = "failures"
TIMINGS = "timings"


class Usage(TypedDict):
    seconds: float
    bytes: int


def record_failure(file: Path, error: object) -> None:
    reason = str(error) if isinstance(error, Depth2ActionError | str) else repr(error)
    when = datetime.now().astimezone().isoformat(" ", "seconds")
    with suppress(OSError):  # The failure may be that the disk is full.
        write_json(file, {"reason": reason, "host": socket.gethostname(), "time": when})


def read_failure(file: Path) -> str | None:
    failure = read_json(file)
    return "{reason} (on {host}, {time})".format(**failure) if failure else None


@contextmanager
def timed(root: Path, timing_key: str) -> Iterator[None]:
    """Record the block's wall time under a key. Each entry is a file, so writers never collide."""
    start = time.perf_counter()
    try:
        yield
    finally:
        with suppress(OSError):
            entry = root / TIMINGS / timing_key / f"{uuid.uuid4().hex}.json"
            write_json(entry, time.perf_counter() - start)


def usage(parts: Iterable[Part]) -> dict[str, Usage]:
    """Return each stage's total time, over all runs, and the current size of its artifacts."""
    timing_folders: dict[str, set[Path]] = defaultdict(set)
    files: dict[str, set[Path]] = defaultdict(set)
    for part in parts:
        for key in part.timing_keys():
            timing_folders[part.task_family].add(part.job.root / TIMINGS / key)
        files[part.task_family].update(part.artifacts())
    by_stage = {}
    for stage, paths in files.items():
        entries = [entry for folder in timing_folders[stage] for entry in folder.glob("*.json")]
        seconds = sum(read_json(entry) or 0 for entry in entries)
        by_stage[stage] = Usage(seconds=seconds, bytes=sum(map(finished_size, paths)))
    return by_stage


def format_bytes(size: float) -> str:
    power = max((n for n in range(5) if size >= 1000**n), default=0)
    return f"{size / 1000**power:.{min(power, 1)}f} {('B', 'KB', 'MB', 'GB', 'TB')[power]}"
