"""Score a split with each variant of PRNN. Only depth is read: no test video's skeleton is."""

import json
from typing import Any

import numpy as np

from models.classifiers.fusion import expand_classes
from storage.cache.artifacts import read_arrays, read_attributes
from tasks.fitted.model import under_prefix
from tasks.fitted.prnn import PrnnModel
from tasks.scoring.results import Scored, headline_figures
from tasks.stages.prnn import last_stage
from tasks.stages.prnn_stage import PrnnStage
from tasks.stages.stage import Stage

_MOMENTS = np.linspace(0, 1, 21)  # of a sequence, at which the confidence is reported


def trained(task: Stage) -> list[Stage]:
    job = task.job
    job.check_trainable()
    return [last_stage(task, v, n) for n in job.protocol.splits for v in job.settings.prnn.variants]


def inputs(task: Stage) -> list[Stage]:
    """Whole stages, so that on Slurm each is one array."""
    last = [last_stage(task, v, 1) for v in task.job.settings.prnn.variants]
    wholes = {task.spawn(type(stage), round=stage.round): None for stage in last}
    return [last[0].depth_stage(), *wholes]


def score(task: Stage, number: int, classes: list[str]) -> tuple[Scored, PrnnModel]:
    stages = {v: last_stage(task, v, number) for v in task.job.settings.prnn.variants}
    headline = next(iter(stages.values()))
    videos, models = headline.test_videos(), {v: _model(stage) for v, stage in stages.items()}
    truth = np.array([classes.index(video.label) for video in videos])

    finals, confidence = {}, {}
    for variant, stage in stages.items():
        model = models[variant]
        watched = [expand_classes(rows, model.classes, classes) for rows in _watch(stage, model)]
        finals[variant] = np.stack([over_time[-1] for over_time in watched])
        curves = [
            np.interp(_MOMENTS, np.linspace(0, 1, len(over_time)), over_time[:, label])
            for over_time, label in zip(watched, truth, strict=True)
        ]
        confidence[variant] = np.mean(curves, axis=0).round(4).tolist()
    scored = Scored(
        number,
        len(headline.training_videos()),
        videos,
        truth,
        next(iter(finals.values())),
        figures={"variants": {v: headline_figures(p, truth) for v, p in finals.items()}},
        facts={
            "training": {name: told for s in stages.values() for name, told in _history(s).items()},
            "confidence": confidence,
        },
        notes=[note for stage in stages.values() for note in stage.notes()],
    )
    return scored, next(iter(models.values()))


def _model(stage: PrnnStage) -> PrnnModel:
    """It leaves out the layers that only training uses."""
    classes = read_arrays(stage.path, "classes")["classes"].tolist()
    tested = frozenset(video.digest for video in stage.test_videos())
    weights = under_prefix("network.", stage.read_finished() or stage.read_weights())
    return PrnnModel(stage.job.workspace, classes, tested, weights)


def _watch(stage: PrnnStage, model: PrnnModel) -> list[np.ndarray]:
    """For each test video, return the probabilities after each frame that the network takes."""
    job, depth = stage.job, stage.reads
    _ = model.network  # It is loaded once, before the threads begin.
    with job.workspace.runtime("fp32").pool() as pool:
        return list(pool.map(lambda v: model.watch(job.cache.read(depth, v)), stage.test_videos()))


def _history(stage: PrnnStage | None) -> dict[str, dict[str, Any]]:
    """The curves of a stage and of those before it, unless their files have been freed."""
    if stage is None or not stage.path.exists():
        return {}
    attributes = read_attributes(stage.path)
    curves = {name: row.tolist() for name, row in read_arrays(stage.path, group="curves").items()}
    told = {"best_epoch": attributes["best_epoch"], "held_out": json.loads(attributes["held_out"])}
    name = stage.title.replace(f" --split {stage.split}", "")
    return _history(stage.before()) | {name: told | curves}
