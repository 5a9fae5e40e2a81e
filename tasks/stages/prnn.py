"""PRNN's three stages. Each variant of the paper's Table 2 is a path through them."""

from typing import TYPE_CHECKING

import luigi

from configs.errors import Depth2ActionError
from configs.settings import Variant
from models.rows import Arrays
from tasks.stages.per_split import filter_by_flag
from tasks.stages.prnn_stage import PrnnStage
from tasks.stages.stage import Stage

if TYPE_CHECKING:
    from models.prnn.examples import Example
    from models.prnn.network import Prnn
    from models.prnn.objectives import Objective
    from models.prnn.training import PrnnTrainer


class PretrainPrnn(PrnnStage):
    """Train the encoder on depth and skeletons together (equation 1)."""

    folder = "pretrained"
    section = "pretraining"
    finishing_epochs = 0  # Its network is never scored.

    def objective(self, network: Prnn, example: Example) -> Objective:
        from models.prnn.objectives import Pretraining

        return Pretraining(network, example.points.shape[1])


class VariantStage(PrnnStage):
    variant = luigi.OptionalParameter(default=None, description="only this of prnn.variants")
    round = luigi.IntParameter(default=1, description="which of prnn.rounds, from 1")

    @property
    def prefix(self) -> str:
        return f"{self.variant}-"

    @property
    def title(self) -> str:
        return f"{super().title} --round {self.round}" if self.round > 1 else super().title

    def arguments(self, **replaced: str) -> list[str]:
        own = {"round": str(self.round)} if self.round > 1 else {}
        return super().arguments(**own | replaced)

    def variants(self) -> list[str]:
        """Return the variants that use this stage. `no-refining` is `prnn`, stopped early."""
        return [v for v in self.job.settings.prnn.variants if v in ("prnn", "no-pretraining")]

    def choices(self) -> list[dict[str, object]]:
        rounds = self.job.settings.prnn.rounds
        if not 1 <= self.round <= rounds:
            raise Depth2ActionError(f"--round is {self.round}, and prnn.rounds is {rounds}")
        if not self.variants():
            raise Depth2ActionError(f"None of prnn.variants passes through {self.title}")
        variants = filter_by_flag("--variant", self.variant, list(dict.fromkeys(self.variants())))
        return [{"variant": variant, "round": self.round} for variant in variants]


class LearnPrnn(VariantStage):
    """Train on depth alone, to classify and to find six joints (equation 2)."""

    folder = "learned"
    section = "learning"

    @property
    def uses_joints(self) -> bool:  # type: ignore[override]
        return bool(self.variant != "vanilla")

    @property
    def options(self) -> dict[str, object]:
        return super().options | ({} if self.uses_joints else {"learning": {"epochs": self.length}})

    def variants(self) -> list[str]:
        if self.round > 1:
            return super().variants()
        return ["prnn" if v == "no-refining" else v for v in self.job.settings.prnn.variants]

    def previous_stage(self) -> PrnnStage | None:
        if self.round > 1:
            return self.make_task(
                RefinePrnn, split=self.split, variant=self.variant, round=self.round - 1
            )
        return self.make_task(PretrainPrnn, split=self.split) if self.variant == "prnn" else None

    def inherited_weights(self, weights: Arrays) -> Arrays:
        kept = "network.encoder." if self.round == 1 else ""
        return {name: array for name, array in weights.items() if name.startswith(kept)}

    def objective(self, network: Prnn, example: Example) -> Objective:
        from models.prnn.objectives import Learning

        return Learning(network, example.positions.shape[1])


class RefinePrnn(VariantStage):
    """Refine by EM, with latent privileged information and a bridging matrix (equations 3 to 6)."""

    folder = "refined"
    section = "refining"

    def previous_stage(self) -> PrnnStage:
        return self.make_task(LearnPrnn, split=self.split, variant=self.variant, round=self.round)

    def objective(self, network: Prnn, example: Example) -> Objective:
        from models.prnn.objectives import Refining

        return Refining(network, example.positions.shape[1])

    def initialize(self, training: PrnnTrainer) -> None:
        from models.prnn.training import start_from_skeletons

        if self.job.settings.prnn.refining.prior == "skeleton":
            start_from_skeletons(training)


def last_stage(task: Stage, variant: Variant, split: int) -> VariantStage:
    """Return the part that trains the variant's final network, in the same job as `task`."""
    if variant in ("prnn", "no-pretraining"):
        return task.make_task(
            RefinePrnn, split=split, variant=variant, round=task.job.settings.prnn.rounds
        )
    return task.make_task(
        LearnPrnn, split=split, variant="prnn" if variant == "no-refining" else variant
    )
