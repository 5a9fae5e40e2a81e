"""The record of which runs have used a work folder, so that `clean` can spare what they share."""

import os
from contextlib import suppress
from pathlib import Path

from storage.cache.atomic import read_json, write_json
from storage.cache.keys import derive_key
from tasks.running.job import Flags, Job

RUNS_FOLDER = "runs"


def _record(job: Job) -> dict[str, str]:
    dataset, _, _, config, overrides = job.flags
    return {"dataset": dataset, "location": str(job.location), "config": config, "set": overrides}


def record_file(job: Job) -> Path:
    return job.root / RUNS_FOLDER / f"{derive_key(_record(job))}.json"


def record_run(job: Job) -> None:
    file, record = record_file(job), _record(job)
    if read_json(file) != record:
        with suppress(OSError):  # A finished run must still print on a read-only disk.
            write_json(file, record)


def recorded_runs(root: Path) -> dict[Path, Flags]:
    """Return the flags of each run whose dataset still exists, by the file of its record."""
    runs = {}
    for file in sorted(root.glob(f"{RUNS_FOLDER}/*.json")):
        match read_json(file):
            case {"dataset": dataset, "location": location, "config": config, "set": overrides}:
                data_dir = "" if os.path.isabs(dataset) else location
                if os.path.exists(location):
                    runs[file] = Flags(dataset, data_dir, str(root), config, overrides)
    return runs


def location_of(recorded: Flags) -> Path:
    return Path(recorded.data_dir or recorded.dataset).resolve()
