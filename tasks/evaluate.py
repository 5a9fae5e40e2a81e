"""Score every split's test videos, and save the results and the model."""

from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import numpy as np

from models.classifier import RULES
from models.fusion import fit_stream_weights, fuse_streams, spread
from storage.artifacts import FORMAT_VERSION, create, finished_size
from storage.atomic import write_json, write_text
from storage.keys import derive_key
from tasks import history
from tasks.codebook import FitCodebook
from tasks.depth import DepthStep
from tasks.encode import EncodeVideos
from tasks.model_file import SplitModel, StreamModel, write_model
from tasks.results import ByRule, Scored, predictions_csv, summarize
from tasks.stage import Stage
from tasks.svm import TrainSvm

_VERSION = 1


class Evaluate(Stage):
    """Write results.json, predictions.csv, scores.h5 and model.h5 to a folder under results/."""

    folder = "results"
    unit = "file"
    needs = "fit"

    @property
    def results(self) -> Path:
        """The run's folder."""
        job = self.job

        def derive() -> Path:
            svms = [svm.path.name for svm in self.spawn(TrainSvm).parts()]
            tests = [[v.name for v in split.test] for split in job.protocol.splits.values()]
            videos = [(video.name, video.label, video.group, video.digest) for video in job.videos]
            skipped = [video.name for video, _ in job.skipped()]
            key = derive_key(
                _VERSION, job.settings.deciding(), svms, tests, videos, skipped, job.protocol.notes
            )
            return job.root / self.folder / f"{job.name}-{key}"

        return job.workspace.once((self.task_id, job.workspace.skipped_files()), derive)

    def inputs(self) -> list[Stage]:
        return [self.spawn(FitCodebook), self.spawn(EncodeVideos), self.spawn(TrainSvm)]

    def artifacts(self) -> list[Path]:
        names = ("model.h5", "scores.h5", "predictions.csv", "results.json")
        return [self.results / name for name in names]

    def ledgers(self) -> list[str]:
        return [self.results.name]

    def remaining(self) -> int:
        return sum(not finished_size(path) for path in self.artifacts())

    def work(self, advance: Callable[[], None]) -> None:
        job, folder, missing = self.job, self.results, self.remaining()
        classes = sorted({video.label for video in job.usable(job.videos)})
        with history.timed(job.root, folder.name):
            scored, models = [], {}
            for number in job.tested_splits():
                split, models[number] = self._score(number, classes)
                scored.append(split)
            write_model(folder / "model.h5", job.workspace, models)
            self._write_scores(scored, classes)
            write_text(folder / "predictions.csv", predictions_csv(scored, classes))
        settings = job.settings.model_dump(mode="json")
        settings["depth"]["size"] = DepthStep.of(job.workspace).size
        dropped = [number for number in job.protocol.splits if number not in models]
        results = {
            "format_version": FORMAT_VERSION,
            "version": version("depth2action"),
            "dataset": job.name,
            "protocol": job.protocol.description,
            "videos": len(job.videos),
            **summarize(scored, classes),
            "skipped": [{"video": video.name, "reason": why} for video, why in job.skipped()],
            "notes": job.protocol.notes + [f"Split {n} had no usable test video." for n in dropped],
            "stages": history.usage(self.walk(unfinished_only=False)),
            "settings": settings,
        }
        write_json(folder / "results.json", results, indent=1)
        for _ in range(missing):
            advance()

    def _score(self, number: int, classes: list[str]) -> tuple[Scored, SplitModel]:
        settings = self.job.settings
        fused, headline = settings.fused_streams, settings.fusion.descriptors
        svms = {name: self.spawn(TrainSvm, split=number, stream=name) for name in settings.streams}
        videos = svms[fused[0]].test_videos()

        codebooks, classifiers, held_out = {}, {}, {}
        streams: dict[str, ByRule] = {}
        for name, svm in svms.items():
            encodings = svm.sibling(EncodeVideos)
            codebooks[name] = svm.sibling(FitCodebook).read(encodings, svm)
            trained, classifiers[name], held_out[name] = svm.read()
            descriptors = encodings.read(videos)
            streams[name] = {r: classifiers[name].probabilities(descriptors, r) for r in RULES}
        labels = held_out[fused[0]].labels
        weights = {
            rule: fit_stream_weights([held_out[name].probabilities[rule] for name in fused], labels)
            for rule in RULES
        }
        mixed: ByRule = {r: fuse_streams([streams[n][r] for n in fused], weights[r]) for r in RULES}
        for by_rule in (mixed, *streams.values()):
            by_rule.update({rule: spread(p, trained, classes) for rule, p in by_rule.items()})
        shares = dict(zip(fused, weights[headline].tolist(), strict=True))

        truth = np.array([classes.index(video.label) for video in videos])
        count = len(svms[fused[0]].training_videos())
        models = {
            name: StreamModel(codebooks[name], classifiers[name], share)
            for name, share in shares.items()
        }
        return (
            Scored(number, count, videos, truth, streams, mixed, mixed[headline], shares),
            SplitModel(trained, models, frozenset(video.digest for video in videos)),
        )

    def _write_scores(self, scored: list[Scored], classes: list[str]) -> None:
        settings = self.job.settings.deciding()
        with create(self.results / "scores.h5", stage="scores", settings=settings) as writer:
            writer.put({"classes": np.array(classes)})
            for split in scored:
                names = np.array([video.name for video in split.videos])
                arrays = {"videos": names, "labels": split.truth, "probabilities": split.chosen}
                writer.put(arrays, f"split{split.number}/")
