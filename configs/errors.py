"""Errors that are shown without a traceback, because the message is all that a user needs."""

from collections.abc import Iterable
from pathlib import Path


class Depth2ActionError(Exception):
    """A problem that the user can fix, such as a bad setting or a missing dataset."""


class BadVideoError(Depth2ActionError):
    """A video that no machine could use. The message is the reason."""


class BadFramesError(Depth2ActionError, ValueError):
    """Frames from Python that have the wrong shape or type."""


class DamagedArtifactError(Depth2ActionError):
    """An HDF5 file that has to be made again."""

    def __init__(self, path: Path, problem: str = "is missing or damaged") -> None:
        super().__init__(path, problem)
        self.path = path

    def __str__(self) -> str:
        return "{} {}".format(*self.args)


def with_reasons(skipped: Iterable[tuple[str, str]], *, max_count: int = 10) -> str:
    """List the first few skipped videos with their reasons, one per line."""
    return join_first(
        (f"  {name}: {reason}" for name, reason in skipped), max_count=max_count, separator="\n"
    )


def join_first(items: Iterable[object], *, max_count: int = 5, separator: str = ", ") -> str:
    """Join the first few `items` for a message, and say how many more there are."""
    names = [str(item) for item in items]
    rest = [f"and {len(names) - max_count:,} more"] if len(names) > max_count else []
    return separator.join(names[:max_count] + rest)
