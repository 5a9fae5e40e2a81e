"""Recognise actions in new videos, with the model that a run saved."""

import math
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import batched
from pathlib import Path
from typing import Literal, Self

import numpy as np

from configs.errors import BadVideoError, DamagedArtifactError, Depth2ActionError, join_first
from models.classifiers.fusion import expand_classes
from pipeline.live import LiveRecognizer
from pipeline.prediction import Prediction
from storage.media.files import VIDEO_SUFFIXES, content_files, why_no_video
from tasks.fitted.model import SplitModel
from tasks.fitted.model_file import read_model
from tasks.fitted.prnn import PrnnModel
from tasks.fitted.streams import FusedModel
from tasks.running.progress import log
from tasks.running.splits import ALL_CLIPS
from tasks.steps.chain import Chain
from tasks.steps.depth import depth_step, reading_step
from tasks.steps.stream import Windows

type PathOrFrames = str | os.PathLike[str] | Iterable[np.ndarray]

_WINDOWS_AT_ONCE = 64  # Their features are held in memory together.


@dataclass(frozen=True)
class _Clip:
    chain: Chain
    edges: np.ndarray  # The times at which its frames begin, and at which the last one ends.


class Recognizer:
    """Take a clip through the same steps as training did, with no work folder.

    A clip is the path of a video, a folder of frames or a recording. Or it is the frames, as an
    array or any iterable: uint8 (frames, height, width, RGB), or for a sensor's model (frames,
    height, width). `fps` is then their rate, by default 30, or for depth the model's `frames.fps`.

    After cross-validation, the answer is that of the model fitted on all clips. After several
    official splits, it is the mean of their models' probabilities.
    """

    def __init__(self, splits: Mapping[int, SplitModel]) -> None:
        self._models = [splits[ALL_CLIPS]] if ALL_CLIPS in splits else list(splits.values())
        self._workspace = self._models[0].workspace
        self.settings = self._workspace.settings
        self.classes = sorted({name for model in self._models for name in model.classes})

    @classmethod
    def load(
        cls,
        path: str | Path,
        *,
        split: int | None = None,
        device: Literal["auto", "cpu", "cuda"] = "auto",
    ) -> Self:
        """Load a `model.h5` or its results folder. `split` keeps only that split's model."""
        file = Path(path, "model.h5") if Path(path).is_dir() else Path(path)
        if not file.exists():
            raise Depth2ActionError(f"There is no model at {file}")
        if file.suffix.lower() in VIDEO_SUFFIXES:
            raise Depth2ActionError(f"{file} is a video, not a model. The model comes first.")
        scratch = Path(tempfile.mkdtemp(prefix="depth2action-"))
        try:
            splits = read_model(file, scratch, device)
            if split is not None and split not in splits:
                raise Depth2ActionError(f"{file} has no split {split}, only: {join_first(splits)}")
        except BaseException as error:
            shutil.rmtree(scratch)
            if isinstance(error, DamagedArtifactError):
                raise Depth2ActionError(
                    f"{file} is damaged, or not a model.h5. In a work folder, the command that "
                    "trained it makes it again."
                ) from error
            raise
        recognizer = cls(splits if split is None else {split: splits[split]})
        weakref.finalize(recognizer, shutil.rmtree, scratch, ignore_errors=True)
        return recognizer

    def predict(self, video: PathOrFrames, *, fps: float | None = None) -> Prediction:
        """Classify a whole clip."""
        with self._open(video, fps) as clip:
            return self._predict(clip, [None])[0]

    def timeline(
        self,
        video: PathOrFrames,
        *,
        window_seconds: float,
        step_seconds: float | None = None,
        fps: float | None = None,
    ) -> list[Prediction]:
        """Classify a window every `step_seconds`, which by default is the window's length."""
        step = window_seconds if step_seconds is None else step_seconds
        if not (0 < window_seconds < math.inf and 0.01 <= step < math.inf):
            raise Depth2ActionError(
                f"The window and step must be at least 0.01 s, not {window_seconds} and {step}"
            )
        with self._open(video, fps) as clip:
            windows = _windows(clip.edges, window_seconds, step)
            groups = batched(windows, _WINDOWS_AT_ONCE, strict=False)
            return [prediction for group in groups for prediction in self._predict(clip, group)]

    def describe(
        self, video: PathOrFrames, *, fps: float | None = None
    ) -> dict[str, dict[str, np.ndarray]]:
        """Return each stream's unit-length `fc6` and `conv5`, or `fisher`, by its first model."""
        model = self._models[0]
        if not isinstance(model, FusedModel):
            raise Depth2ActionError("A PRNN model has no streams to describe")
        with self._open(video, fps) as clip:
            return {
                name: {kind: rows[0] for kind, rows in stream.describe(clip.chain, [None]).items()}
                for name, stream in model.streams.items()
            }

    def live(self) -> LiveRecognizer:
        """For a PRNN model, return a recogniser that takes a sensor's frames as they arrive."""
        networks = [(m.network, m.classes) for m in self._models if isinstance(m, PrnnModel)]
        if not networks:
            raise Depth2ActionError(
                "Live prediction needs a model trained with --config prnn or prnn-small. "
                "This one can give a timeline of windows."
            )
        return LiveRecognizer(networks, self.classes, self.settings)

    def follow(self, video: PathOrFrames, *, fps: float | None = None) -> Iterator[Prediction]:
        """For a PRNN model, yield the answer after each frame, from the frames so far."""
        live = self.live()
        with self._open(video, fps) as clip:
            depth = clip.chain.output(depth_step(self._workspace))["depth"]
            for row, end in enumerate(clip.edges[1:].round(3).tolist()):
                yield replace(live.update(depth[row]), end_seconds=end)

    @contextmanager
    def _open(self, video: PathOrFrames, fps: float | None) -> Iterator[_Clip]:
        from storage.media.footage import ArrayFootage, FileFootage, Footage

        footage: Footage
        if isinstance(video, str | os.PathLike):
            name = os.fspath(video)
            if fps is not None:
                raise Depth2ActionError(f"fps is the rate of frames in memory, not of {name}")
            if not content_files(name):
                raise BadVideoError(f"{name}: {why_no_video(name)}")
            footage = FileFootage(name)
        else:
            footage, name = ArrayFootage(video, fps), "The frames"
        step = reading_step(self._workspace)
        with Chain(footage) as chain:
            try:
                seconds = step.seconds(chain.output(step), footage)
            except BadVideoError as error:
                raise BadVideoError(f"{name}: {error}") from None
            if isinstance(footage, FileFootage) and footage.losses:
                log(f"Using what can be read of {name}: {'; '.join(footage.losses)}")
            last = np.diff(seconds).mean() if len(seconds) > 1 else 1 / self.settings.frames.fps
            yield _Clip(chain, np.append(seconds, seconds[-1] + last))

    def _predict(self, clip: _Clip, windows: Windows) -> list[Prediction]:
        by_model = [
            expand_classes(model.predict(clip.chain, windows), model.classes, self.classes)
            for model in self._models
        ]
        predictions = []
        for window, probabilities in zip(windows, np.mean(by_model, axis=0), strict=True):
            start, end = clip.edges[[window.start, window.stop] if window else [0, -1]]
            predictions.append(Prediction.of(self.classes, probabilities, start, end))
        return predictions


def _windows(edges: np.ndarray, window_seconds: float, step_seconds: float) -> list[range]:
    """Return each window's frames. The last moves back, so that it is as long as the others."""
    latest = max(edges[-1] - window_seconds, 0)
    starts = np.append(np.arange(0, latest - 1e-6, step_seconds), latest)
    firsts, stops = np.searchsorted(edges[:-1] + 1e-3, [starts, starts + window_seconds])
    firsts = np.minimum(firsts, len(edges) - 2)
    return list(dict.fromkeys(map(range, firsts, np.maximum(stops, firsts + 1), strict=True)))
