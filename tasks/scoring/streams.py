"""Score a split with its streams' classifiers, fused."""

from typing import Any

import numpy as np

from models.classifiers.fusion import expand_classes
from models.streams import sees_depth
from tasks.fitted.streams import FusedModel
from tasks.scoring.predictions import SplitPredictions
from tasks.scoring.results import SplitResult
from tasks.stages.after_tuning import ClassifyVideos
from tasks.stages.codebook import FitCodebook
from tasks.stages.encode import EncodeVideos
from tasks.stages.fine_tune import FineTune
from tasks.stages.stage import Stage
from tasks.stages.svm import TrainSvm


def trained_parts(task: Stage) -> list[Stage]:
    return list(task.make_task(TrainSvm).parts())


def inputs(task: Stage) -> list[Stage]:
    stages = FineTune, ClassifyVideos, FitCodebook, EncodeVideos, TrainSvm
    return [task.make_task(stage) for stage in stages]


def fitted_model(task: Stage, number: int) -> FusedModel:
    return _fuse(task, SplitPredictions(task, number))


def _fuse(task: Stage, split: SplitPredictions) -> FusedModel:
    settings = task.job.settings
    is_tuned = any(stream.tuned for stream in settings.streams.values())
    return FusedModel(
        task.job.workspace,
        split.trained_classes,
        streams={name: split.models[name] for name in settings.fused_streams},
        weights=split.weights(settings.fused_streams, settings.fusion.descriptors),
        trained=frozenset(video.digest for video in split.training if is_tuned),
    )


def score(task: Stage, number: int, classes: list[str]) -> tuple[SplitResult, FusedModel]:
    settings, split = task.job.settings, SplitPredictions(task, number)
    own, rule, model = settings.fused_streams, settings.fusion.descriptors, _fuse(task, split)
    tunings = {
        name: task.make_task(FineTune, split=number, stream=name)
        for name, stream in settings.streams.items()
        if stream.tuned
    }
    fused = [*own, *settings.fusion.scores]
    if settings.fusion.scores:  # Another system's scores can be reported, but not saved.
        headline = split.fuse(fused, rule)
    else:
        by_stream = {name: split.for_rule(name, rule).test for name in own}
        headline = expand_classes(model.fuse(by_stream), model.classes, classes)

    def under_each_rule(names: list[str]) -> dict[str, np.ndarray]:
        return {each: split.fuse(names, each) for each in split.rules(names)}

    details: dict[str, Any] = {"stream_weights": split.weights(fused, rule)}
    if tunings:
        details["training"] = {name: tuning.curves() for name, tuning in tunings.items()}
    no_depth = [name for name in fused if name not in own or not sees_depth(settings.streams[name])]
    by_stream_and_rule = {name: under_each_rule([name]) for name in split.by_stream}
    scored = SplitResult(
        number,
        len(split.training),
        split.videos,
        split.truth,
        headline,
        by_rule={"streams": by_stream_and_rule, "fused": under_each_rule(fused)},
        details=details,
        without_depth=split.fuse(no_depth, rule) if 0 < len(no_depth) < len(fused) else None,
    )
    return scored, model
