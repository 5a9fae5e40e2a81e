"""The stages that learn from a stream's features, frozen or fine-tuned."""

from tasks.stages.fine_tune import FineTune
from tasks.stages.per_stream import FittedStage
from tasks.stages.stage import Stage
from tasks.steps.features import ExtractFeatures, stream_step
from tasks.steps.stream import StreamStep
from tasks.steps.tuned import ExtractTunedFeatures


class FeatureStage(FittedStage):
    @property
    def reads(self) -> StreamStep:
        if self.definition.tuned:
            return self.sibling(ExtractTunedFeatures).reads
        return stream_step(self.job.workspace, self.definition)

    def features(self) -> list[Stage]:
        """The tasks that make them."""
        if self.definition.tuned:
            return [self.sibling(FineTune), self.sibling(ExtractTunedFeatures)]
        return [self.spawn(ExtractFeatures, needed_by="FitCodebook")]

    def network_fingerprint(self) -> str:
        return self.sibling(FineTune).fingerprint() if self.definition.tuned else ""
