"""Recognise actions in new videos, with the model that a run saved."""

import math
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal, Self

import numpy as np

from configs.errors import BadVideoError, DamagedArtifactError, Depth2ActionError, some
from models.classifiers.fusion import consensus
from pipeline.judges import Descriptors, PrnnJudge, StreamJudge
from pipeline.live import LiveRecognizer
from pipeline.prediction import Prediction
from storage.cache.artifacts import read_pieces
from tasks.fitted.model_file import SplitModel, read_model
from tasks.steps.depth import depth_step, frame_seconds, reading_step
from tasks.steps.step import outstanding
from tasks.steps.stream import Windows
from tasks.steps.workspace import Video, Workspace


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
        self._judge = PrnnJudge(workspace) if settings.method == "prnn" else StreamJudge(workspace)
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
                raise Depth2ActionError(
                    f"{file} is damaged, or not a model.h5. In a work folder, the command that "
                    "trained it makes it again."
                ) from error
            raise

    def predict(self, video: str | Path) -> Prediction:
        """Classify a whole video file, folder of frames or recording."""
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
            windows = dict.fromkeys(map(range, firsts, np.maximum(stops, firsts + 1), strict=True))
            return self._predict(prepared, edges, list(windows))

    def describe(self, video: str | Path) -> Descriptors:
        """Each stream's unit-length `fc6` and `conv5` (VLAD), or `fisher`, by the first split."""
        if not isinstance(self._judge, StreamJudge):
            raise Depth2ActionError("A PRNN model has no streams to describe")
        with self._prepared(video) as (prepared, _):
            return self._judge.describe(prepared, next(iter(self._splits.values())))

    def live(self) -> LiveRecognizer:
        """For a PRNN model: something to give a sensor's frames to, as they come."""
        return self._live(list(self._splits.values()))

    def follow(self, video: str | Path) -> Iterator[Prediction]:
        """For a PRNN model: the answer after each frame of a video, from the frames so far."""
        self.live()  # so that another model is refused before any work
        with self._prepared(video) as (prepared, edges):
            live, path = (
                self._live(self._models(prepared)),
                depth_step(self._workspace).path(prepared),
            )
            maps = read_pieces(path, "depth", range(len(edges) - 1))
            for depth, end in zip(maps, edges[1:].round(3).tolist(), strict=True):
                yield replace(live.update(depth), end_seconds=end)

    def _live(self, models: Sequence[SplitModel]) -> LiveRecognizer:
        if not isinstance(self._judge, PrnnJudge):
            raise Depth2ActionError(
                "Live prediction needs a model trained with --config prnn or prnn-small. "
                "This one can give a timeline of windows."
            )
        networks = [(self._judge.network(model), model.classes) for model in models]
        return LiveRecognizer(networks, self.classes, self.settings)

    @contextmanager
    def _prepared(self, path: str | Path) -> Iterator[tuple[Video, np.ndarray]]:
        """Make the video's maps, and yield it with the times at which its frames begin and end."""
        video = Video.at(path)
        video = video._replace(file=f"{uuid.uuid4().hex}.h5")  # two calls may overlap in `follow`
        work = outstanding(self._judge.reads, [video])
        try:
            reading_step(self._workspace).extract(video)
            for step in work:
                list(step.process(step.lacking([video])))
            seconds = frame_seconds(self._workspace, video)
            last = np.diff(seconds).mean() if len(seconds) > 1 else 1 / self.settings.frames.fps
            yield video, np.append(seconds, seconds[-1] + last)
        except BadVideoError as error:
            raise BadVideoError(f"{path}: {error}") from None
        finally:
            for step in work:
                step.path(video).unlink(missing_ok=True)

    def _models(self, video: Video) -> list[SplitModel]:
        splits = list(self._splits.values())
        return [split for split in splits if video.digest in split.tested][:1] or splits

    def _predict(self, video: Video, edges: np.ndarray, windows: Windows) -> list[Prediction]:
        models, predictions = self._models(video), []
        for window, rows in zip(windows, self._judge.judge(video, windows, models), strict=True):
            mean = consensus(rows, [model.classes for model in models], self.classes)
            start, end = edges[[window.start, window.stop] if window else [0, -1]]
            predictions.append(Prediction.of(self.classes, mean, start, end))
        return predictions
