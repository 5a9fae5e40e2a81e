"""Score a split with its streams' SVMs, fused."""

import numpy as np

from models.classifier import RULES
from models.fusion import fit_stream_weights, fuse_streams, spread
from tasks.codebook import FitCodebook
from tasks.encode import EncodeVideos
from tasks.model_file import SplitModel, StreamModel
from tasks.results import Scored, accuracy_of
from tasks.stage import Stage
from tasks.svm import TrainSvm

ByRule = dict[str, np.ndarray]  # (test videos, classes) under each way of fusing fc6 and conv5


def trained(task: Stage) -> list[Stage]:
    return list(task.spawn(TrainSvm).parts())


def inputs(task: Stage) -> list[Stage]:
    return [task.spawn(FitCodebook), task.spawn(EncodeVideos), task.spawn(TrainSvm)]


def score(task: Stage, number: int, classes: list[str]) -> tuple[Scored, SplitModel]:
    settings = task.job.settings
    fused, headline = settings.fused_streams, settings.fusion.descriptors
    svms = {name: task.spawn(TrainSvm, split=number, stream=name) for name in settings.streams}
    videos = svms[fused[0]].test_videos()

    codebooks, classifiers, held_out = {}, {}, {}
    streams: dict[str, ByRule] = {}
    for name, svm in svms.items():
        encodings = svm.sibling(EncodeVideos)
        codebooks[name] = encodings.encoder(encodings, svm)
        known, classifiers[name], held_out[name] = svm.read()
        descriptors = encodings.read(videos)
        streams[name] = {r: classifiers[name].probabilities(descriptors, r) for r in RULES}
    labels = held_out[fused[0]].labels
    weights = {
        rule: fit_stream_weights([held_out[name].probabilities[rule] for name in fused], labels)
        for rule in RULES
    }
    mixed: ByRule = {r: fuse_streams([streams[n][r] for n in fused], weights[r]) for r in RULES}
    shares = dict(zip(fused, weights[headline].tolist(), strict=True))
    truth = np.array([classes.index(video.label) for video in videos])

    def accuracies(by_rule: ByRule) -> dict[str, float]:
        return {r: accuracy_of(spread(p, known, classes), truth) for r, p in by_rule.items()}

    scored = Scored(
        number,
        len(svms[fused[0]].training_videos()),
        videos,
        truth,
        spread(mixed[headline], known, classes),
        figures={
            "streams": {name: accuracies(by_rule) for name, by_rule in streams.items()},
            "fused": accuracies(mixed),
        },
        facts={"stream_weights": shares},
    )
    models = {n: StreamModel(codebooks[n], classifiers[n], share) for n, share in shares.items()}
    return scored, SplitModel(known, frozenset(video.digest for video in videos), streams=models)
