"""Recognise actions in new videos, with the model that a run saved."""

import math
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np

from configs.errors import BadVideoError, DamagedArtifactError, Depth2ActionError, some
from models.fusion import fuse_streams, spread
from storage.artifacts import read_arrays
from storage.datasets.dataset import Clip
from storage.keys import content_digests
from storage.media import content_files
from tasks.features import FeaturesStep
from tasks.frames import FramesStep
from tasks.model_file import SplitModel, read_model
from tasks.step import outstanding
from tasks.workspace import Video, Workspace

Activations = Mapping[str, tuple[np.ndarray, np.ndarray]]  # each stream's fc6 and conv5
Descriptors = dict[str, dict[str, np.ndarray]]


@dataclass(frozen=True)
class Prediction:
    """Every class's probability, likeliest first, over a stretch of a video."""

    probabilities: dict[str, float]
    start_seconds: float
    end_seconds: float

    @property
    def label(self) -> str:
        return next(iter(self.probabilities))

    @property
    def probability(self) -> float:
        return self.probabilities[self.label]

    def top(self, count: int = 5) -> list[tuple[str, float]]:
        return list(self.probabilities.items())[:count]


class Recognizer:
    """Takes a video through the same steps as training did, in a temporary folder.

    A run has a model for each split. A new video gets the mean of their probabilities. A video
    that the run tested gets the model of the first split that tested it, which never trained on it.
    """

    def __init__(self, workspace: Workspace, splits: Mapping[int, SplitModel]) -> None:
        self.settings = settings = workspace.settings
        self.classes = sorted({name for split in splits.values() for name in split.classes})
        self._splits = splits
        self._workspace = workspace
        self._streams = {
            name: FeaturesStep.of(self._workspace, stream)
            for name, stream in settings.streams.items()
        }
        weakref.finalize(self, shutil.rmtree, workspace.root, ignore_errors=True)

    @classmethod
    def load(
        cls,
        path: str | Path,
        *,
        split: int | None = None,
        device: Literal["auto", "cpu", "cuda"] = "auto",
    ) -> Self:
        """`path` is a `model.h5` or its results folder. `split` keeps that split's model alone."""
        file = Path(path, "model.h5") if Path(path).is_dir() else Path(path)
        if not file.exists():
            raise Depth2ActionError(f"There is no model at {file}")
        scratch = Path(tempfile.mkdtemp(prefix="depth2action-"))
        try:
            workspace, splits = read_model(file, scratch, device)
            if split is not None and split not in splits:
                raise Depth2ActionError(f"{file} has no split {split}, only: {some(splits)}")
            return cls(workspace, {split: splits[split]} if split else splits)
        except BaseException as error:
            shutil.rmtree(scratch)
            if isinstance(error, DamagedArtifactError):
                raise Depth2ActionError(f"{file} is damaged, or not a model.h5") from error
            raise

    def predict(self, video: str | Path) -> Prediction:
        """Classify a whole video file, or a folder of frames."""
        with self._prepared(video) as (prepared, edges):
            return self._predict(prepared, edges, [None])[0]

    def timeline(
        self, video: str | Path, *, window_seconds: float, step_seconds: float | None = None
    ) -> list[Prediction]:
        """Classify a window every `step_seconds`, which by default is the window's length."""
        step = window_seconds if step_seconds is None else step_seconds
        if not (0 < window_seconds < math.inf and 0.01 <= step < math.inf):
            raise Depth2ActionError(
                f"The window and step must be at least 0.01 s, not {window_seconds} and {step}"
            )
        with self._prepared(video) as (prepared, edges):
            # The last window moves back to end with the video, so that it is as long as the rest.
            latest = max(edges[-1] - window_seconds, 0)
            starts = np.append(np.arange(0, latest - 1e-6, step), latest)
            firsts, stops = np.searchsorted(edges[:-1] + 1e-3, [starts, starts + window_seconds])
            firsts = np.minimum(firsts, len(edges) - 2)
            windows = dict.fromkeys(map(range, firsts, np.maximum(stops, firsts + 1)))
            return self._predict(prepared, edges, list(windows))

    def describe(self, video: str | Path) -> Descriptors:
        """Each stream's unit-length `fc6` and `conv5` (VLAD), under the first split's codebook."""
        with self._prepared(video) as (prepared, _):
            (activations,) = self._activations(prepared, [None])
        return self._describe(next(iter(self._splits.values())), activations)

    @contextmanager
    def _prepared(self, path: str | Path) -> Iterator[tuple[Video, np.ndarray]]:
        """Make the video's maps, and yield it with the times at which its frames begin and end."""
        if not (files := content_files(str(path))):
            raise BadVideoError(f"{path}: there is no such video or folder of frames")
        video = Video.of(Clip(Path(path).name, str(path)), content_digests([files])[0])
        frames = FramesStep.of(self._workspace)
        work = outstanding([s.upstream for s in self._streams.values() if s.upstream], [video])
        try:
            frames.extract(video)
            for step in work:
                list(step.process(step.lacking([video])))
            seconds = read_arrays(frames.path(video), "seconds")["seconds"]
            last = np.diff(seconds).mean() if len(seconds) > 1 else 1 / self.settings.frames.fps
            yield video, np.append(seconds, seconds[-1] + last)
        except BadVideoError as error:
            raise BadVideoError(f"{path}: {error}") from None
        finally:
            for step in work:
                step.path(video).unlink(missing_ok=True)

    def _activations(self, video: Video, windows: Sequence[range | None]) -> Iterator[Activations]:
        def of(step: FeaturesStep) -> Iterator[tuple[np.ndarray, np.ndarray]]:
            samples = ((n, step.sample(video, window)[1]) for n, window in enumerate(windows))
            return ((fc6, conv5) for _, fc6, conv5 in step.activations(samples))

        for found in zip(*map(of, self._streams.values()), strict=True):
            yield dict(zip(self._streams, found, strict=True))

    def _describe(self, model: SplitModel, activations: Activations) -> Descriptors:
        neighbors = self.settings.codebook.neighbors
        return {
            name: stream.codebook.describe(*activations[name], neighbors)
            for name, stream in model.streams.items()
        }

    def _predict(
        self, video: Video, edges: np.ndarray, windows: Sequence[range | None]
    ) -> list[Prediction]:
        splits = list(self._splits.values())
        models = [split for split in splits if video.digest in split.tested][:1] or splits
        predictions = []
        for window, activations in zip(windows, self._activations(video, windows), strict=True):
            mean = np.mean([self._probabilities(model, activations) for model in models], axis=0)
            ranked = {self.classes[i]: float(mean[i]) for i in np.argsort(-mean, kind="stable")}
            start, end = edges[[window.start, window.stop] if window else [0, -1]].round(3).tolist()
            predictions.append(Prediction(ranked, start, end))
        return predictions

    def _probabilities(self, model: SplitModel, activations: Activations) -> np.ndarray:
        each = [
            model.streams[name].classifier.probabilities(
                {key: row[None] for key, row in described.items()}, self.settings.fusion.descriptors
            )
            for name, described in self._describe(model, activations).items()
        ]
        fused = fuse_streams(each, np.array([stream.weight for stream in model.streams.values()]))
        return np.asarray(spread(fused, model.classes, self.classes)[0])
