"""CAD-60 (Sung et al., 2012): 14 activities by four people, each of whom is left out in turn."""

from pathlib import Path

from configs.errors import Depth2ActionError
from storage.datasets.dataset import Clip, Dataset, leave_out, read_lines
from storage.media.files import walk_files

_INSTRUCTIONS = """\
Download CAD-60's four people from http://pr.cs.cornell.edu/humanactivities/data.php
and unpack them there, to get data1/activityLabel.txt, and for each
clip data1/ID/Depth_1.png and data1/ID.txt. If they lie elsewhere, give --data-dir."""
_SEQUENCES = 68


def read_cad60(root: Path) -> Dataset:
    lists = sorted(path for path in walk_files(root) if path.name.lower() == "activitylabel.txt")
    if not lists:
        raise Depth2ActionError(f"No activityLabel.txt in {root}.\n{_INSTRUCTIONS}")
    clips = []
    for path in lists:
        person = path.parent.relative_to(root).as_posix()
        for line in read_lines(path):
            number, _, label = (cell.strip() for cell in line.rstrip(",").partition(","))
            if number == "END":
                break
            if not (number.isdigit() and label):
                raise Depth2ActionError(f"{path}: expected a number and an activity, not {line!r}")
            folder = path.with_name(number.zfill(10))
            joints = folder.with_suffix(".txt")
            name = f"{person}/{folder.name}"
            skeleton = str(joints) if joints.exists() else ""
            clips.append(Clip(name, str(folder), label, person, skeleton))
    people = sorted({clip.group for clip in clips})
    return leave_out(clips, [[person] for person in people], _SEQUENCES)
