"""Compute improved dense trajectories from a clip's frames or depth."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from configs.settings import Stream
from models.encoders.fisher import TRACK_DATASETS
from models.halves import to_half
from models.rows import Arrays, Output, Rows, evenly_spaced, take
from tasks.steps.step import LightStep
from tasks.steps.stream import StreamStep, Windows
from tasks.steps.workspace import Workspace

if TYPE_CHECKING:
    from storage.media.header import Header

_DEPTH_LINES = 126  # Depth is tracked at this size, because a patch has a fixed size in pixels.
_REFERENCE_MAPS = 16


class TrajectoryStep(StreamStep, LightStep):
    datasets = TRACK_DATASETS

    def __init__(self, workspace: Workspace, stream: Stream) -> None:
        super().__init__(workspace, stream)
        # Depth's last bits differ between machines and batch sizes, which RGB's do not.
        self.is_steady = self.source.sees_depth() and not workspace.is_before_0_4
        self.version = 2 if self.is_steady else 1

    @property
    def options(self) -> dict[str, object]:
        max_tracks = self.settings.trajectories.model_dump(include={"most"})
        return self.stream.model_dump(include={"source", "network"}) | max_tracks

    def attributes(self, maps: Output) -> dict[str, object]:
        return {"units": "descriptors, and pixels", "precision": "fp32"}

    def compute(self, maps: Output) -> Iterator[Arrays]:
        return self.features(maps, [None])

    def features(self, maps: Output, windows: Windows) -> Iterator[Arrays]:
        from models.maps.trajectories import sample_tracks, track

        rows = self.source.maps(maps)
        for window in windows:
            frames = self._grey_frames(rows, self.source.rows_of(rows, window))
            parts = track(frames, is_steady=self.is_steady)
            tracks = sample_tracks(parts, self.settings.trajectories.most, is_steady=self.is_steady)
            yield {name: to_half(each) for name, each in tracks.items()} | {"ends": tracks["ends"]}

    def expected_bytes(self, header: Header) -> float:
        tracks = 100 * header.stored_frames(self.settings.frames)
        return 920 * min(tracks, self.settings.trajectories.most)

    def _grey_frames(self, maps: Rows, rows: range) -> Iterator[np.ndarray]:
        from models.maps.flow import enlarged_grey, grey

        if not self.source.sees_depth():
            return (grey(maps[row]) for row in rows)
        reference = take(maps, evenly_spaced(rows, _REFERENCE_MAPS))[:, ::2, ::2]
        shaded = (self.source.images(maps[row], reference) for row in rows)
        return (enlarged_grey(image, _DEPTH_LINES) for image in shaded)
