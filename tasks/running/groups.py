"""Find the groups of a dataset that gives none, so that no fold is tested on near-copies."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from configs.errors import BadVideoError, join_first
from configs.settings import Frames
from models.classifiers.folds import join_groups
from storage.cache.atomic import read_json
from storage.cache.integrity import is_intact, write_checked
from storage.cache.keys import derive_key
from storage.datasets.names import people_in_names
from storage.media.header import WHOLE
from tasks.cluster.hardware import available_cores
from tasks.running.progress import log
from tasks.running.video import Video

if TYPE_CHECKING:
    from models.classifiers.scenes import Signature

SCENES_FOLDER = "scenes"
_VERSION = 2
_SAMPLING = Frames(size=48, fps=10)
_FRAMES_SAMPLED = 40
_ADVICE = "To choose the groups yourself, set data.group_pattern or give a manifest's group column."


@dataclass(frozen=True)
class Likeness:
    """Which videos look alike. Each is mapped to the name of the first one like it."""

    scenes: dict[str, str]
    near_copies: dict[str, str]
    has_one_backdrop: bool


class Grouping(NamedTuple):
    videos: list[Video]
    kind: str  # What the folds are by: "person", "scene", "recording" or "".
    note: str


def compare_videos(videos: Sequence[Video], root: Path) -> Likeness:
    """Look at the start of each colour video, unless the work folder remembers the outcome."""
    present = sorted(video for video in videos if video.digest)
    key = derive_key(_VERSION, [(video.name, video.label, video.digest) for video in present])
    file = root / SCENES_FOLDER / f"{key}.json"
    if is_intact(file):
        return Likeness(**read_json(file))
    likeness = _compare(present)
    with suppress(OSError):  # `status` must work on a read-only disk.
        write_checked(file, json.dumps(asdict(likeness)).encode())
    return likeness


def _compare(videos: Sequence[Video]) -> Likeness:
    from models.classifiers.scenes import find_scenes

    log(f"Looking at {len(videos):,} videos for those that share a scene")
    with ThreadPoolExecutor(available_cores()) as threads:
        signatures = zip(videos, threads.map(_read_signature, videos), strict=True)
        readable = {video: signature for video, signature in signatures if signature}
    if not readable:
        return Likeness({}, {}, has_one_backdrop=True)
    found = find_scenes(list(readable.values()), [video.label for video in readable])
    names = [video.name for video in readable]
    scenes, near_copies = (
        {name: names[first] for name, first in zip(names, firsts, strict=True)}
        for firsts in (found.scenes, found.near_copies)
    )
    return Likeness(scenes, near_copies, found.has_one_backdrop)


def _read_signature(video: Video) -> Signature | None:
    from models.classifiers.scenes import signature
    from storage.media.video import decode

    try:
        frames = islice(decode(video.path, _SAMPLING, video.span), _FRAMES_SAMPLED)
        return signature([frame for _, frame in frames])
    except BadVideoError:  # The stage that reads it will say why.
        return None


def by_recording(videos: Sequence[Video]) -> list[Video]:
    """Make a group of each file that is cut into ranges."""
    names = {video.path: video.recording for video in videos if video.span != WHOLE}
    return _grouped(videos, [names.get(video.path, "") for video in videos])


def find_groups(videos: Sequence[Video], likeness: Likeness) -> Grouping:
    """Keep the ranges of a recording together, and with them whatever else is alike."""
    alike = _group_alike(videos, likeness)
    recordings = [video.group for video in by_recording(videos)]
    if not any(recordings):
        return alike
    note = "The ranges of one recording stay on one side."
    roots = join_groups([video.group for video in alike.videos], recordings)
    if alike.kind == "person":
        groups = [alike.videos[root].group or recordings[root] for root in roots]
        return Grouping(_grouped(videos, groups), "person", f"{note} {alike.note}")
    joined = _grouped(videos, [videos[root].recording for root in roots])
    if _can_be_split(joined):
        return Grouping(joined, "recording", f"{note} So do recordings that look alike. {_ADVICE}")
    return Grouping(_grouped(videos, recordings), "recording", f"{note} {_ADVICE}")


def _group_alike(videos: Sequence[Video], likeness: Likeness) -> Grouping:
    """Group by scene. If the scenes tell nothing, group by the person in each clip's name."""
    by_scene = _grouped(videos, [likeness.scenes.get(video.name, "") for video in videos])
    scenes_tell = bool(likeness.scenes) and _can_be_split(by_scene)
    if likeness.has_one_backdrop or not scenes_tell:
        people = people_in_names([v.recording for v in videos], [v.label for v in videos])
        if people and _can_be_split(by_person := _grouped(videos, people)):
            listed = join_first(sorted(set(people) - {""}), max_count=10)
            note = (
                "No groups were given, so these parts of the names were taken for people: "
                f"{listed}. If they are not, the accuracy is for people already seen."
            )
            if unnamed := [video.name for video in by_person if not video.group]:
                note += f" These name no one: {join_first(unnamed)}."
            return Grouping(by_person, "person", f"{note} {_ADVICE}")
    if scenes_tell:
        note = (
            f"No groups were given, so clips that share a scene stay on one side: {len(videos):,} "
            f"clips make {len({v.group or v.name for v in by_scene}):,} groups. "
            "A person who is in several scenes may still be on both sides."
        )
        return Grouping(by_scene, "scene", f"{note} {_ADVICE}")

    note = (
        "No groups were given, and neither scenes nor names tell who is in a clip. "
        "So the accuracy is for people and places already seen."
    )
    firsts = [likeness.near_copies.get(video.name, video.name) for video in videos]
    sizes = Counter(firsts)
    by_copy = _grouped(videos, [first if sizes[first] > 1 else "" for first in firsts])
    if len(sizes) < len(videos) and _can_be_split(by_copy):
        return Grouping(by_copy, "", f"{note} Near-copies stay on one side. {_ADVICE}")
    return Grouping(list(videos), "", f"{note} {_ADVICE}")


def near_copies_across(
    train: Sequence[Video], test: Sequence[Video], likeness: Likeness
) -> dict[str, str]:
    """Return a training video that each test video nearly copies, if any, by their names."""
    first_of = likeness.near_copies
    trained = {first_of[video.name]: video.name for video in train if video.name in first_of}
    return {v.name: trained[first_of[v.name]] for v in test if first_of.get(v.name) in trained}


def _grouped(videos: Sequence[Video], groups: Sequence[str]) -> list[Video]:
    return [video._replace(group=group) for video, group in zip(videos, groups, strict=True)]


def _can_be_split(videos: Sequence[Video]) -> bool:
    """Return whether two classes or more, holding most of the clips, have several groups each."""
    groups = defaultdict(set)
    for video in videos:
        groups[video.label].add(video.group or video.name)
    divided = [video.label for video in videos if len(groups[video.label]) > 1]
    return len(set(divided)) > 1 and 2 * len(divided) > len(videos)
