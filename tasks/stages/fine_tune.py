"""Fine-tune a stream's network on a split's training videos."""

import json
import shutil
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from configs.errors import Depth2ActionError
from configs.settings import Schedule
from models.rows import Arrays
from storage.cache.artifacts import read_arrays, read_attributes
from storage.weights import Weights
from tasks.cluster.hardware import Share
from tasks.cluster.workers import worker_count
from tasks.running import history
from tasks.running.video import Video
from tasks.stages.per_stream import StreamStage
from tasks.stages.stage import Stage
from tasks.stages.training import TrainingStage
from tasks.stages.videos import ExtractFeatures
from tasks.steps.features import FeaturesStep
from tasks.steps.step import Step
from tasks.steps.workspace import Workspace
from tasks.training.transfer import StartWeights, find_start

if TYPE_CHECKING:
    from tasks.training.tuning_run import Plan


class TunedStage(StreamStage):
    """A stage of the streams that have `tuned` set."""

    def streams(self) -> list[str]:
        names = [name for name, stream in self.job.settings.streams.items() if stream.tuned]
        if not names and self.is_root:
            raise Depth2ActionError(
                f"{self.task_family} is for streams that are fine-tuned, and none is. "
                f"Try --set streams.{next(iter(self.job.settings.streams))}.tuned=true"
            )
        return names

    def map_tasks(self) -> list[Stage]:
        """Return the tasks that make the networks' inputs. In a whole run, streams share them."""
        goal = "FineTune" if isinstance(self.root, TunedStage) else "FitCodebook"
        stages = ExtractFeatures.leading_to(FineTune.steps(self.job.workspace))
        return [self.make_task(stage, needed_by=goal) for stage in stages]

    @property
    def pretrained_step(self) -> FeaturesStep:
        return FeaturesStep.of(self.job.workspace, self.stream_settings)

    def weights(self) -> list[Weights]:
        return list(self.pretrained_step.weights)


class FineTune(TunedStage, TrainingStage):
    """Train each tuned stream's network on a split's training videos, by the paper's recipes."""

    folder = "tuned"
    version = 1
    unit = progress_attribute = "percent"
    length = 100
    slurm_section = "tuning"

    @classmethod
    def steps(cls, workspace: Workspace) -> list[Step]:
        """Return what `--needed-by FineTune` asks of the stages before it."""
        tuned = [stream for stream in workspace.settings.streams.values() if stream.tuned]
        return [FeaturesStep.of(workspace, stream).inputs[0] for stream in tuned]

    def inputs(self) -> list[Stage]:
        return self.map_tasks()

    @property
    def step(self) -> Step:
        return self.pretrained_step.inputs[0]

    @property
    def prefix(self) -> str:
        return self.pretrained_step.prefix

    @property
    def schedule(self) -> Schedule:
        is_temporal = self.pretrained_step.source.is_temporal
        return self.pretrained_step.backbone.schedule(
            self.job.settings.tuning, is_temporal=is_temporal
        )

    @property
    def options(self) -> dict[str, object]:
        settings, start, version = self.job.settings, self._start(), self.pretrained_step.version
        return {
            **self.stream_settings.model_dump(include={"source", "network"}),
            **self.pretrained_step.source.options,
            **self.schedule.model_dump(),
            "weights": [each.identity for each in self.pretrained_step.weights],
            "start": [start.identity, settings.tuning.transfer.model_dump()] if start else None,
            "precision": settings.tuning.precision,
            "seed": settings.seed,
            **({"network_version": version} if version > 1 else {}),
        }

    def depends_on(self) -> object:
        held_out = set(self.held_out())
        return [(video.file, video.label, video in held_out) for video in self.training_videos()]

    def held_out(self) -> list[Video]:
        return self.validation_videos(self.job.settings.tuning.validation)

    def gigaflops(self) -> float:
        """Count a backward pass as two forward passes. Transfer is brief, so it counts as zero."""
        inputs = self.schedule.steps * self.schedule.batch_size * self.remaining() / 100
        return 0 if self._start() else 3 * inputs * self.pretrained_step.backbone.gigaflops

    def expected_bytes(self) -> float:
        """Estimate the size of the weights, plus a checkpoint of the weights and momentum."""
        return 3 * sum(file.stat().st_size for w in self.weights() for file in _files(w.fetch()))

    def work(self, advance: Callable[[], None]) -> None:
        from tasks.cluster.processes import run_ranks

        plan = self._plan()
        on_gpus = self.job.workspace.runtime("fp32").device.type == "cuda"
        with history.timed(self.job.root, self.timing_keys()[0]):
            run_ranks(partial(self._train, plan), plan.processes, advance, on_gpus=on_gpus)
        plan.checkpoint.path.unlink(missing_ok=True)

    def _train(self, plan: Plan, rank: int, advance: Callable[[], None]) -> None:
        """Run one process of the training. Rank 0 also reports progress and saves."""
        from tasks.training.tuning_run import TuningRun

        run = TuningRun(plan, rank)
        if rank:
            run.finish(lambda: None)
            return
        shown = 100 - self.remaining()

        def after_step() -> None:
            nonlocal shown
            while shown < run.percent:
                shown += 1
                advance()
            if plan.checkpoint.is_due and run.percent < 100:
                plan.checkpoint.save(self.create, run.state, percent=run.percent)

        run.finish(after_step)
        for stale in (self.job.root / FeaturesStep.stage).glob(f"{self.path.stem}-*"):
            shutil.rmtree(stale)  # An earlier network of this name made these features.
        held_out = sorted({video.group or video.name for video in self.held_out()})
        attributes = {"network": uuid.uuid4().hex, "steps": run.done, "held_out": held_out}
        with self.create(units="weights", precision=run.runtime.precision, **attributes) as writer:
            state = run.state()
            writer.put({"classes": np.unique([v.label for v in self.training_videos()])})
            writer.put({**(plan.start or {}), **state["weights"]}, "weights/")
            writer.put(state["curves"], "curves/")

    def read_weights(self) -> Arrays:
        """Return the weights that differ from the pretrained network's."""
        return read_arrays(self.path, group="weights")

    def fingerprint(self) -> str:
        """Return the id of this training run. Retraining on a GPU gives different weights."""
        return str(read_attributes(self.path)["network"])

    def curves(self) -> dict[str, Any]:
        rows = {name: row.tolist() for name, row in read_arrays(self.path, group="curves").items()}
        return rows | {"held_out": json.loads(read_attributes(self.path)["held_out"])}

    def _plan(self) -> Plan:
        from tasks.training.tuning_examples import LabelledVideo
        from tasks.training.tuning_run import Plan

        videos, held_out = self.training_videos(), set(self.held_out())
        labels = np.unique([video.label for video in videos], return_inverse=True)[1]
        labelled = [
            (video, LabelledVideo(self.job.cache.path(self.step, video), label))
            for video, label in zip(videos, labels.tolist(), strict=True)
        ]
        share, processes = self.job.workspace.share, self._processes()
        return Plan(
            self.job.root,
            self.job.settings,
            self.stream_settings,
            self.schedule,
            training=[each for video, each in labelled if video not in held_out],
            held_out=[each for video, each in labelled if video in held_out],
            start=start.read() if (start := self._start()) else None,
            checkpoint=self.checkpoint,
            share=Share(max(share.cores // processes, 1), share.slot if processes == 1 else 0),
            processes=processes,
        )

    def _processes(self) -> int:
        """Return how many processes train: by default one for each GPU, if Luigi has one worker."""
        import torch

        on_gpus = self.job.workspace.runtime("fp32").device.type == "cuda"
        gpus = torch.cuda.device_count() if on_gpus else 0
        asked = self.job.settings.tuning.processes
        if asked and on_gpus and asked > gpus:
            raise Depth2ActionError(f"tuning.processes is {asked}, and there are {gpus} GPUs")
        count = asked or (gpus if worker_count() == 1 else 1)
        return max(min(count, self.schedule.batch_size), 1)

    def _start(self) -> StartWeights | None:
        given = self.job.settings.tuning.start_from
        if not given:
            return None
        find = partial(find_start, given, self.stream_settings, self.job)
        return self.job.workspace.memoize((find_start, self.stream_settings), find)


def _files(path: Path) -> list[Path]:
    return list(path.glob("*.safetensors")) if path.is_dir() else [path]
