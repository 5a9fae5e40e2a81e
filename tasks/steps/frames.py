"""Decode footage into JPEG frames."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from models.rows import Arrays, Output
from tasks.steps.step import ReadingStep
from tasks.steps.workspace import Workspace

if TYPE_CHECKING:
    from storage.media.footage import Footage
    from storage.media.header import Header, Span


class FramesStep(ReadingStep):
    stage = "frames"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        # Version 1 misread some files. Its models get today's frames, which are else the same.
        self.version = 1 if workspace.is_before_0_4 else 2

    @property
    def options(self) -> dict[str, object]:
        return self.settings.frames.model_dump()

    def attributes(self, footage: Footage) -> dict[str, object]:
        return {"units": "JPEG files", "precision": "uint8"}

    def compute(self, footage: Footage) -> Iterator[Arrays]:
        from models.maps.jpeg import encode_frames

        options = self.settings.frames
        yield from encode_frames(footage.color_frames(options), options.quality)

    @property
    def reader_key(self) -> tuple[object, ...]:
        return (self.version,)

    def header(self, path: str, span: Span) -> Header:
        from storage.media.video import read_header

        return read_header(path, self.settings.frames, span)

    def seconds(self, output: Output, footage: Footage) -> np.ndarray:
        return output["seconds"][:]

    def expected_bytes(self, header: Header) -> float:
        height, width = header.stored_shape(self.settings.frames)
        return 0.17 * height * width * header.stored_frames(self.settings.frames)
