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
    with suppress(OSError):  # the failure may be that the disk is full
        write_json(file, {"reason": reason, "host": socket.gethostname(), "time": when})


def read_failure(file: Path) -> str | None:
    failure = read_json(file)
    return "{reason} (on {host}, {time})".format(**failure) if failure else None


@contextmanager
def timed(root: Path, ledger: str) -> Iterator[None]:
    """Add the block's wall time to a ledger. Each entry is a file, so that no writers meet."""
    start = time.perf_counter()
    try:
        yield
    finally:
        with suppress(OSError):
            entry = root / TIMINGS / ledger / f"{uuid.uuid4().hex}.json"
            write_json(entry, time.perf_counter() - start)


def usage(parts: Iterable[Part]) -> dict[str, Usage]:
    """By stage: the time that its artifacts took, in whichever runs, and their size now."""
    ledgers: dict[str, set[Path]] = defaultdict(set)
    files: dict[str, set[Path]] = defaultdict(set)
    for part in parts:
        ledgers[part.task_family].update(part.job.root / TIMINGS / name for name in part.ledgers())
        files[part.task_family].update(part.artifacts())
    return {
        stage: Usage(
            seconds=sum(read_json(entry) or 0 for book in books for entry in book.glob("*.json")),
            bytes=sum(map(finished_size, files[stage])),
        )
        for stage, books in ledgers.items()
    }


def format_bytes(size: float) -> str:
    power = max((n for n in range(5) if size >= 1000**n), default=0)
    return f"{size / 1000**power:.{min(power, 1)}f} {('B', 'KB', 'MB', 'GB', 'TB')[power]}"
