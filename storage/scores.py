"""Another system's scores, as a CSV: `video`, an optional `split`, and a column for each class."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from configs.errors import Depth2ActionError, join_first
from storage.media.files import stem
from storage.tables import PATH_COLUMNS, read_table, simplified

type Row = tuple[int, list[str]]  # A row holds its line number and its cells.


@dataclass(frozen=True)
class Scores:
    path: Path
    header: list[str]
    # The keys are the split, or "", and the video's stem.
    by_video: dict[tuple[str, str], list[tuple[str, Row]]]

    def has_all(self, videos: Sequence[str], split: int) -> bool:
        return all(self._find(video, split) for video in videos)

    def rows(self, videos: Sequence[str], split: int, classes: Sequence[str]) -> np.ndarray:
        """Return (videos, classes) scores. Videos are named as in the dataset, or by file name."""
        columns = [self._column(name) for name in classes]
        found = {video: self._find(video, split) for video in videos}
        if missing := [video for video, row in found.items() if not row]:
            raise Depth2ActionError(
                f"{self.path} has no scores, in split {split}, of: {join_first(missing)}"
            )
        rows = [row for video in videos if (row := found[video])]
        for line, count in Counter(line for line, _ in rows).most_common(1):
            if count > 1:
                raise Depth2ActionError(
                    f"{self.path}, line {line}: {count} videos have this name. Add their folders."
                )
        return np.array(
            [[self._number(line, cells[index]) for index in columns] for line, cells in rows]
        )

    def _column(self, name: str) -> int:
        titles = list(enumerate(self.header))
        found = [index for index, title in titles if title.lstrip("'") == name]
        if not found:
            found = [index for index, title in titles if simplified(title) == simplified(name)]
        if len(found) != 1:
            raise Depth2ActionError(f"{self.path} must have one column for the class {name!r}")
        return found[0]

    def _find(self, video: str, split: int) -> Row | None:
        key = _key(video)
        rows = self.by_video.get((str(split), key)) or self.by_video.get(("", key), [])
        matches = [row for name, row in rows if _folders_match(name, video)]
        if any(cells != matches[0][1] for _, cells in matches):
            lines = join_first(line for line, _ in matches)
            raise Depth2ActionError(
                f"{self.path} has different scores for {video}, on lines {lines}"
            )
        return matches[0] if matches else None

    def _number(self, line: int, cell: str) -> float:
        try:
            # Spreadsheets write a decimal comma in much of the world.
            value = float(cell.replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise Depth2ActionError(f"{self.path}, line {line}: {cell!r} is not a score")
        return value


def read_scores(file: str) -> Scores:
    if not (path := Path(file).expanduser()).is_file():
        raise Depth2ActionError(f"fusion.scores names {file}, which is no file")
    columns = {"video": PATH_COLUMNS, "split": ("split",)}
    header, column_indices, rows = read_table(
        path, columns, [{"video"}], "video, and one for each class"
    )
    by_video: dict[tuple[str, str], list[tuple[str, Row]]] = {}
    for line, cells in rows:
        name = cells[column_indices["video"]].lstrip("'").replace("\\", "/")
        split = cells[column_indices["split"]] if "split" in column_indices else ""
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


def _folders_match(given: str, video: str) -> bool:
    """Return whether the two names agree in the trailing folders that both have."""
    folders = (name.casefold().split("/")[-2::-1] for name in (given, video))
    return all(ours == theirs for ours, theirs in zip(*folders, strict=False))
