"""What PRNN's three stages share: their subjects, their keys, and checkpoints."""

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from configs.errors import Depth2ActionError, with_reasons
from models.rows import Arrays
from storage.cache.artifacts import read_arrays, read_attributes, read_group
from storage.cache.keys import content_digests, derive_key
from tasks.running import history
from tasks.running.progress import log
from tasks.running.splits import linked_groups
from tasks.running.video import Video
from tasks.stages.stage import Stage
from tasks.stages.training import TrainingStage
from tasks.stages.videos import EstimateDepth
from tasks.steps.depth import depth_step
from tasks.steps.step import Step
from tasks.steps.workspace import Workspace

if TYPE_CHECKING:
    from models.prnn.examples import Example
    from models.prnn.network import Prnn
    from models.prnn.objectives import Objective
    from models.prnn.training import PrnnTrainer


class PrnnStage(TrainingStage):
    unit = "epoch"
    progress_attribute = "epochs"
    slurm_section = "network"
    version = 1
    section: ClassVar[str]  # The name of its settings under `prnn`.

    @classmethod
    def steps(cls, workspace: Workspace) -> list[Step]:
        """Return what `--needed-by` asks of the stages before it."""
        return [depth_step(workspace)]

    # A stage defines these members.

    uses_joints = True

    def previous_stage(self) -> PrnnStage | None:
        """Return the stage whose weights it starts from, if any."""
        return None

    def objective(self, network: Prnn, example: Example) -> Objective:
        raise NotImplementedError

    def initialize(self, training: PrnnTrainer) -> None:
        """Do any extra setup for training that does not resume from a checkpoint."""

    def inherited_weights(self, weights: Arrays) -> Arrays:
        """Return the previous stage's weights that this stage keeps."""
        return weights

    # Its inputs.

    @property
    def step(self) -> Step:
        return depth_step(self.job.workspace)

    @property
    def length(self) -> int:
        """The maximum number of epochs, including the finishing ones."""
        return int(getattr(self.job.settings.prnn, self.section).epochs) + self.finishing_epochs

    @property
    def finishing_epochs(self) -> int:
        """The number of final epochs that also train on the held-out groups."""
        return self.job.settings.prnn.training.finish

    def stages_before(self) -> int:
        previous = self.previous_stage()
        return previous.stages_before() + 1 if previous else 0

    @property
    def options(self) -> dict[str, object]:
        settings = self.job.settings
        sections = {"input", "network", "training", self.section}
        return settings.prnn.model_dump(mode="json", include=sections) | {"seed": settings.seed}

    def depends_on(self) -> object:
        videos, previous = self.training_videos(), self.previous_stage()
        files = [[video.joints] for video in videos if self.uses_joints and video.joints]
        if self.uses_joints and not files:
            raise Depth2ActionError(
                f"PRNN trains on skeletons, and no training clip of split {self.split} has one. "
                "Add them, or train the plain CNN-RNN with --set prnn.variants=vanilla."
            )
        index = self.job.root / "index" / f"{derive_key(files)}.json"
        clips = [(v.file, v.label, self.uses_joints and bool(v.joints)) for v in videos]
        return (
            clips,
            linked_groups(videos),
            content_digests(files, index),
            previous.path.name if previous else None,
        )

    def depth_stage(self) -> Stage:
        """Return the depth task. All three stages give the same `needed_by`, so they share it."""
        return self.make_task(EstimateDepth, needed_by="PretrainPrnn")

    def inputs(self) -> list[Stage]:
        previous = self.previous_stage()
        return [self.depth_stage(), previous] if previous else [self.depth_stage()]

    def held_out(self) -> list[Video]:
        return self.validation_videos(self.job.settings.prnn.training.validation)

    # Its work.

    def work(self, advance: Callable[[], None]) -> None:
        classes, labels = np.unique([v.label for v in self.training_videos()], return_inverse=True)
        timing_key, left = self.timing_keys()[0], self.remaining()
        with history.timed(self.job.root, timing_key):
            examples, bad_skeletons = self._read_examples(labels.tolist())
            training = self._prepare(examples, len(classes))
        checkpoint = self.checkpoint
        while not training.is_done:
            with history.timed(self.job.root, timing_key):
                while True:
                    self._run_epoch(training)
                    advance()
                    left -= 1
                    if training.is_done or checkpoint.is_due:
                        break
                checkpoint.save(self.create, training.state, epochs=training.epoch)
        held_out = sorted({video.group or video.name for video in self.held_out()})
        attributes = {
            "epochs": training.epoch,
            "best_epoch": training.best_epoch,
            "held_out": held_out,
        }
        with self.create(self.path, units="weights", precision="fp32", **attributes) as writer:
            writer.annotate(bad_skeletons=bad_skeletons)
            writer.put({"classes": classes})
            writer.put(training.best, "weights/")
            writer.put(training.finished, "finished/")
            writer.put(training.state()["curves"], "curves/")
        checkpoint.path.unlink(missing_ok=True)
        for _ in range(left):
            advance()

    def read_weights(self) -> Arrays:
        return read_arrays(self.path, group="weights")

    def read_finished(self) -> Arrays:
        """Return the weights that were also trained on the held-out groups, if there are any."""
        return read_group(self.path, "finished")

    def _run_epoch(self, training: PrnnTrainer) -> None:
        import torch

        try:
            training.run_epoch()
        except torch.OutOfMemoryError:
            has_batch_norm = self.job.settings.prnn.network.batch_norm
            setting = "prnn.training.batch_size" if has_batch_norm else "run.batch_size"
            raise MemoryError(f"the GPU is full. Lower {setting}") from None

    def notes(self) -> list[str]:
        """Return a note for each clip that was trained on without its skeleton."""
        return _notes(json.loads(read_attributes(self.path).get("bad_skeletons", "{}")))

    def _read_examples(self, labels: list[int]) -> tuple[list[Example], dict[str, str]]:
        """Return the examples, and why any skeletons are unusable. Raise if too many are."""
        from tasks.training.prnn_examples import read_examples

        videos = self.training_videos()
        examples, bad = read_examples(self.job, videos, labels, with_joints=self.uses_joints)
        total = sum(bool(video.joints) for video in videos)
        if bad and (len(bad) == total or len(bad) > self.job.max_skipped(total)):
            raise Depth2ActionError(
                f"{len(bad):,} of {total:,} skeletons can't be used, which is more than "
                f"data.max_skipped allows:\n{with_reasons(bad.items())}"
            )
        for note in _notes(bad):
            log(note)
        return examples, bad

    def _prepare(self, examples: list[Example], classes: int) -> PrnnTrainer:
        import torch

        from models.prnn.network import Prnn
        from models.prnn.training import PrnnTrainer
        from models.tensors import to_tensors

        settings, videos, held_out = self.job.settings, self.training_videos(), set(self.held_out())
        pairs = list(zip(videos, examples, strict=True))
        runtime = self.job.workspace.runtime("fp32")
        torch.set_num_threads(runtime.cores)
        torch.manual_seed(settings.seed)
        network = Prnn(settings.prnn, classes, settings.run.batch_size)
        objective = self.objective(network, examples[0])
        if previous := self.previous_stage():
            own = objective.state_dict()
            inherited = to_tensors(self.inherited_weights(previous.read_weights()))
            objective.load_state_dict({name: inherited.get(name, own[name]) for name in own})
        training = PrnnTrainer(
            objective,
            [example for video, example in pairs if video not in held_out],
            [example for video, example in pairs if video in held_out],
            settings.prnn,
            epochs=self.length - self.finishing_epochs,
            finish=self.finishing_epochs,
            finish_from=previous.read_finished() if previous else {},
            seed=[settings.seed, self.stages_before()],
            device=runtime.device,
        )
        if state := self.checkpoint.read():
            training.restore(state)
        else:
            self.initialize(training)
        return training


def _notes(bad_skeletons: dict[str, str]) -> list[str]:
    return [f"Trained on {name} without its skeleton: {why}" for name, why in bad_skeletons.items()]
