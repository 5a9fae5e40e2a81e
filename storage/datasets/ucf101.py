"""UCF101 (Soomro et al., 2012): a training and a test list for each split."""

import re
from pathlib import Path

from storage.datasets.dataset import Clip, Dataset, Download, official_splits, read_lines

_INSTRUCTIONS = """\
Download UCF101.rar and UCF101TrainTestSplits-RecognitionTask.zip from
https://www.crcv.ucf.edu/data/UCF101.php and unpack them there, to get UCF-101/CLASS/*.avi and
ucfTrainTestlist/*.txt. If they lie elsewhere, give --data-dir."""
_CLIPS_IN_SPLITS = [13_320] * 3


def read_ucf101(root: Path) -> Dataset:
    download = Download(root, _INSTRUCTIONS)
    # The detection task's lists have the same names, and cover 24 classes.
    found = [p for p in download.lists("trainlist0[1-3].txt") if "Detection" not in p.parent.name]
    pairs = {
        train.name: (train, train.with_name(train.name.replace("train", "test"))) for train in found
    }
    if not pairs or not all(test.exists() for _, test in pairs.values()):
        return download.without_lists("complete split lists")

    def clips(path: Path) -> list[Clip]:
        names = (line.split()[0] for line in read_lines(path))
        # Test lists carry no label, so it is the folder's name. A group is v_CLASS_gNN.
        return [
            Clip(name, download.path(name), name.partition("/")[0], re.sub(r"_c\d+\..*", "", name))
            for name in names
        ]

    splits = {int(train.stem[-1]): (clips(train), clips(test)) for train, test in pairs.values()}
    return official_splits(splits, _CLIPS_IN_SPLITS)
