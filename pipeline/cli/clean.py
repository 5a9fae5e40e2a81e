"""`depth2action clean`: free a run's stages, or the artifacts that its settings do not use."""

import codecs
import os
import sys
from argparse import ArgumentParser, Namespace
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from configs.errors import Depth2ActionError
from pipeline.cli.flags import add_run_flags, run_flags
from pipeline.cli.status import furthest_stage
from pipeline.paper.reproduce import ReproducePaper
from pipeline.reports.console import print_table
from storage.cache.artifacts import FORMAT, read_attributes
from tasks.running.history import format_bytes
from tasks.running.job import Flags, Job
from tasks.running.preflight import find_abandoned_files
from tasks.running.runs import record_run, recorded_runs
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

    own_records, other_runs = _split_records(job)
    if superseded:
        current = {path for part in parts + _paper_parts(flags) for path in _files(part)}
        to_delete = list(_superseded(job, current, chosen or set(STAGE_FOLDERS)))
    else:
        to_delete = [path for part in parts if part.folder in chosen for path in _files(part)]
    for location, shared in _shared_files(other_runs, to_delete).items():
        if superseded:
            print(f"Keeping {len(shared):,} files that runs on {location} use.")
            to_delete = [path for path in to_delete if path not in shared]
        else:
            print(f"Runs on {location} share {len(shared):,} of these files.")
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
    if superseded and not chosen:  # This dataset's other runs no longer lay claim to anything.
        for record in own_records:
            record.unlink(missing_ok=True)
        record_run(job)
    for folder in {path.parent for path in to_delete}:
        with suppress(OSError):  # The folder is not empty.
            folder.rmdir()
    print(f"Freed {total}.")


def _files(part: Stage) -> list[Path]:
    return part.artifacts() + part.unfinished_files()


def _split_records(job: Job) -> tuple[list[Path], list[Flags]]:
    """Return the files that record this dataset's runs, and the flags of other datasets' runs."""
    runs = recorded_runs(job.root)
    own = [file for file, flags in runs.items() if _location(flags) == job.location]
    return own, [flags for file, flags in runs.items() if file not in own]


def _location(recorded: Flags) -> Path:
    return Path(recorded.data_dir or recorded.dataset).resolve()


def _shared_files(runs: Sequence[Flags], paths: Sequence[Path]) -> dict[Path, set[Path]]:
    """Return those of `paths` that these runs use, by their dataset's location."""
    existing = {path for path in paths if path.exists()}
    shared: dict[Path, set[Path]] = defaultdict(set)
    for flags in runs if existing else ():
        shared[_location(flags)] |= _used_by(flags, existing)
    return {location: files for location, files in shared.items() if files}


def _used_by(flags: Flags, paths: set[Path]) -> set[Path]:
    try:
        goal, _ = furthest_stage(flags)
        return paths & {path for part in goal.walk(unfinished_only=False) for path in _files(part)}
    except Depth2ActionError:
        pass
    # Its settings can't be read any more, so it may use any artifact of its videos.
    with suppress(Depth2ActionError):
        files = {video.file for video in Job(flags._replace(config="", set="")).listed}
        return {path for path in paths if path.name in files}
    return set()


def _paper_parts(flags: Flags) -> list[Stage]:
    """Return the parts of ReproducePaper, if it has been run with these flags."""
    tables = ReproducePaper(**flags._asdict())
    with suppress(Depth2ActionError):
        return tables.walk(unfinished_only=False) if tables.results.exists() else []
    return []


def _superseded(job: Job, current: set[Path], stages: set[str]) -> Iterator[Path]:
    """Yield the artifacts that this dataset made, here or before a move, and no longer uses."""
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
            maker = attributes["dataset"]
            was_moved = not os.path.exists(codecs.decode(maker, "unicode_escape"))
            if maker == job.cache.dataset or (was_moved and path.name in own):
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
