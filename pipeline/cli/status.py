"""`depth2action status`: what is done, failed and waiting, and how to rerun what failed."""

from collections import Counter, defaultdict
from pathlib import Path

from configs.errors import Depth2ActionError, with_reasons
from pipeline.reports.console import print_table
from pipeline.run import RunDataset
from storage.cache.artifacts import finished_size
from storage.cache.integrity import is_intact
from tasks.running.history import format_bytes, read_failure
from tasks.running.job import Flags
from tasks.stages.stage import Stage
from tasks.steps.depth import EstimateDepth
from tasks.steps.features import ExtractFeatures
from tasks.steps.frames import ExtractFrames

_COLUMNS = ("done", "waiting", "failed", "freed")


def furthest_stage(flags: Flags) -> tuple[Stage, str]:
    """The last stage whose paths can be derived, and why no later one's can."""
    run = RunDataset(**flags._asdict())
    problem = ""
    _ = run.job.listed  # a dataset that can't be read is an error, not a status
    last_of_videos = EstimateDepth if run.job.settings.method == "prnn" else ExtractFeatures
    for task in (run, run.spawn(last_of_videos)):
        try:
            task.parts()[0].artifacts()
            return task, problem
        except Depth2ActionError as error:
            problem = str(error)
    return run.spawn(ExtractFrames), problem


def show_status(flags: Flags, *, verify: bool) -> None:
    goal, problem = furthest_stage(flags)
    job, parts = goal.job, goal.walk(unfinished_only=False)
    if verify:
        _remove_damaged([path for part in parts for path in part.artifacts()])

    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for part in parts:
        count, files = counts[part.task_family], part.artifacts()
        sizes = [size for size in map(finished_size, files) if size]
        count.update(done=len(sizes), freed=len(files) - len(sizes), bytes=sum(sizes))
    failures = []
    with job.workspace.snapshot():
        unfinished = {  # in files, where a stage counts its training
            part: 1 if part.unfinished_files() else part.remaining()
            for part in goal.walk(unfinished_only=True)
        }
    for part, left in unfinished.items():
        reason = read_failure(part.failure_file)
        counts[part.task_family].update({"failed" if reason else "waiting": left, "freed": -left})
        if reason:
            failures.append(f"{part.title} failed: {reason}\nRerun it with:\n  {part.command}")

    print(f"{job.name}: {len(job.videos):,} videos in {len(job.shards)} shards, under {job.root}\n")
    print_table(
        ["Stage", *(column.capitalize() for column in _COLUMNS), "Disk"],
        (
            [
                stage,
                *(f"{max(count[column], 0):,}" for column in _COLUMNS),
                format_bytes(count["bytes"]),
            ]
            for stage, count in counts.items()
        ),
    )
    if skipped := [(video.name, reason) for video, reason in job.skipped()]:
        print(f"\nSkipped {len(skipped):,}:", with_reasons(skipped, most=20), sep="\n")
    for paragraph in failures:
        print(f"\n{paragraph}")
    if problem:
        print(f"\nThe stages after {goal.task_family} can't run yet: {problem}")
    elif isinstance(goal, RunDataset) and not goal.remaining():
        print(f"\nFinished: {goal.results}")


def _remove_damaged(paths: list[Path]) -> None:
    for path in dict.fromkeys(paths):
        if path.exists() and not is_intact(path):
            path.unlink()
            print(f"Removed, as it was damaged: {path}")
