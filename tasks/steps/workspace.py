"""What the steps of one process share: the settings, its part of the machine, and its networks."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from configs.settings import Precision, Settings
from storage.weights import HubWeights, Weights, local_weights
from tasks.cluster.hardware import Share, keep_freed_memory
from tasks.running.progress import log

if TYPE_CHECKING:
    from models.runtime import Runtime

_GPU_BATCH_SIZE = 64


@dataclass
class Workspace:
    root: Path  # Here it remembers the commits of hub models, and the digests of local ones.
    settings: Settings
    # Whether to compute as releases before 0.4 did, for a stored model that needs it.
    is_before_0_4: bool = False
    share: Share = field(default_factory=Share)
    _kept: dict[Hashable, Any] = field(default_factory=dict)

    def __reduce__(self) -> tuple[type[Self], tuple[Path, Settings, bool]]:
        """Another process claims its own share, and loads its own networks."""
        return type(self), (self.root, self.settings, self.is_before_0_4)

    def memoize[T](self, key: Hashable, make: Callable[[], T]) -> T:
        """Return what `make` returned the first time, such as a step or a loaded network."""
        if key not in self._kept:
            self._kept[key] = make()
        value: T = self._kept[key]
        return value

    def find_weights(self, name: str | Path) -> Weights:
        """`name` is a local path, or "owner/model@commit"."""
        if isinstance(name, Path):
            return local_weights(name, self.root / "index")
        return HubWeights.named(name)

    def runtime(self, precision: Precision) -> Runtime:
        from models.gpus import gpu_problem
        from models.runtime import choose_runtime

        keep_freed_memory()
        device = self.settings.run.device
        if device == "auto" and (problem := gpu_problem()):
            self.memoize(gpu_problem, lambda: log(f"Using the CPU. {problem}"))
        return choose_runtime(device, precision, cores=self.share.cores, slot=self.share.slot)

    def batch_size(self, runtime: Runtime, *, on_cpu: int, frames: int = 1) -> int:
        """Return how many inputs make a batch. A clip of 16 `frames` counts as four images."""
        default = _GPU_BATCH_SIZE if runtime.device.type == "cuda" else on_cpu
        images = self.settings.run.batch_size or default
        return max(images // max(frames // 4, 1), 1)
