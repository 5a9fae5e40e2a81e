"""`depth2action status`: what is done, failed and waiting, and how to rerun what failed."""

from argparse import ArgumentParser, Namespace
from collections import Counter, defaultdict
from pathlib import Path

from configs.errors import Depth2ActionError, with_reasons
from pipeline.cli.flags import add_run_flags, run_flags
from pipeline.reports.console import print_table
from pipeline.run import RunDataset
from storage.cache.artifacts import finished_size
from storage.cache.integrity import is_intact
from storage.tables import to_csv
from tasks.running.history import format_bytes, read_failure
from tasks.running.job import Flags
from tasks.running.progress import log
from tasks.running.repair import keep_copy
from tasks.stages.stage import Artifact, Stage
from tasks.stages.videos import EstimateDepth, ExtractFeatures, ExtractFrames

_COLUMNS = ("done", "waiting", "failed", "freed")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--verify", action="store_true", help="read all artifacts, and remove the damaged"
    )
    parser.add_argument(
        "--files",
        nargs="*",
        metavar="STAGE",
        help="list the artifacts of these stages, or of all, as CSV with what each is of",
    )
    add_run_flags(parser, needs_dataset=True)
    parser.set_defaults(run=run)


def run(arguments: Namespace) -> None:
    goal, problem = furthest_stage(run_flags(arguments))
    parts = goal.walk(unfinished_only=False)
    if arguments.verify:
        _remove_damaged(parts)
    if arguments.files is None:
        _print_status(goal, parts, problem)
    else:
        _print_files(parts, arguments.files)


def furthest_stage(flags: Flags) -> tuple[Stage, str]:
    """Return the last stage whose paths can be derived, and why no later one's can."""
    whole = RunDataset(**flags._asdict())
    problem = ""
    _ = whole.job.listed  # A dataset that can't be read is an error, not a status.
    last_of_videos = EstimateDepth if whole.job.settings.method == "prnn" else ExtractFeatures
    for task in (whole, whole.make_task(last_of_videos)):
        try:
            task.parts()[0].artifacts()
            return task, problem
        except Depth2ActionError as error:
            problem = str(error)
    return whole.make_task(ExtractFrames), problem


def _print_files(parts: list[Stage], stages: list[str]) -> None:
    """Print the artifacts of these stages as CSV. A stage is named by its task or its folder."""
    wanted = {name.lower() for word in stages for name in word.split(",")}
    known = {name.lower() for part in parts for name in (part.task_family, part.folder)}
    if unknown := sorted(wanted - known):
        valid = ", ".join(dict.fromkeys(part.task_family for part in parts))
        raise Depth2ActionError(f"This run has no stage {unknown[0]!r}. It has: {valid}")
    by_stage: dict[str, set[Artifact]] = defaultdict(set)
    for part in parts:
        if not wanted or wanted & {part.task_family.lower(), part.folder}:
            by_stage[part.task_family].update(part.describe_artifacts())
    rows = (
        (stage, *about, int(finished_size(path) > 0), str(path))
        for stage, artifacts in by_stage.items()
        for path, *about in sorted(artifacts, key=lambda each: (each[:0:-1], each.path))
    )
    print(to_csv(("stage", *Artifact._fields[1:], "exists", "path"), rows), end="")


def _print_status(goal: Stage, parts: list[Stage], problem: str) -> None:
    job = goal.job
    files: dict[str, set[Path]] = defaultdict(set)  # Two streams or splits may share a file.
    for part in parts:
        files[part.task_family].update(part.artifacts())
    counts: dict[str, Counter[str]] = {}
    for stage, paths in files.items():
        sizes = [size for size in map(finished_size, paths) if size]
        counts[stage] = Counter(done=len(sizes), freed=len(paths) - len(sizes), bytes=sum(sizes))
    failures = []
    with job.snapshot():
        unfinished = {  # A training stage counts epochs or percent, but makes one file.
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
        print(f"\nSkipped {len(skipped):,}:", with_reasons(skipped, max_count=20), sep="\n")
    for paragraph in failures:
        print(f"\n{paragraph}")
    if problem:
        print(f"\nThe stages after {goal.task_family} can't run yet: {problem}")
    elif isinstance(goal, RunDataset) and not goal.remaining():
        print(f"\nFinished: {goal.results}")


def _remove_damaged(parts: list[Stage]) -> None:
    for path in dict.fromkeys(path for part in parts for path in part.artifacts()):
        if not path.exists() or is_intact(path):
            continue
        if path.suffix == ".h5":
            path.unlink()
            log(f"Removed, as it was damaged: {path}")
        else:
            keep_copy(path)
