"""Read depth from a sensor's footage."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from configs.settings import SENSOR
from models.halves import to_half
from models.rows import Arrays, Output
from tasks.steps.step import ReadingStep

if TYPE_CHECKING:
    from storage.media.footage import Footage
    from storage.media.header import Header, Span


class SensorStep(ReadingStep):
    stage = "depth"
    version = 1

    @property
    def options(self) -> dict[str, object]:
        return {"model": SENSOR, "map_size": self.settings.depth.map_size}

    def attributes(self, footage: Footage) -> dict[str, object]:
        return {"model": SENSOR, "units": "the sensor's", "precision": "fp16"}

    def compute(self, footage: Footage) -> Iterator[Arrays]:
        for depth in footage.depth_maps(self.settings.frames, self.settings.depth.map_size):
            yield {"depth": to_half(depth[None])}

    @property
    def reader_key(self) -> tuple[object, ...]:
        return SENSOR, self.version, "16-bit video"

    def header(self, path: str, span: Span) -> Header:
        from storage.media.recordings import recording_header

        return recording_header(path, self.settings.frames.fps, span)

    def seconds(self, output: Output, footage: Footage) -> np.ndarray:
        return np.arange(len(output["depth"])) / footage.depth_rate(self.settings.frames)

    def expected_bytes(self, header: Header) -> float:
        scale = min(self.settings.depth.map_size / min(header.height, header.width), 1)
        return 0.5 * scale**2 * header.height * header.width * header.frames
