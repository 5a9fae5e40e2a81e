"""The stages that learn from a stream's features, frozen or fine-tuned."""

from tasks.features import ExtractFeatures, stream_step
from tasks.fine_tune import FineTune
from tasks.fitted import FittedStage
from tasks.stage import Stage
from tasks.stream_step import StreamStep
from tasks.tuned import ExtractTunedFeatures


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
