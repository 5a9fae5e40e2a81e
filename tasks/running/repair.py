"""What happens when work comes upon a damaged artifact."""

from collections.abc import Callable

from configs.errors import DamagedArtifactError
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
