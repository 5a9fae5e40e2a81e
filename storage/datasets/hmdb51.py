"""HMDB51 (Kuehne et al., 2011): a list for each class and split, of names and flags."""

import re
from dataclasses import replace
from pathlib import Path

from configs.errors import Depth2ActionError, join_first
from storage.datasets.dataset import Clip, Dataset, Download, official_splits, read_lines

_INSTRUCTIONS = """\
Download hmdb51_org.rar and test_train_splits.rar from
https://huggingface.co/datasets/Serrelab/hmdb51
and unpack them there, the class archives inside the first one too, to get CLASS/*.avi and
testTrainMulti_7030_splits/*.txt. If they lie elsewhere, give --data-dir."""
_CLIPS_IN_SPLITS = [5100] * 3


def read_hmdb51(root: Path) -> Dataset:
    download = Download(root, _INSTRUCTIONS)
    lists = {path.name: path for path in download.lists("*_test_split[1-3].txt")}
    if not lists:
        return download.without_lists("split lists")

    splits: dict[int, tuple[list[Clip], list[Clip]]] = {}
    for path in lists.values():
        label, _, number = path.stem.rpartition("_test_split")
        train, test = splits.setdefault(int(number), ([], []))
        for line in read_lines(path):
            if not (match := re.fullmatch(r"(.+?)\s+([012])", line)):
                raise Depth2ActionError(f"{path}: expected a video and 0, 1 or 2, not {line!r}")
            name, flag = match.groups()
            if flag != "0":
                clip = Clip(f"{label}/{name}", download.path(name), label, _source(name, label))
                (train if flag == "1" else test).append(clip)
    dataset = official_splits(splits, _CLIPS_IN_SPLITS)
    labels = sorted({name.rpartition("_test_split")[0] for name in lists})
    expected = [f"{label}_test_split{number}.txt" for label in labels for number in sorted(splits)]
    if missing := [name for name in expected if name not in lists]:
        problem = f"These lists are missing from {root}, and so would their classes be"
        return replace(dataset, untrainable=f"{problem}: {join_first(missing)}")
    unlisted = {Path(path).parent.name for path in download.paths.values()} - {*labels, root.name}
    if unlisted and not dataset.is_complete:
        return replace(dataset, left_out=dict.fromkeys(sorted(unlisted), "a folder with no list"))
    return dataset


def _source(name: str, label: str) -> str:
    """Return the film or web video that a clip was cut from, which is its name up to the class."""
    return name.rpartition(f"_{label}_")[0] or name
