"""Take one clip through the steps with no cache, as prediction does."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from models.rows import Arrays, Output
from storage.cache.spool import Spool
from tasks.steps.step import Step
from tasks.steps.stream import StreamStep, Windows

if TYPE_CHECKING:
    from storage.media.footage import Footage

_MAX_BYTES_IN_MEMORY = 2**28  # For each dataset, unless the footage is in memory anyway.


class Chain(ExitStack):
    """Compute each step's output when it is first asked for, and keep it until closed."""

    def __init__(self, footage: Footage) -> None:
        super().__init__()
        self.footage = footage
        self._outputs: dict[Step, Output] = {}
        self._features: dict[StreamStep, tuple[Windows, list[Arrays]]] = {}

    def output(self, step: Step) -> Output:
        if step not in self._outputs:
            for _ in step.run([_MemorySlot(self, step)]):
                pass
        return self._outputs[step]

    def features(self, step: StreamStep, windows: Windows) -> list[Arrays]:
        """Return each window's features. The last result is kept, for other splits' models."""
        if step not in self._features or self._features[step][0] != windows:
            maps = self.output(step.inputs[0])
            self._features[step] = windows, list(step.features(maps, windows))
        return self._features[step][1]

    def keep(self, step: Step, attributes: Mapping[str, object], chunks: Iterable[Arrays]) -> None:
        max_bytes = 0 if self.footage.is_in_memory else _MAX_BYTES_IN_MEMORY
        spool = self.enter_context(closing(Spool(attributes, max_bytes)))
        for chunk in chunks:
            spool.extend(chunk)
        self._outputs[step] = spool


@dataclass(frozen=True)
class _MemorySlot:
    chain: Chain
    step: Step

    def inputs(self) -> Sequence[Any]:
        if not self.step.inputs:
            return [self.chain.footage]
        return [self.chain.output(step) for step in self.step.inputs]

    def store(self, attributes: Mapping[str, object], chunks: Iterable[Arrays]) -> None:
        self.chain.keep(self.step, attributes, chunks)
