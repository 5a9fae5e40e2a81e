"""Training videos' descriptors to a stream's classifiers."""

from functools import partial

import numpy as np

from configs.errors import Depth2ActionError
from models.classifier import Classifier, OutOfFold, train_classifier
from models.folds import assign_folds
from storage.artifacts import read_arrays, read_attributes
from tasks.encode import EncodeVideos
from tasks.fitted import FittedStage
from tasks.history import format_bytes
from tasks.parallel import on_cores
from tasks.splits import linked_groups
from tasks.stage import Stage

_WORTH_FORKING = 500  # training videos
_BYTES_PER_PAIR = 55  # of training videos: the Gram matrices, the factor, and LIBLINEAR's copy


class TrainSvm(FittedStage):
    """Train and calibrate linear SVMs on fc6, on conv5 and on the two joined."""

    folder = "svms"
    version = 1

    @property
    def options(self) -> dict[str, object]:
        return self.job.settings.svm.model_dump() | {"seed": self.job.settings.seed}

    def depends_on(self) -> object:
        videos = self.training_videos()
        encoding = self.sibling(EncodeVideos).encoder_name(), EncodeVideos.version
        labels, neighbors = [video.label for video in videos], self.job.settings.codebook.neighbors
        files = [video.file for video in videos] * self.reads.maps.is_aligned  # or the codebook's
        return encoding, neighbors, labels, linked_groups(videos), *files

    def inputs(self) -> list[Stage]:
        return [self.sibling(EncodeVideos)]

    def fit(self) -> None:
        import psutil

        options, videos = self.job.settings.svm, self.training_videos()
        if (needed := _BYTES_PER_PAIR * len(videos) ** 2) > psutil.virtual_memory().total:
            raise Depth2ActionError(
                f"Training on {len(videos):,} videos takes about {format_bytes(needed)} of "
                "memory, more than this machine has. Run this stage on a larger one."
            )
        classes, labels = np.unique([video.label for video in videos], return_inverse=True)
        folds = assign_folds(
            labels.tolist(), linked_groups(videos), options.folds, self.job.settings.seed
        )
        encodings = self.sibling(EncodeVideos)
        codebook = read_attributes(encodings.path)["codebook"]
        descriptors = encodings.read(videos)
        cores = self.job.workspace.share.cores if len(videos) > _WORTH_FORKING else 1
        classifier, held_out = train_classifier(
            descriptors, labels, np.array(folds), options, partial(on_cores, cores=cores)
        )
        with self.create(units="scores", precision="fp32", codebook=codebook) as writer:
            writer.put({"classes": classes, "out_of_fold_labels": held_out.labels})
            writer.put(classifier.arrays, "classifier/")
            writer.put(held_out.probabilities, "out_of_fold/")

    def read(self) -> tuple[list[str], Classifier, OutOfFold]:
        """The classes in the order of the scores, the classifier, and its out-of-fold results."""
        arrays = read_arrays(self.path, "classes", "out_of_fold_labels")
        return (
            arrays["classes"].tolist(),
            Classifier(read_arrays(self.path, group="classifier")),
            OutOfFold(arrays["out_of_fold_labels"], read_arrays(self.path, group="out_of_fold")),
        )
