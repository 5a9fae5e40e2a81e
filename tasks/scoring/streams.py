"""Score a split with its streams' classifiers, fused."""

from typing import Any

from tasks.fitted.model_file import SplitModel, StreamModel
from tasks.scoring.predictions import Opinions
from tasks.scoring.results import Scored, accuracy_of
from tasks.stages.codebook import FitCodebook
from tasks.stages.encode import EncodeVideos
from tasks.stages.fine_tune import FineTune
from tasks.stages.stage import Stage
from tasks.stages.svm import TrainSvm
from tasks.steps.tuned import ClassifyVideos


def trained(task: Stage) -> list[Stage]:
    return list(task.spawn(TrainSvm).parts())


def inputs(task: Stage) -> list[Stage]:
    stages = FineTune, ClassifyVideos, FitCodebook, EncodeVideos, TrainSvm
    return [task.spawn(stage) for stage in stages]


def score(task: Stage, number: int, classes: list[str]) -> tuple[Scored, SplitModel]:
    settings, opinions = task.job.settings, Opinions(task, number)
    own, rule = settings.fused_streams, settings.fusion.descriptors
    fused = [*own, *settings.fusion.scores]
    tunings = {
        name: task.spawn(FineTune, split=number, stream=name)
        for name, stream in settings.streams.items()
        if stream.tuned
    }

    def accuracies(names: list[str]) -> dict[str, float]:
        rules = opinions.rules(names)
        return {each: accuracy_of(opinions.fuse(names, each), opinions.truth) for each in rules}

    facts: dict[str, Any] = {"stream_weights": opinions.weights(fused, rule)}
    if tunings:
        facts["training"] = {name: tuning.curves() for name, tuning in tunings.items()}
    others = [name for name in fused if name not in own or not settings.streams[name].sees_depth]
    scored = Scored(
        number,
        len(opinions.training),
        opinions.videos,
        opinions.truth,
        opinions.fuse(fused, rule),
        figures={"streams": {n: accuracies([n]) for n in opinions.of}, "fused": accuracies(fused)},
        facts=facts,
        without_depth=opinions.fuse(others, rule) if 0 < len(others) < len(fused) else None,
    )
    models = {
        name: StreamModel(
            opinions.encoders[name],
            opinions.classifiers[name],
            weight,
            tunings[name].read_weights() if name in tunings else {},
        )
        for name, weight in opinions.weights(own, rule).items()
    }
    tested = frozenset(video.digest for video in opinions.videos)
    trained = frozenset(video.digest for video in opinions.training if tunings)
    return scored, SplitModel(opinions.known, tested, streams=models, trained=trained)
