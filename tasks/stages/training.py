"""The base of the stages that train a network, and carry on from a checkpoint if stopped."""

from pathlib import Path
from typing import ClassVar

from tasks.stages.per_split import SplitStage
from tasks.training.checkpoints import Checkpoint


class TrainingStage(SplitStage):
    progress_attribute: ClassVar[str]  # The attribute of a checkpoint that counts its units.

    @property
    def length(self) -> int:
        """How many units the whole training takes, at most."""
        raise NotImplementedError

    @property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.path)

    def unfinished_files(self) -> list[Path]:
        return [self.checkpoint.path]

    def remaining(self) -> int:
        if not super().remaining():
            return 0
        return max(self.length - self.checkpoint.count(self.progress_attribute), 1)
