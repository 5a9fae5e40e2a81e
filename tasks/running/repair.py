"""What happens when work comes upon a damaged artifact."""

from collections.abc import Callable
from pathlib import Path

from configs.errors import DamagedArtifactError
from storage.cache.atomic import set_aside, write_text
from tasks.running.progress import say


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
            say(f"{error}: rebuilding it")
            error.path.unlink(missing_ok=True)
        rebuild()


def keep_copy(path: Path) -> None:
    """Move a result out of the way. What looks like damage to it may be the user's own edit."""
    if path.exists():
        say(f"Keeping the old {path.name} as {set_aside(path)}")


def write_result(path: Path, text: str) -> None:
    """Write a result that a user may have edited, and keep any different one that is there."""
    if path.exists() and path.read_bytes() != text.encode(errors="replace"):
        keep_copy(path)
    write_text(path, text)
