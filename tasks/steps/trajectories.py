"""A video's frames, or its depth, to improved dense trajectories."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from models.encoders.fisher import FisherCodebook
from models.halves import to_half
from models.maps.shading import evenly_spaced
from tasks.steps.step import LightStep
from tasks.steps.stream import Arrays, StreamStep, Windows
from tasks.steps.workspace import Video

if TYPE_CHECKING:
    from storage.media.video import Header

_DEPTH_LINES = 126  # at which depth maps are tracked, as a patch has a fixed size in pixels
_FOR_RANGE = 16  # depth maps


class TrajectoryStep(StreamStep, LightStep):
    version = 1
    datasets = ("shape", "hog", "hof", "mbhx", "mbhy", "points", "ends")
    encoder = FisherCodebook

    @property
    def options(self) -> dict[str, object]:
        most = {"most": self.settings.trajectories.most}
        return self.stream.model_dump(include={"source", "network"}) | most

    def features(self, video: Video, windows: Windows) -> Iterator[Arrays]:
        from models.maps.trajectories import sample_tracks, track

        for window in windows:
            frames = self._grey_frames(video, self.rows(video, window))
            tracks = sample_tracks(track(frames), self.settings.trajectories.most)
            yield {name: to_half(rows) for name, rows in tracks.items()} | {"ends": tracks["ends"]}

    def make(self, video: Video) -> None:
        (tracks,) = self.features(video, [None])
        with self.create(video, units="descriptors, and pixels", precision="fp32") as writer:
            writer.put(tracks)

    def expected_bytes(self, header: Header) -> float:
        tracks = 100 * header.stored_frames(self.settings.frames)
        return 920 * min(tracks, self.settings.trajectories.most)

    def _grey_frames(self, video: Video, rows: range) -> Iterator[np.ndarray]:
        from models.maps.flow import enlarged_grey, grey

        path, read = self.source(video), self.maps.read
        if not self.stream.sees_depth:
            return map(grey, read(path, rows))
        some = np.stack(list(read(path, evenly_spaced(rows, _FOR_RANGE))))[:, ::2, ::2]
        shaded = (self.maps.shade(depth, range_of=some) for depth in read(path, rows))
        return (enlarged_grey(image, _DEPTH_LINES) for image in shaded)
