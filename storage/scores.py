"""Another system's scores, as a CSV: `video`, an optional `split`, and a column for each class."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from configs.errors import Depth2ActionError, some
from storage.media.files import stem
from storage.tables import PATH_COLUMNS, read_table, simplified

type Row = tuple[int, list[str]]  # its line, and its cells


@dataclass(frozen=True)
class Scores:
    path: Path
    header: list[str]
    by_video: dict[tuple[str, str], list[tuple[str, Row]]]  # by split or "", and by stem

    def has_all(self, videos: Sequence[str], split: int) -> bool:
        return all(self._find(video, split) for video in videos)

    def rows(self, videos: Sequence[str], split: int, classes: Sequence[str]) -> np.ndarray:
        """(videos, classes). Videos are named as in the dataset, or by file name alone."""
        columns = [self._column(name) for name in classes]
        found = {video: self._find(video, split) for video in videos}
        if missing := [video for video, row in found.items() if not row]:
            raise Depth2ActionError(
                f"{self.path} has no scores, in split {split}, of: {some(missing)}"
            )
        rows = [row for video in videos if (row := found[video])]
        for line, count in Counter(line for line, _ in rows).most_common(1):
            if count > 1:
                raise Depth2ActionError(
                    f"{self.path}, line {line}: {count} videos have this name. Add their folders."
                )
        return np.array([[self._number(line, cells[at]) for at in columns] for line, cells in rows])

    def _column(self, name: str) -> int:
        found = [at for at, title in enumerate(self.header) if title.lstrip("'") == name] or [
            at for at, title in enumerate(self.header) if simplified(title) == simplified(name)
        ]
        if len(found) != 1:
            raise Depth2ActionError(f"{self.path} must have one column for the class {name!r}")
        return found[0]

    def _find(self, video: str, split: int) -> Row | None:
        key = _key(video)
        rows = self.by_video.get((str(split), key)) or self.by_video.get(("", key), [])
        own = [row for name, row in rows if _ends_alike(name, video)]
        if any(cells != own[0][1] for _, cells in own):
            lines = some(line for line, _ in own)
            raise Depth2ActionError(
                f"{self.path} has different scores for {video}, on lines {lines}"
            )
        return own[0] if own else None

    def _number(self, line: int, cell: str) -> float:
        try:
            value = float(cell.replace(",", "."))  # as a spreadsheet writes it in much of the world
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise Depth2ActionError(f"{self.path}, line {line}: {cell!r} is not a score")
        return value


def read_scores(file: str) -> Scores:
    if not (path := Path(file).expanduser()).is_file():
        raise Depth2ActionError(f"fusion.scores names {file}, which is no file")
    columns = {"video": PATH_COLUMNS, "split": ("split",)}
    header, places, rows = read_table(path, columns, [{"video"}], "video, and one for each class")
    by_video: dict[tuple[str, str], list[tuple[str, Row]]] = {}
    for line, cells in rows:
        name = cells[places["video"]].lstrip("'").replace("\\", "/")
        split = cells[places["split"]] if "split" in places else ""
        if not (
            match := re.fullmatch(
                r"(?:split|fold)?[ _]?(?:0*([1-9]\d*)(?:[.,]0+)?)?", split.lower()
            )
        ):
            raise Depth2ActionError(
                f"{path}, line {line}: the split is {split!r}, not a number from 1 up"
            )
        by_video.setdefault((match[1] or "", _key(name)), []).append((name, (line, cells)))
    return Scores(path, header, by_video)


def _key(name: str) -> str:
    return stem(name).casefold()


def _ends_alike(given: str, video: str) -> bool:
    """Whether the folders that both names have are the same."""
    folders = (name.casefold().split("/")[-2::-1] for name in (given, video))
    return all(ours == theirs for ours, theirs in zip(*folders, strict=False))
