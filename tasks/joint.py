"""The descriptors of all fused streams to one SVM."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from configs.errors import DamagedArtifactError, Depth2ActionError
from configs.settings import Settings
from models.classifier import Classifier, Problem, train_jointly
from storage.artifacts import read_arrays, read_attributes, read_group
from tasks.encode import EncodeVideos
from tasks.fitted import OneFit
from tasks.stage import Stage
from tasks.step import Step
from tasks.svm import TrainSvm


def joined_sets(settings: Settings) -> list[tuple[str, ...]]:
    """The fused streams and, to tell what depth adds, those of them that see none."""
    fused = settings.fused_streams if settings.fusion.descriptors == "joint" else ()
    others = tuple(name for name in fused if not settings.streams[name].sees_depth)
    return [each for each in dict.fromkeys([fused, others]) if each]


class TrainJointSvm(OneFit):
    """Under `fusion.descriptors=joint`, train one SVM on all fused streams' descriptors."""

    folder = "joint"
    version = 1
    prefix = ""

    def parts(self) -> list[Self]:
        if not joined_sets(self.job.settings):
            if self.is_root:
                raise Depth2ActionError("TrainJointSvm is for --set fusion.descriptors=joint")
            return []
        return super().parts()

    @property
    def reads(self) -> Step:
        return self._svms()[0].reads

    @property
    def options(self) -> dict[str, object]:
        return self._svms()[0].options | {"sets": joined_sets(self.job.settings)}

    def depends_on(self) -> object:
        return [svm.path.name for svm in self._svms()]

    def inputs(self) -> list[Stage]:
        return [svm.sibling(EncodeVideos) for svm in self._svms()]

    def fit(self) -> None:
        videos = self.training_videos()
        read = {str(svm.stream): svm.sibling(EncodeVideos).read(videos) for svm in self._svms()}
        with self.create(units="scores", precision="fp32", codebook=self._codebooks()) as writer:
            for number, names in enumerate(joined_sets(self.job.settings)):
                streams = {name: read[name] for name in names}
                parts, held_out = train_jointly(streams, self._problem(names))
                writer.put({"out_of_fold": held_out}, f"set{number}/")
                for name, classifier in parts.items():
                    writer.put(classifier.arrays, f"set{number}/classifier/{name}/")

    def read(self, names: Sequence[str]) -> tuple[dict[str, Classifier], dict[int, np.ndarray]]:
        """Each stream's part of the SVM, and some training videos' out-of-fold probabilities."""
        if read_attributes(self.path)["codebook"] != self._codebooks():
            raise DamagedArtifactError(self.path, "was made with a codebook since replaced")
        group = f"set{joined_sets(self.job.settings).index(tuple(names))}"
        parts = {n: Classifier(read_group(self.path, f"{group}/classifier/{n}")) for n in names}
        (rows,) = read_arrays(self.path, "out_of_fold", group=group).values()
        scored = np.flatnonzero(self._problem(names).scored).tolist()
        return parts, dict(zip(scored, rows, strict=True))

    def _svms(self) -> list[TrainSvm]:
        names = self.job.settings.fused_streams
        return [self.spawn(TrainSvm, split=self.split, stream=name) for name in names]

    def _problem(self, names: Sequence[str]) -> Problem:
        """A fine-tuned stream's, if any is, as fewer videos may calibrate it."""
        own = [svm for svm in self._svms() if svm.stream in names]
        return max(own, key=lambda svm: svm.definition.tuned).problem()

    def _codebooks(self) -> str:
        """Those under which the encodings were made."""
        encodings = (svm.sibling(EncodeVideos).path for svm in self._svms())
        return " ".join(read_attributes(path)["codebook"] for path in encodings)
