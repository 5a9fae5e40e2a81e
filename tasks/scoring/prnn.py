"""Score a split with each variant of PRNN. Only depth is read: no test video's skeleton is."""

import json
from typing import Any

import numpy as np

from models.classifiers.fusion import expand_classes
from storage.cache.artifacts import read_arrays, read_attributes
from tasks.fitted.model import under_prefix
from tasks.fitted.prnn import PrnnModel
from tasks.scoring.results import SplitResult
from tasks.stages.prnn import last_stage
from tasks.stages.prnn_stage import PrnnStage
from tasks.stages.stage import Stage

_MOMENTS = np.linspace(0, 1, 21)  # The confidence is reported at these fractions of a sequence.


def trained_parts(task: Stage) -> list[Stage]:
    job = task.job
    job.check_trainable()
    return [last_stage(task, v, n) for n in job.fitted_splits for v in job.settings.prnn.variants]


def inputs(task: Stage) -> list[Stage]:
    """Return whole stages, so that on Slurm each is one job array."""
    last = [last_stage(task, v, 1) for v in task.job.settings.prnn.variants]
    whole_stages = {task.make_task(type(stage), round=stage.round): None for stage in last}
    return [last[0].depth_stage(), *whole_stages]


def fitted_model(task: Stage, number: int) -> PrnnModel:
    return _model(last_stage(task, task.job.settings.prnn.variants[0], number))


def score(task: Stage, number: int, classes: list[str]) -> tuple[SplitResult, PrnnModel]:
    stages = {v: last_stage(task, v, number) for v in task.job.settings.prnn.variants}
    headline = next(iter(stages.values()))
    videos, models = headline.test_videos(), {v: _model(stage) for v, stage in stages.items()}
    truth = np.array([classes.index(video.label) for video in videos])

    finals: dict[str, np.ndarray] = {}
    confidence = {}
    for variant, stage in stages.items():
        model = models[variant]
        by_video = [
            expand_classes(rows, model.classes, classes) for rows in _predict_frames(stage, model)
        ]
        finals[variant] = np.stack([over_time[-1] for over_time in by_video])
        curves = [
            np.interp(_MOMENTS, np.linspace(0, 1, len(over_time)), over_time[:, label])
            for over_time, label in zip(by_video, truth, strict=True)
        ]
        confidence[variant] = np.mean(curves, axis=0).round(4).tolist()
    histories: dict[str, dict[str, Any]] = {}
    for stage in stages.values():
        histories |= _history(stage)
    scored = SplitResult(
        number,
        len(headline.training_videos()),
        videos,
        truth,
        next(iter(finals.values())),
        by_variant=finals,
        details={"training": histories, "confidence": confidence},
        notes=[note for stage in stages.values() for note in stage.notes()],
    )
    return scored, next(iter(models.values()))


def _model(stage: PrnnStage) -> PrnnModel:
    """Return the stage's model, without the layers that only training uses."""
    classes = read_arrays(stage.path, "classes")["classes"].tolist()
    weights = under_prefix("network.", stage.read_finished() or stage.read_weights())
    return PrnnModel(stage.job.workspace, classes, weights)


def _predict_frames(stage: PrnnStage, model: PrnnModel) -> list[np.ndarray]:
    """For each test video, return the probabilities after each frame that the network takes."""
    job, depth = stage.job, stage.step
    _ = model.network  # It is loaded once, before the threads begin.
    with job.workspace.runtime("fp32").pool() as pool:
        return list(
            pool.map(lambda v: model.predict_frames(job.cache.read(depth, v)), stage.test_videos())
        )


def _history(stage: PrnnStage | None) -> dict[str, dict[str, Any]]:
    """Return the curves of a stage and of those before it, unless their files were deleted."""
    if stage is None or not stage.path.exists():
        return {}
    attributes = read_attributes(stage.path)
    curves = {name: row.tolist() for name, row in read_arrays(stage.path, group="curves").items()}
    held_out = json.loads(attributes["held_out"])
    summary = {"best_epoch": attributes["best_epoch"], "held_out": held_out}
    name = stage.title.replace(f" --split {stage.split}", "")
    return _history(stage.previous_stage()) | {name: summary | curves}
