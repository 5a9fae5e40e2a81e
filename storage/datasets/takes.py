"""Datasets whose files are named by action, subject and take, and whose odd subjects train."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from configs.errors import Depth2ActionError
from storage.datasets.dataset import Clip, Dataset, leave_out
from storage.media.files import walk_files

_NAME = re.compile(r"(a(\d+)_s(\d+)_[et]\d+)_(.+)")


def read_takes(
    root: Path,
    instructions: str,
    *,
    actions: Sequence[str],
    depth: Sequence[str],
    joints: Sequence[str],
    official_count: int,
    left_out: Collection[str] = (),
) -> Dataset:
    """Read the dataset. `depth` and `joints` list file name endings, the preferred one first."""
    takes: dict[tuple[int, int, str], dict[str, Path]] = defaultdict(dict)
    for path in walk_files(root):
        if (match := _NAME.fullmatch(path.name.lower())) and match[1] not in left_out:
            takes[int(match[2]), int(match[3]), match[1]][match[4]] = path

    clips = []
    for (action, subject, _), files in sorted(takes.items()):
        if recordings := [files[ending] for ending in depth if ending in files]:
            path = recordings[0]
            if not 1 <= action <= len(actions):
                raise Depth2ActionError(f"{path}: the actions go from 1 to {len(actions)}")
            skeleton = next((str(files[ending]) for ending in joints if ending in files), "")
            clips.append(Clip(path.name, str(path), actions[action - 1], f"s{subject}", skeleton))
    if not clips:
        raise Depth2ActionError(f"No depth recordings in {root}.\n{instructions}")
    even = {f"s{subject}" for _, subject, _ in takes if subject % 2 == 0}
    return leave_out(clips, [even], official_count)
