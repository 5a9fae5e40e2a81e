"""Find which artifacts the runs on other datasets use, for `clean` to spare."""

import codecs
import json
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from pathlib import Path
from typing import Any

from configs.errors import Depth2ActionError
from pipeline.cli.status import furthest_stage
from storage.cache.artifacts import read_attributes
from storage.cache.atomic import read_json
from tasks.running.job import Flags, Job
from tasks.running.runs import location_of, recorded_runs
from tasks.stages.evaluate import Evaluate
from tasks.stages.videos import ExtractFrames


def shared_files(job: Job, paths: Set[Path]) -> dict[Path, set[Path]]:
    """Return those of `paths` that other runs use, by their dataset or their results folder."""
    if not paths:
        return {}
    shared: dict[Path, set[Path]] = defaultdict(set)
    for flags in recorded_runs(job.root).values():
        if location_of(flags) != job.location:
            shared[location_of(flags)] |= _used_by(flags, paths)
    for results in _unrecorded_results(job):
        with suppress(Depth2ActionError):
            recipes = json.loads(read_attributes(results / "model.h5")["recipes"]).values()
            shared[results] = {p for p in paths if any(_follows(p, each) for each in recipes)}
    return {user: files for user, files in shared.items() if files}


def has_unrecorded_maker(attributes: Mapping[str, Any]) -> bool:
    """Return whether an artifact is from before 0.4, and the dataset that made it still exists."""
    maker = codecs.decode(attributes["dataset"], "unicode_escape")
    return "checksum" not in attributes and os.path.exists(maker)


def _used_by(flags: Flags, paths: Set[Path]) -> set[Path]:
    with suppress(Depth2ActionError):
        goal, _ = furthest_stage(flags)
        if not isinstance(goal, ExtractFrames):
            parts = goal.walk(unfinished_only=False)
            return {p for part in parts for p in part.artifacts() + part.unfinished_files()} & paths
    # Its settings or weights can't be read from here, so it may use any artifact of its videos.
    with suppress(Depth2ActionError):
        files = {video.file for video in Job(flags._replace(config="", set="")).listed}
        return {path for path in paths if path.name in files}
    return set()


def _unrecorded_results(job: Job) -> Iterator[Path]:
    """Yield other datasets' results from before 0.4, which do not say what videos they used."""
    for file in job.root.glob(f"{Evaluate.folder}/*/results.json"):
        match read_json(file):
            case {"dataset": name, "version": "0.1.0" | "0.2.0" | "0.3.0"} if name != job.name:
                yield file.parent


def _follows(artifact: Path, recipe: Mapping[str, object]) -> bool:
    """Return whether an artifact was made by the steps of this recipe, as far as both go."""
    with suppress(Depth2ActionError, KeyError):
        own = json.loads(read_attributes(artifact)["settings"])
        stages = own.keys() & recipe.keys() - {"encodings"}
        return bool(stages) and all(own[stage] == recipe[stage] for stage in stages)
    return False
