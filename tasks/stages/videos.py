"""The stages from a video to its features, in the order in which they run."""

from tasks.stages.per_video import VideoStage
from tasks.steps.depth import DepthStep, depth_step
from tasks.steps.features import FeaturesStep, frozen_step
from tasks.steps.flow import FlowStep
from tasks.steps.frames import FramesStep
from tasks.steps.motion import MotionStep
from tasks.steps.normalize import NormalizeStep
from tasks.steps.step import Step
from tasks.steps.workspace import Workspace


class ExtractFrames(VideoStage):
    """Decode each video, capped at `frames.size` and `frames.fps`. A sensor's clips need none."""

    folder = FramesStep.stage
    slurm_section = "light"

    @classmethod
    def steps(cls, workspace: Workspace) -> list[Step]:
        return [] if workspace.settings.from_sensor else [FramesStep.of(workspace)]


class ComputeFlow(VideoStage):
    """Compute the optical flow between consecutive frames, by Farneback's method."""

    folder = FlowStep.stage
    slurm_section = "light"

    @classmethod
    def steps(cls, workspace: Workspace) -> list[Step]:
        return [] if workspace.settings.from_sensor else [FlowStep.of(workspace)]


class EstimateDepth(VideoStage):
    """Give every frame a depth map, from `depth.model` on the keyframes, or from a sensor."""

    folder = DepthStep.stage

    @property
    def slurm_section(self) -> str:  # type: ignore[override]
        return "light" if self.job.settings.from_sensor else "network"

    @classmethod
    def steps(cls, workspace: Workspace) -> list[Step]:
        return [depth_step(workspace)]


class NormalizeDepth(VideoStage):
    """Make the depth consistent from frame to frame, by `stdn.method`."""

    folder = NormalizeStep.stage
    slurm_section = "light"

    @classmethod
    def steps(cls, workspace: Workspace) -> list[Step]:
        return [NormalizeStep.of(workspace, each) for each in workspace.settings.normalizations]


class ComputeMotionMaps(VideoStage):
    """Compute the MDMMs, and the differences between consecutive depth maps."""

    folder = MotionStep.stage
    slurm_section = "light"

    @classmethod
    def steps(cls, workspace: Workspace) -> list[Step]:
        return [MotionStep.of(workspace, each) for each in workspace.settings.normalizations]


class ExtractFeatures(VideoStage):
    """Run each frozen stream's network on `features.frames` of its maps, or track them."""

    folder = FeaturesStep.stage
    slurm_section = "network"

    @classmethod
    def steps(cls, workspace: Workspace) -> list[Step]:
        streams = workspace.settings.streams.values()
        steps = (frozen_step(workspace, stream) for stream in streams if not stream.tuned)
        return list({step.key: step for step in steps}.values())
