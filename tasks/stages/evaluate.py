"""Score every split's test videos, and save the results and the model."""

import json
from collections.abc import Callable
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Protocol

import numpy as np

from configs.errors import with_reasons
from models.streams import deciding_settings
from storage.cache.artifacts import FORMAT_VERSION, create
from storage.cache.integrity import is_intact
from storage.cache.keys import derive_key, file_digest
from storage.scores import read_scores
from tasks.fitted.model import SplitModel
from tasks.fitted.model_file import resolved_settings, write_model
from tasks.running import history
from tasks.running.groups import near_copies_across
from tasks.running.repair import keep_copy, write_result
from tasks.running.splits import ALL_CLIPS
from tasks.running.summary import left_out
from tasks.scoring import prnn as prnn_scoring
from tasks.scoring import streams as stream_scoring
from tasks.scoring.results import SplitResult, predictions_csv, summarize, without_videos
from tasks.stages.stage import Stage

_VERSION = 3


class Scoring(Protocol):
    """The functions of a method's scoring module. `trained_parts` are those with the models."""

    def trained_parts(self, task: Stage) -> list[Stage]: ...
    def inputs(self, task: Stage) -> list[Stage]: ...
    def fitted_model(self, task: Stage, number: int) -> SplitModel: ...
    def score(
        self, task: Stage, number: int, classes: list[str]
    ) -> tuple[SplitResult, SplitModel]: ...


_METHODS: dict[str, Scoring] = {"svm": stream_scoring, "prnn": prnn_scoring}


class Evaluate(Stage):
    """Write results.json, predictions.csv, scores.h5 and model.h5 to a folder under results/."""

    folder = "results"
    unit = "file"

    @property
    def slurm_section(self) -> str:  # type: ignore[override]
        return "network" if self.job.settings.method == "prnn" else "fit"

    @property
    def scoring(self) -> Scoring:
        return _METHODS[self.job.settings.method]

    @property
    def results(self) -> Path:
        """The run's folder."""
        job = self.job

        def derive() -> Path:
            models = [part.artifacts()[0].name for part in self.scoring.trained_parts(self)]
            tests = [[v.name for v in split.test] for split in job.protocol.splits.values()]
            videos = [(video.name, video.label, video.group, video.digest) for video in job.videos]
            skipped = [video.name for video, _ in job.skipped()]
            key = derive_key(
                _VERSION,
                deciding_settings(job.settings),
                models,
                tests,
                videos,
                skipped,
                job.protocol.notes,
                left_out(job),
                *self._external_score_digests(),
            )
            return job.root / self.folder / f"{job.name}-{key}"

        return job.workspace.memoize((self.task_id, job.skipped_files()), derive)

    def _external_score_digests(self) -> list[str]:
        """Return the digests of the `fusion.scores` files. Raise early if one is unusable."""
        job = self.job
        tables = list(map(read_scores, job.settings.fusion.scores.values()))
        for table, (number, split) in product(tables, job.protocol.splits.items()):
            names = [video.name for video in job.usable(split.test)]
            listed = [name for name in names if table.has_all([name], number)]
            may_be_skipped = len(names) - len(listed) <= job.settings.data.max_skipped * len(names)
            classes = sorted({video.label for video in job.usable(split.train)})
            table.rows(listed if may_be_skipped else names, number, classes)
        return [file_digest(table.path) for table in tables]

    def inputs(self) -> list[Stage]:
        return self.scoring.inputs(self)

    def artifacts(self) -> list[Path]:
        names = ("model.h5", "scores.h5", "predictions.csv", "results.json")
        return [self.results / name for name in names]

    def discard(self) -> None:
        for path in self.artifacts():
            keep_copy(path)

    def timing_keys(self) -> list[str]:
        return [self.results.name]

    def remaining(self) -> int:
        """Count the missing or damaged files. No later stage would notice, so read them fully."""
        return sum(not is_intact(path) for path in self.artifacts())

    def work(self, advance: Callable[[], None]) -> None:
        job, folder, missing = self.job, self.results, self.remaining()
        classes = sorted({video.label for video in job.usable(job.videos)})
        with history.timed(job.root, folder.name):
            scored, models = [], {}
            for number in job.protocol.splits:
                split, models[number] = self.scoring.score(self, number, classes)
                scored.append(split)
            if job.protocol.all_clips:
                models[ALL_CLIPS] = self.scoring.fitted_model(self, ALL_CLIPS)
            write_model(folder / "model.h5", job.workspace, models)
            self._write_scores(scored, classes)
            write_result(folder / "predictions.csv", predictions_csv(scored, classes))
        notes = job.protocol.notes + [note for split in scored for note in split.notes]
        if losses := [(video.name, lost) for video, lost in job.losses()]:
            notes.append(f"{len(losses):,} could be read only in part:\n{with_reasons(losses)}")
        results = {
            "format_version": FORMAT_VERSION,
            "version": version("depth2action"),
            "dataset": job.name,
            "protocol": job.protocol.description,
            "videos": len(job.videos),
            **summarize(scored, classes, job.protocol),
            **self._near_copies(scored),
            "skipped": [{"video": video.name, "reason": why} for video, why in job.skipped()],
            "read_in_part": [{"video": name, "reason": lost} for name, lost in losses],
            "left_out": [{"path": name, "reason": why} for name, why in left_out(job).items()],
            "notes": list(dict.fromkeys(notes)),
            "stages": history.usage(self.walk(unfinished_only=False)),
            "settings": resolved_settings(job.workspace),
        }
        write_result(folder / "results.json", json.dumps(results, indent=1) + "\n")
        for _ in range(missing):
            advance()

    def _near_copies(self, scored: list[SplitResult]) -> dict[str, object]:
        """Report the test videos of a user's own split that nearly copy a training video."""
        job = self.job
        if job.protocol.all_clips or job.dataset.official:
            return {}
        (split,) = job.protocol.splits.values()
        pairs = near_copies_across(job.usable(split.train), job.usable(split.test), job.likeness())
        if not pairs:
            return {}
        return {"near_copies": {"videos": pairs, "without": without_videos(scored, pairs)}}

    def _write_scores(self, scored: list[SplitResult], classes: list[str]) -> None:
        settings = deciding_settings(self.job.settings)
        with create(self.results / "scores.h5", stage="scores", settings=settings) as writer:
            writer.put({"classes": np.array(classes)})
            for split in scored:
                names = np.array([video.name for video in split.videos])
                arrays = {
                    "videos": names,
                    "labels": split.truth,
                    "probabilities": split.probabilities,
                }
                writer.put(arrays, f"split{split.number}/")
