"""The checks that run once, before any work."""

import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from configs.errors import Depth2ActionError
from storage.cache.atomic import abandoned_files
from tasks.cluster.hardware import gigaflops_per_second
from tasks.running import history
from tasks.running.groups import SCENES_FOLDER
from tasks.running.job import Job
from tasks.running.part import Part
from tasks.running.progress import log
from tasks.running.runs import RUNS_FOLDER, record_run
from tasks.running.skips import SKIPS_FOLDER
from tasks.running.summary import describe_dataset

_MIN_GIGAFLOPS_TO_ESTIMATE = 1e5  # This is about an hour on a slow core.
_RECORD_FOLDERS = (
    SKIPS_FOLDER,
    RUNS_FOLDER,
    SCENES_FOLDER,
    "index",
    "pins",
    history.FAILURES,
    history.TIMINGS,
)


def find_abandoned_files(root: Path, stage_folders: Sequence[str]) -> list[Path]:
    """Return the abandoned temporary files. The work folder may hold the user's folders too."""
    return [
        path for name in (*stage_folders, *_RECORD_FOLDERS) for path in abandoned_files(root / name)
    ]


def preflight(
    job: Job, parts: Sequence[Part], stage_folders: Sequence[str], *, uses_splits: bool
) -> None:
    """Fetch the weights, check the free disk and print the plan for the unfinished `parts`."""
    for line in describe_dataset(job, uses_splits=uses_splits):
        log(line)
    for weights in dict.fromkeys(weights for part in parts for weights in part.weights()):
        weights.fetch()

    job.root.mkdir(parents=True, exist_ok=True)
    record_run(job)
    for path in find_abandoned_files(job.root, stage_folders):
        path.unlink(missing_ok=True)
    needed, free = sum(part.expected_bytes() for part in parts), shutil.disk_usage(job.root).free
    if needed > free:
        raise Depth2ActionError(
            f"This run needs about {history.format_bytes(needed)} of disk, and {job.root} has "
            f"{history.format_bytes(free)} free. Choose another --work-dir, run `depth2action "
            "clean`, or lower frames.fps, frames.size or depth.map_size."
        )

    log(f"About {history.format_bytes(needed)} to write under {job.root}")
    if not job.settings.slurm.enabled:
        _warn_if_long(sum(part.gigaflops() for part in parts), job)
    totals: Counter[tuple[str, str]] = Counter()
    for part in parts:
        totals[part.task_family, part.unit] += part.remaining()
    for (title, unit), total in totals.items():
        job.progress.expect(title, total, unit)


def _warn_if_long(gigaflops: float, job: Job) -> None:
    if gigaflops > _MIN_GIGAFLOPS_TO_ESTIMATE:
        rate, machine = gigaflops_per_second(job.settings.run.device)
        if (hours := gigaflops / rate / 3600) >= 1:
            time = f"{hours / 24:,.0f} days" if hours >= 48 else f"{hours:.1f} hours"
            log(
                f"Fine-tuning and its testing will take roughly {time} on {machine}. To shorten "
                "it, lower the steps under `tuning`, or set data.splits=1. Ctrl-C loses nothing."
            )
            if job.flags.dataset == "hmdb51":
                log(
                    "The paper starts HMDB51 from UCF101's networks instead: see tuning.start_from."
                )
