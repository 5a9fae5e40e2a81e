"""`depth2action clean`: free a run's stages, or the artifacts that its settings do not use."""

import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from configs.errors import Depth2ActionError
from pipeline.cli.flags import add_run_flags, run_flags
from pipeline.cli.sharing import has_unrecorded_maker, shared_files
from pipeline.cli.status import furthest_stage
from pipeline.paper.reproduce import ReproducePaper
from pipeline.reports.console import print_table
from storage.cache.artifacts import FORMAT, read_attributes
from tasks.running.history import format_bytes
from tasks.running.job import Flags, Job
from tasks.running.preflight import find_abandoned_files
from tasks.running.runs import location_of, record_file, recorded_runs
from tasks.running.skips import SKIPS_FOLDER
from tasks.stages.evaluate import Evaluate
from tasks.stages.stage import Stage
from tasks.training import checkpoints

# Results are never cleaned.
STAGE_FOLDERS = [name for name in Stage.folders() if name != Evaluate.folder]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--stages", nargs="+", default=[], metavar="STAGE", help="such as frames depth"
    )
    parser.add_argument("--superseded", action="store_true", help="what these settings do not use")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")
    add_run_flags(parser, needs_dataset=True)
    parser.set_defaults(run=run)


def run(arguments: Namespace) -> None:
    stages = [name for word in arguments.stages for name in word.split(",") if name]
    clean(run_flags(arguments), stages=stages, superseded=arguments.superseded, yes=arguments.yes)


def clean(flags: Flags, *, stages: Sequence[str], superseded: bool, yes: bool) -> None:
    goal, problem = furthest_stage(flags)
    job, parts = goal.job, goal.walk(unfinished_only=False)
    in_order = [part.folder for part in parts if part.folder in STAGE_FOLDERS]
    folders = {name: name for name in (*in_order, *STAGE_FOLDERS, SKIPS_FOLDER)}
    names = {p.task_family.lower(): p.folder for p in parts if p.folder in folders} | folders
    if unknown := [stage for stage in stages if stage.lower() not in names]:
        raise Depth2ActionError(f"No stage {unknown[0]!r} to clean. Valid: {', '.join(folders)}")
    if superseded and problem:
        raise Depth2ActionError(f"Can't tell which artifacts are in use: {problem}")
    chosen = {names[stage.lower()] for stage in stages}

    if superseded:
        parts += _paper_parts(flags)
        current = {path for part in parts for path in _files(part)}
        to_delete = list(_superseded(job, current, chosen or set(STAGE_FOLDERS)))
    else:
        to_delete = [path for part in parts if part.folder in chosen for path in _files(part)]
    for user, shared in shared_files(job, set(filter(Path.exists, to_delete))).items():
        if superseded:
            print(f"Keeping {len(shared):,} files for {user}")
            to_delete = [path for path in to_delete if path not in shared]
        else:
            print(f"{len(shared):,} of these files are shared with {user}")
    if superseded and not chosen:
        to_delete += _outdated_records(job, parts)
    if SKIPS_FOLDER in chosen:
        to_delete += [
            job.cache.skips.record_file(video) for video, _ in job.skipped() if video.file
        ]
    to_delete += find_abandoned_files(job.root, Stage.folders())
    to_delete = [path for path in dict.fromkeys(to_delete) if path.is_file()]
    if not to_delete:
        hint = "" if stages or superseded else " Choose with --stages or --superseded."
        print(f"Nothing to delete.{hint}")
        return

    total = _show(job.root, to_delete)
    if not (yes or (sys.stdin.isatty() and input("Delete these? [y/N] ").lower() in ("y", "yes"))):
        print("Nothing was deleted. Add --yes to delete these.")
        return
    for path in to_delete:
        path.unlink(missing_ok=True)
    for folder in {path.parent for path in to_delete}:
        with suppress(OSError):  # The folder is not empty.
            folder.rmdir()
    print(f"Freed {total}.")


def _files(part: Stage) -> list[Path]:
    return part.artifacts() + part.unfinished_files()


def _outdated_records(job: Job, parts: Sequence[Stage]) -> list[Path]:
    """Return the records of this dataset's other runs, which would go on claiming shared files."""
    current = {record_file(part.job) for part in parts}
    runs = recorded_runs(job.root).items()
    return [f for f, flags in runs if location_of(flags) == job.location and f not in current]


def _paper_parts(flags: Flags) -> list[Stage]:
    """Return the parts of ReproducePaper, if it has been run with these flags."""
    tables = ReproducePaper(**flags._asdict())
    with suppress(Depth2ActionError):
        return tables.walk(unfinished_only=False) if tables.results.exists() else []
    return []


def _superseded(job: Job, current: set[Path], stages: set[str]) -> Iterator[Path]:
    """Yield this dataset's artifacts that these settings don't use, unless they were moved."""
    own = {video.file for video in job.listed}
    others = own - {video.file for video in job.videos}
    for stage in stages & set(STAGE_FOLDERS):
        folder = job.root / stage
        for path in [*folder.rglob("*.h5"), *folder.glob(f"*{checkpoints.SUFFIX}")]:
            if path in current or path.name in others or not path.is_file():
                continue
            try:
                attributes = read_attributes(path)
            except Depth2ActionError:
                continue
            stamp = attributes.get("format"), attributes.get("location")
            if stamp != (FORMAT, path.relative_to(job.root).as_posix()):
                continue
            is_own = attributes["dataset"] == job.cache.dataset
            if is_own or (path.name in own and not has_unrecorded_maker(attributes)):
                yield path


def _show(root: Path, paths: list[Path]) -> str:
    """Print the number and size of the files in each folder. Return the formatted total."""
    files: Counter[Path] = Counter(path.parent for path in paths)
    sizes: Counter[Path] = Counter()
    for path in paths:
        sizes[path.parent] += path.stat().st_size
    print(f"To delete under {root}:\n")
    rows = [(f.relative_to(root), f"{files[f]:,}", format_bytes(sizes[f])) for f in sorted(files)]
    print_table(["Folder", "Files", "Size"], rows)
    print()
    return format_bytes(sizes.total())
