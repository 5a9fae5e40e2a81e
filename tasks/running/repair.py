"""Recover from damaged artifacts, and avoid overwriting results."""

from collections.abc import Callable
from pathlib import Path

from configs.errors import DamagedArtifactError
from storage.cache.atomic import set_aside
from storage.cache.integrity import write_checked
from tasks.running.progress import log


def with_repair(work: Callable[[], None], rebuild: Callable[[], None]) -> None:
    """Call `work`. If it finds a damaged artifact, delete that, call `rebuild` and try again."""
    deleted = set()
    while True:
        try:
            return work()
        except DamagedArtifactError as error:
            if error.path in deleted:
                raise
            deleted.add(error.path)
            log(f"{error}: rebuilding it")
            error.path.unlink(missing_ok=True)
        rebuild()


def keep_copy(path: Path) -> None:
    """Move a result aside rather than delete it, since the user may have edited it."""
    if path.exists():
        log(f"Keeping the old {path.name} as {set_aside(path)}")


def write_result(path: Path, content: str | bytes) -> None:
    """Write a result. An existing file with different content is moved aside first."""
    data = content.encode(errors="replace") if isinstance(content, str) else content
    if path.exists() and path.read_bytes() != data:
        keep_copy(path)
    write_checked(path, data)
