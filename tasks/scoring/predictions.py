"""What each stream says of a split's videos, and any set of streams fused."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from configs.settings import Rule
from models.classifiers.classifier import RULES, Classifier
from models.classifiers.fusion import (
    fit_sharpness,
    fit_stream_weights,
    fuse_streams,
    softmax,
    spread,
)
from storage.scores import read_scores
from tasks.stages.encode import EncodeVideos
from tasks.stages.fine_tune import FineTune
from tasks.stages.stage import Stage
from tasks.stages.svm import TrainSvm
from tasks.steps.stream import Encoder
from tasks.steps.tuned import ClassifyVideos


@dataclass(frozen=True)
class Opinion:
    """Probabilities of the training classes: for the test videos, and for some training videos.

    `held_out` is by position among those, and has only videos that its classifier never saw.
    """

    test: np.ndarray
    held_out: Mapping[int, np.ndarray]


class Opinions:
    """Those of one split, under each rule that a stream has."""

    def __init__(self, task: Stage, number: int) -> None:
        settings = task.job.settings
        svms = {name: task.spawn(TrainSvm, split=number, stream=name) for name in settings.streams}
        first = next(iter(svms.values()))
        self.training, self.videos = first.training_videos(), first.test_videos()
        known, self._labels = np.unique([v.label for v in self.training], return_inverse=True)
        self.known: list[str] = known.tolist()
        self.classes = sorted({video.label for video in task.job.usable(task.job.videos)})
        self.truth = np.array([self.classes.index(video.label) for video in self.videos])
        self.encoders: dict[str, Encoder] = {}
        self.classifiers: dict[str, Classifier] = {}
        self.of: dict[str, dict[Rule, Opinion]] = {n: self._read(n, s) for n, s in svms.items()}
        for name, file in settings.fusion.scores.items():
            self.of[name] = {"early": self._from_file(file, number)}

    def rules(self, names: Sequence[str]) -> list[Rule]:
        """Those that any of them has. End-to-end takes a fine-tuned network for every stream."""
        own = [self.of[name] for name in names if name in self.classifiers]
        rules = [rule for rule in RULES if any(rule in self.of[name] for name in names)]
        return (
            [*rules, "end-to-end"] if own and all("end-to-end" in each for each in own) else rules
        )

    def weights(self, names: Sequence[str], rule: Rule) -> dict[str, float]:
        return dict(zip(names, self._fit(self._voices(names, rule)).tolist(), strict=True))

    def fuse(self, names: Sequence[str], rule: Rule) -> np.ndarray:
        """(test videos, all classes)."""
        voices = self._voices(names, rule)
        fused = fuse_streams([each.test for each in voices], self._fit(voices))
        return spread(fused, self.known, self.classes)

    def _voices(self, names: Sequence[str], rule: Rule) -> list[Opinion]:
        """Trajectories and outside scores have one opinion, which serves under every rule."""
        return [self.of[name].get(rule, self.of[name]["early"]) for name in names]

    def _fit(self, voices: Sequence[Opinion]) -> np.ndarray:
        """On the videos that all have held out. One that has none gets the others' mean weight."""
        fitted = [index for index, each in enumerate(voices) if each.held_out]
        if not fitted:
            return np.full(len(voices), 1 / len(voices))
        common = sorted(set.intersection(*(set(voices[index].held_out) for index in fitted)))
        rows = [np.array([voices[index].held_out[video] for video in common]) for index in fitted]
        found = fit_stream_weights(rows, self._labels[common])
        weights = np.full(len(voices), found.mean())
        weights[fitted] = found
        return weights

    def _read(self, name: str, svm: TrainSvm) -> dict[Rule, Opinion]:
        encodings = svm.sibling(EncodeVideos)
        self.encoders[name] = encodings.encoder(encodings, svm)
        self.classifiers[name], held_out = svm.read()
        descriptors = encodings.read(self.videos)
        opinions = {
            rule: Opinion(self.classifiers[name].probabilities(descriptors, rule), rows)
            for rule, rows in held_out.items()
        }
        if svm.definition.tuned:
            by_file = svm.sibling(ClassifyVideos).read()
            unseen = set(svm.sibling(FineTune).held_out())
            opinions["end-to-end"] = Opinion(
                np.stack([by_file[video.file] for video in self.videos]),
                {n: by_file[v.file] for n, v in enumerate(self.training) if v in unseen},
            )
        return opinions

    def _from_file(self, file: str, number: int) -> Opinion:
        """Its scores of training videos, if it has them all, are taken to be out-of-fold."""
        table = read_scores(file)
        names = [video.name for video in self.training]
        test = _logits(table.rows([video.name for video in self.videos], number, self.known))
        if not table.has_all(names, number):
            return Opinion(softmax(test), {})
        training = _logits(table.rows(names, number, self.known))
        scale = float(training.std()) or 1
        sharpness = fit_sharpness(training / scale, self._labels) / scale
        return Opinion(softmax(sharpness * test), dict(enumerate(softmax(sharpness * training))))


def _logits(scores: np.ndarray) -> np.ndarray:
    """Rows that are never negative and sum to 1 at most are probabilities, perhaps rounded to 0."""
    are_probabilities = scores.min() >= 0 and scores.sum(axis=1).max() < 1.05
    return np.log(scores + 1e-4) if are_probabilities else scores
