"""Compute motion maps from normalised depth."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from configs.settings import Normalization
from models.halves import to_half
from models.maps.motion import differences, mdmm
from models.rows import Arrays, Output, chunks
from tasks.steps.normalize import NormalizeStep
from tasks.steps.step import LightStep, inherited_attributes
from tasks.steps.workspace import Workspace

if TYPE_CHECKING:
    from storage.media.header import Header


class MotionStep(LightStep):
    stage = "motion"
    version = 1

    def __init__(self, workspace: Workspace, method: Normalization) -> None:
        super().__init__(workspace)
        self.inputs = [NormalizeStep.of(workspace, method)]

    @property
    def options(self) -> dict[str, object]:
        return self.settings.motion.model_dump()

    def attributes(self, normalized: Output) -> dict[str, object]:
        return inherited_attributes(normalized)

    def compute(self, normalized: Output) -> Iterator[Arrays]:
        """Yield differences and MDMMs. A short last segment has no MDMM unless it is the first."""
        length = self.settings.motion.length
        for index, depth in enumerate(chunks(normalized["depth"], length, overlap=1)):
            yield {"difference": to_half(differences(depth))}
            if len(depth) > length or index == 0:
                yield {"mdmm": to_half(mdmm(depth, length=length))}

    def expected_bytes(self, header: Header) -> float:
        return (0.7 + 1.2 / self.settings.motion.length) * self.inputs[0].expected_bytes(header)
