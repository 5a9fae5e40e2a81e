"""Say what was understood of a dataset, before any work is done on it."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from configs.errors import join_first
from tasks.running.job import Job

_MAX_CLASSES = 25
_MAX_PATHS = 50  # For each reason. The results list them all.


def left_out(job: Job) -> dict[str, str]:
    """Return why each of the dataset's other paths is not used, without our own work folder."""
    own = job.root.resolve()
    return {
        name.encode(errors="replace").decode(): reason
        for name, reason in job.dataset.left_out.items()
        if not (job.location / name).is_relative_to(own)
    }


def describe_dataset(job: Job, *, uses_splits: bool) -> Iterator[str]:
    """Yield lines on the clips, classes, files left out and, for training, splits and groups."""
    sizes = Counter(video.label for video in job.videos if video.label)
    line = f"{job.name}: {len(job.videos):,} videos"
    if sizes:
        listed = (f"{label} ({sizes[label]:,})" for label in sorted(sizes))
        line += f" in {len(sizes):,} classes: {join_first(listed, max_count=_MAX_CLASSES)}"
    yield line
    if missing := [video.name for video in job.videos if not video.file]:
        yield f"Skipping {len(missing):,} whose file is missing: {join_first(missing)}"
    by_reason = defaultdict(list)
    for name, reason in left_out(job).items():
        by_reason[reason].append(name)
    for reason, names in by_reason.items():
        yield f"Left out ({reason}): {join_first(names, max_count=_MAX_PATHS)}"
    if not uses_splits:
        yield from job.dataset.notes
        return

    protocol = job.protocol
    counts = (
        f"split {number} trains on {len(split.train):,} and tests {len(split.test):,}"
        for number, split in protocol.splits.items()
    )
    yield f"Scoring by {protocol.description}: {join_first(counts, separator='; ')}"
    videos = (v for split in protocol.splits.values() for v in (*split.train, *split.test))
    if groups := {video.group.casefold(): video.group for video in videos if video.group}:
        source = f", from {job.dataset.groups_from}" if job.dataset.groups_from else ""
        yield f"{len(groups):,} groups{source}: {join_first(sorted(groups.values()))}"
    yield from protocol.notes
