"""The base of the stages that learn from a stream's features, frozen or fine-tuned."""

from models.encoders.encoder import Encoder
from models.streams import encoder_type
from tasks.stages.after_tuning import ExtractTunedFeatures
from tasks.stages.fine_tune import FineTune
from tasks.stages.per_stream import StreamStage
from tasks.stages.stage import Stage
from tasks.stages.videos import ExtractFeatures
from tasks.steps.features import frozen_step
from tasks.steps.stream import StreamStep


class FeatureStage(StreamStage):
    @property
    def tuning(self) -> FineTune | None:
        """The task that fine-tunes the stream's network, or None if the network is frozen."""
        return self.sibling(FineTune) if self.stream_settings.tuned else None

    @property
    def step(self) -> StreamStep:
        if self.tuning:
            return self.sibling(ExtractTunedFeatures).step
        return frozen_step(self.job.workspace, self.stream_settings)

    @property
    def encoder_type(self) -> type[Encoder]:
        return encoder_type(self.stream_settings)

    def feature_tasks(self) -> list[Stage]:
        if self.tuning:
            return [self.tuning, self.sibling(ExtractTunedFeatures)]
        return [self.make_task(ExtractFeatures, needed_by="FitCodebook")]
