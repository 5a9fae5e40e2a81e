"""HMDB51 (Kuehne et al., 2011): a list for each class and split, of names and flags."""

import re
from pathlib import Path

from configs.errors import Depth2ActionError
from storage.datasets.dataset import Clip, Dataset, Download, official_splits, read_lines

_INSTRUCTIONS = """\
Download hmdb51_org.rar and test_train_splits.rar from
https://serre-lab.clps.brown.edu/resource/hmdb-a-large-human-motion-database/
and unpack them there, the class archives inside the first one too, to get CLASS/*.avi and
testTrainMulti_7030_splits/*.txt. If they lie elsewhere, give --data-dir."""


def read_hmdb51(root: Path) -> Dataset:
    download = Download(root, _INSTRUCTIONS)
    lists = {path.name: path for path in download.lists("*_test_split[1-3].txt")}
    if not lists:
        return download.without_lists("split lists")

    splits: dict[str, tuple[list[Clip], list[Clip]]] = {}
    for path in lists.values():
        label, _, number = path.stem.rpartition("_test_split")
        train, test = splits.setdefault(number, ([], []))
        for line in read_lines(path):
            if not (match := re.fullmatch(r"(.+?)\s+([012])", line)):
                raise Depth2ActionError(f"{path}: expected a video and 0, 1 or 2, not {line!r}")
            name, flag = match.groups()
            if flag != "0":
                clip = Clip(f"{label}/{name}", download.path(name), label, _source(name, label))
                (train if flag == "1" else test).append(clip)
    return official_splits(splits[number] for number in sorted(splits))


def _source(name: str, label: str) -> str:
    """Return the film or web video that a clip was cut from, which is its name up to the class."""
    return name.rpartition(f"_{label}_")[0] or name
