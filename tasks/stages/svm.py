"""Train a stream's classifiers on the training videos' descriptors."""

from functools import partial

import numpy as np

from configs.errors import Depth2ActionError
from configs.settings import Rule
from models.classifiers.classifier import RULES, Classifier, SvmTrainer, train_classifier
from models.classifiers.folds import assign_folds
from storage.cache.artifacts import read_arrays, read_attributes
from tasks.cluster.parallel import on_cores
from tasks.running.history import format_bytes
from tasks.running.splits import linked_groups
from tasks.stages.after_features import FeatureStage
from tasks.stages.encode import EncodeVideos
from tasks.stages.stage import Stage

_MAX_SERIAL_VIDEOS = 500  # With more training videos, helper processes pay off.
_BYTES_PER_PAIR = 55  # For each pair of videos: the Gram matrices, the factor and LIBLINEAR's copy.


class TrainSvm(FeatureStage):
    """Train and calibrate linear SVMs on fc6, on conv5 and on the two joined."""

    folder = "svms"
    version = 2

    @property
    def options(self) -> dict[str, object]:
        return self.job.settings.svm.model_dump() | {"seed": self.job.settings.seed}

    def depends_on(self) -> object:
        videos, encodings = self.training_videos(), self.sibling(EncodeVideos)
        labels, encoding = [v.label for v in videos], (encodings.encoder_key(), encodings.version)
        # A codebook's name covers the training files. With no codebook, they are listed here.
        files = [] if encodings.codebook else [video.file for video in videos]
        return encoding, *encodings.options.values(), labels, linked_groups(videos), *files

    def inputs(self) -> list[Stage]:
        return [self.sibling(EncodeVideos)]

    def fit(self) -> None:
        import psutil

        videos = self.training_videos()
        if (needed := _BYTES_PER_PAIR * len(videos) ** 2) > psutil.virtual_memory().total:
            raise Depth2ActionError(
                f"Training on {len(videos):,} videos takes about {format_bytes(needed)} of "
                "memory, more than this machine has. Run this stage on a larger one."
            )
        encodings, trainer = self.sibling(EncodeVideos), self.trainer()
        codebook = read_attributes(encodings.path)["codebook"]
        classifier, held_out = train_classifier(encodings.read(videos), trainer)
        with self.create(units="scores", precision="fp32", codebook=codebook) as writer:
            writer.put({"classes": np.unique([video.label for video in videos])})
            writer.put({"out_of_fold_labels": trainer.labels[trainer.scored]})
            writer.put(classifier.arrays, "classifier/")
            writer.put(held_out, "out_of_fold/")

    def read(self) -> tuple[Classifier, dict[Rule, dict[int, np.ndarray]]]:
        """Return the classifier, and each rule's out-of-fold probabilities by training index."""
        scored = np.flatnonzero(self.trainer().scored).tolist()
        stored = read_arrays(self.path, group="out_of_fold")
        held_out = {r: dict(zip(scored, stored[r], strict=True)) for r in RULES if r in stored}
        return Classifier(read_arrays(self.path, group="classifier")), held_out

    def trainer(self) -> SvmTrainer:
        """Return the trainer. It calibrates on videos held out of fine-tuning, if there are any."""
        videos, settings = self.training_videos(), self.job.settings
        labels = np.unique([video.label for video in videos], return_inverse=True)[1]
        folds = assign_folds(
            labels.tolist(), linked_groups(videos), settings.svm.folds, settings.seed
        )
        held_out = set(self.tuning.held_out() if self.tuning else ())
        unseen = np.array([not held_out or video in held_out for video in videos])
        cores = self.cores if len(videos) > _MAX_SERIAL_VIDEOS else 1
        return SvmTrainer(
            labels, np.array(folds), settings.svm, unseen, partial(on_cores, cores=cores)
        )
