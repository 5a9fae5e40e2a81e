"""A step: one computation, with fixed settings, from a clip's arrays to more arrays."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

import numpy as np

from models.rows import Arrays, Output
from storage.cache.keys import derive_key
from storage.weights import Weights
from tasks.cluster.parallel import on_cores
from tasks.steps.workspace import Workspace

if TYPE_CHECKING:
    from storage.media.footage import Footage
    from storage.media.header import Header, Span


class Slot(Protocol):
    """Where a step finds its inputs for one clip, and leaves its output.

    In a run these are artifacts in the cache. In prediction they are in memory.
    """

    def inputs(self) -> Sequence[Any]:
        """Return the output of each of the step's `inputs` or, if it has none, the footage."""

    def store(self, attributes: Mapping[str, object], chunks: Iterable[Arrays]) -> None:
        """Keep the output. Each chunk holds the next rows of some of its datasets."""


class Step(ABC):
    """A computation whose `recipe` lists all that decides its output, and gives its cache key.

    Raise `version` whenever a change to the code changes the output. Any rounding belongs here,
    since storage must give back exactly what prediction would compute.
    """

    stage: ClassVar[str]
    version: int
    inputs: Sequence[Step] = ()
    weights: Sequence[Weights] = ()
    prefix = ""  # A readable start for its key.

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.settings = workspace.settings

    @classmethod
    def of(cls, workspace: Workspace, *arguments: Hashable) -> Self:
        """Return the workspace's one instance with these arguments."""
        return workspace.memoize((cls, *arguments), lambda: cls(workspace, *arguments))

    @property
    @abstractmethod
    def options(self) -> dict[str, object]:
        """The settings that the output depends on."""

    @abstractmethod
    def run(self, slots: Sequence[Slot]) -> Iterator[None]:
        """Fill the slots in order, and yield after each."""

    @abstractmethod
    def expected_bytes(self, header: Header) -> float:
        """Return roughly how much disk its output takes for such a video."""

    @cached_property
    def recipe(self) -> dict[str, object]:
        """The versions, weights and options of this step and those before it, by stage."""
        weights = [weights.identity for weights in self.weights]
        own = {"version": self.version, "weights": weights, **self.options}
        earlier = {stage: each for step in self.inputs for stage, each in step.recipe.items()}
        return earlier | {self.stage: own}

    @cached_property
    def key(self) -> str:
        return self.prefix + derive_key(self.recipe)

    def lineage(self) -> list[Step]:
        """Return the steps before it, and itself."""
        return [*(earlier for step in self.inputs for earlier in step.lineage()), self]


class LightStep(Step):
    """A step with no network, which gives each core a clip of its own."""

    @abstractmethod
    def compute(self, *inputs: Any, **_: Any) -> Iterator[Arrays]:
        """Yield one clip's output, a chunk at a time."""

    @abstractmethod
    def attributes(self, *inputs: Any, **_: Any) -> dict[str, object]:
        """Return the output's `units` and `precision`, and anything else that describes it."""

    def run(self, slots: Sequence[Slot]) -> Iterator[None]:
        return on_cores(self.fill, slots, self.workspace.share.cores)

    def fill(self, slot: Slot) -> None:
        inputs = slot.inputs()
        slot.store(self.attributes(*inputs), self.compute(*inputs))


class ReadingStep(LightStep):
    """The first step, whose input is the footage. It alone can find that a video is unusable."""

    @property
    @abstractmethod
    def reader_key(self) -> tuple[object, ...]:
        """The values that identify the reader. If they change, skipped videos are tried again."""

    @abstractmethod
    def header(self, path: str, span: Span) -> Header:
        """Return the file's header. Raise BadVideoError if it is plainly unusable."""

    @abstractmethod
    def seconds(self, output: Output, footage: Footage) -> np.ndarray:
        """Return the time at which each frame of its output begins."""


def inherited_attributes(source: Output) -> dict[str, object]:
    """Return the units and precision of an input, for a step that changes neither."""
    return {name: source.attributes[name] for name in ("units", "precision")}
