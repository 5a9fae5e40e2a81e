"""What is checked once, before any work: the weights are to be had, and the output will fit."""

import shutil
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from configs.errors import Depth2ActionError, some
from storage.cache.atomic import leftovers
from tasks.cluster.hardware import gigaflops_per_second
from tasks.running import history
from tasks.running.progress import say

if TYPE_CHECKING:
    from tasks.running.job import Job
    from tasks.stages.stage import Stage

STAGE_FOLDERS = (
    "frames",
    "flow",
    "depth",
    "normalized",
    "motion",
    "tuned",
    "features",
    "scores",
    "codebooks",
    "encodings",
    "svms",
    "pretrained",
    "learned",
    "refined",
)
_WORTH_ESTIMATING = 1e5  # gigaflops: an hour on a slow core
_OTHER_FOLDERS = ("results", "skipped", "index", "pins", history.FAILURES, history.TIMINGS)


def find_leftovers(root: Path) -> list[Path]:
    return [path for name in STAGE_FOLDERS + _OTHER_FOLDERS for path in leftovers(root / name)]


def preflight(task: Stage) -> None:
    job = task.job
    parts = task.walk(unfinished_only=True)
    for weights in dict.fromkeys(weights for part in parts for weights in part.weights()):
        weights.fetch()

    job.root.mkdir(parents=True, exist_ok=True)
    for path in find_leftovers(job.root):
        path.unlink(missing_ok=True)
    needed, free = sum(part.expected_bytes() for part in parts), shutil.disk_usage(job.root).free
    if needed > free:
        raise Depth2ActionError(
            f"This run needs about {history.format_bytes(needed)} of disk, and {job.root} has "
            f"{history.format_bytes(free)} free. Choose another --work-dir, run `depth2action "
            "clean`, or lower frames.fps, frames.size or depth.map_size."
        )

    say(
        f"{job.name}: {len(job.videos):,} videos. "
        f"About {history.format_bytes(needed)} to write under {job.root}"
    )
    if missing := [video.name for video in job.videos if not video.file]:
        say(f"Skipping {len(missing):,} whose file is missing: {some(missing)}")
    if not hasattr(task, "shard"):
        for note in job.protocol.notes:
            say(note)
    if not job.settings.slurm.enabled:
        _warn_if_long(sum(part.gigaflops() for part in parts), job)
    totals: Counter[tuple[str, str]] = Counter()
    for part in parts:
        totals[part.task_family, part.unit] += part.remaining()
    for (title, unit), total in totals.items():
        job.progress.expect(title, total, unit)


def _warn_if_long(gigaflops: float, job: Job) -> None:
    if gigaflops > _WORTH_ESTIMATING:
        rate, machine = gigaflops_per_second(job.settings.run.device)
        if (hours := gigaflops / rate / 3600) >= 1:
            time = f"{hours / 24:,.0f} days" if hours >= 48 else f"{hours:.1f} hours"
            say(
                f"Fine-tuning and its testing will take roughly {time} on {machine}. To shorten "
                "it, lower the steps under `tuning`, or set data.splits=1. Ctrl-C loses nothing."
            )
            if job.flags.dataset == "hmdb51":
                say(
                    "The paper starts HMDB51 from UCF101's networks instead: see tuning.start_from."
                )
