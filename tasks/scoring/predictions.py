"""Each stream's predictions for a split's videos, and any set of those streams fused."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from configs.settings import Rule
from models.classifiers.classifier import RULES
from models.classifiers.fusion import (
    expand_classes,
    fit_inverse_temperature,
    fit_stream_weights,
    fuse_streams,
    softmax,
)
from storage.scores import read_scores
from tasks.fitted.streams import StreamModel
from tasks.stages.after_tuning import ClassifyVideos
from tasks.stages.encode import EncodeVideos
from tasks.stages.stage import Stage
from tasks.stages.svm import TrainSvm


@dataclass(frozen=True)
class Predictions:
    """Probabilities of the training classes, from one stream under one rule."""

    test: np.ndarray
    # These are for the training videos that the classifier never saw, by training index.
    held_out: Mapping[int, np.ndarray]


class SplitPredictions:
    def __init__(self, task: Stage, number: int) -> None:
        settings = task.job.settings
        svms = {
            name: task.make_task(TrainSvm, split=number, stream=name) for name in settings.streams
        }
        first = next(iter(svms.values()))
        self.training, self.videos = first.training_videos(), first.test_videos()
        trained_classes, self._labels = np.unique(
            [v.label for v in self.training], return_inverse=True
        )
        self.trained_classes: list[str] = trained_classes.tolist()
        self.classes = sorted({video.label for video in task.job.usable(task.job.videos)})
        self.truth = np.array([self.classes.index(video.label) for video in self.videos])
        self.models: dict[str, StreamModel] = {}
        self.by_stream = {name: self._from_stream(name, svm) for name, svm in svms.items()}
        if self.videos:
            for name, file in settings.fusion.scores.items():
                self.by_stream[name] = {"early": self._from_file(file, number)}

    def rules(self, names: Sequence[str]) -> list[Rule]:
        """Return the rules that any of these streams has. End-to-end needs all to be fine-tuned."""
        rules = [rule for rule in RULES if any(rule in self.by_stream[name] for name in names)]
        own = [self.by_stream[name] for name in names if name in self.models]
        if own and all("end-to-end" in each for each in own):
            rules.append("end-to-end")
        return rules

    def for_rule(self, name: str, rule: Rule) -> Predictions:
        """Return a stream's predictions. Trajectories and external scores ignore the rule."""
        return self.by_stream[name].get(rule, self.by_stream[name]["early"])

    def weights(self, names: Sequence[str], rule: Rule) -> dict[str, float]:
        """Fit on the videos that all streams held out. A stream with none gets the mean weight."""
        held_out = {name: rows for name in names if (rows := self.for_rule(name, rule).held_out)}
        if not held_out:
            return dict.fromkeys(names, 1 / len(names))
        common = sorted(set.intersection(*map(set, held_out.values())))
        probabilities = [np.array([rows[video] for video in common]) for rows in held_out.values()]
        found = fit_stream_weights(probabilities, self._labels[common])
        fitted = dict(zip(held_out, found.tolist(), strict=True))
        return {name: fitted.get(name, float(found.mean())) for name in names}

    def fuse(self, names: Sequence[str], rule: Rule) -> np.ndarray:
        """Return the fused probabilities, as (test videos, all classes)."""
        weights = np.array(list(self.weights(names, rule).values()))
        fused = fuse_streams([self.for_rule(name, rule).test for name in names], weights)
        return expand_classes(fused, self.trained_classes, self.classes)

    def _from_stream(self, name: str, svm: TrainSvm) -> dict[Rule, Predictions]:
        encodings = svm.sibling(EncodeVideos)
        encoder = encodings.encoder(encodings, svm)
        classifier, held_out = svm.read()
        self.models[name] = StreamModel(svm.step, encoder, classifier)
        descriptors = encodings.read(self.videos)
        by_rule = {
            rule: Predictions(classifier.probabilities(descriptors, rule), rows)
            for rule, rows in held_out.items()
        }
        if svm.tuning:
            by_file, unseen = svm.sibling(ClassifyVideos).read(), set(svm.tuning.held_out())
            by_rule["end-to-end"] = Predictions(
                np.array([by_file[video.file] for video in self.videos]),
                {n: by_file[v.file] for n, v in enumerate(self.training) if v in unseen},
            )
        return by_rule

    def _from_file(self, file: str, number: int) -> Predictions:
        """Read external scores. If all training videos have one, treat those as out-of-fold."""
        table = read_scores(file)
        names = [video.name for video in self.training]
        test = _logits(
            table.rows([video.name for video in self.videos], number, self.trained_classes)
        )
        if not table.has_all(names, number):
            return Predictions(softmax(test), {})
        training = _logits(table.rows(names, number, self.trained_classes))
        scale = float(training.std()) or 1
        factor = fit_inverse_temperature(training / scale, self._labels) / scale
        return Predictions(softmax(factor * test), dict(enumerate(softmax(factor * training))))


def _logits(scores: np.ndarray) -> np.ndarray:
    """Take the logarithm of scores that look like probabilities, and return others unchanged."""
    are_probabilities = scores.min() >= 0 and scores.sum(axis=1).max() < 1.05
    return np.log(scores + 1e-4) if are_probabilities else scores
