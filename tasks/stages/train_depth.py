"""Train the head of `builtin`, `eigen` or `dcnf`."""

import json
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import luigi
import numpy as np

from configs.errors import Depth2ActionError
from configs.loading import load_settings
from configs.settings import Depth, Frames, Settings
from storage.cache.artifacts import create
from storage.cache.atomic import atomic_path
from storage.cache.integrity import is_intact, tensors_digest, write_checked
from storage.cache.keys import content_digests, derive_key
from storage.media.files import content_files, find_videos, stem
from tasks.cluster.workers import PortableTask
from tasks.running.progress import Progress
from tasks.running.repair import with_repair
from tasks.scoring.depth import score_depth
from tasks.stages.parameters import Configs, Force, Location, Repeatable
from tasks.stages.stage import plain_errors
from tasks.steps.depth import DepthStep
from tasks.steps.estimators import HEADS, head_kind
from tasks.steps.workspace import Workspace
from tasks.training.checkpoints import Checkpoint

if TYPE_CHECKING:
    from models.depth.people import Cutout
    from models.depth.training import HeadTrainer

_VERSION = 1


class TrainDepth(PortableTask):
    """Fit the head that `depth.model` names to RGB-D pairs, and score it on any test pairs."""

    pairs = Location(description="a folder with train/rgb, train/depth and, if wanted, test/...")
    people = Location(default="", description="still-camera clips, to cut people out of")
    people_names = luigi.Parameter(default="", description="only clips named so, as in ido,lena")
    work_dir = Location(default="work", description="where artifacts go (default: work)")
    config = Configs()
    set = Repeatable(default="", description='overrides, such as "depth_training.epochs=4"')
    force = Force()

    _is_forced = False  # Whether --force has removed the head.

    def __getstate__(self) -> dict[str, Any]:
        return {"_is_forced": self._is_forced}

    @cached_property
    def settings(self) -> Settings:
        return load_settings(self.config, self.set)

    @cached_property
    def kind(self) -> str:
        return head_kind(self.settings.depth.model)

    @property
    def size(self) -> int:
        return self.settings.depth.size or HEADS[self.kind].size

    @cached_property
    def clips(self) -> list[str]:
        if not self.people:
            return []
        names = tuple(name.strip() for name in self.people_names.split(","))
        found = [n for n in find_videos(Path(self.people)) if stem(n).startswith(names)]
        if not found:
            raise Depth2ActionError(f"No clips of {self.people_names or 'anyone'} in {self.people}")
        return [f"{self.people}/{name}" for name in found]

    def pair_files(self, side: str) -> list[tuple[str, str]]:
        from storage.media.rgbd import list_pairs

        folder = Path(self.pairs, side)
        return list_pairs(folder) if side == "train" or folder.exists() else []

    @cached_property
    def recipe(self) -> dict[str, object]:
        unused = None if self.kind == "eigen" else {"width"}
        return {
            "version": _VERSION,
            **({} if self.kind == "builtin" else {"kind": self.kind}),
            "backbone": HEADS[self.kind].backbone.identity,
            "size": self.size,
            "seed": self.settings.seed,
            **self.settings.depth_training.model_dump(exclude=unused),
            "pairs": derive_key(content_digests(self.pair_files("train"))),
            "people": derive_key(content_digests([content_files(clip) for clip in self.clips])),
        }

    @cached_property
    def head_file(self) -> Path:
        return Path(self.work_dir, "estimators", derive_key(self.recipe), "head.safetensors")

    @cached_property
    def scores_file(self) -> Path:
        options = self.settings.depth.model_dump(include={"map_size", "precision"})
        key = derive_key(content_digests(self.pair_files("test")), options)
        return self.head_file.with_name(f"scores-{key}.json")

    def complete(self) -> bool:
        with plain_errors():
            if self.force and not self._is_forced:
                for path in (self.head_file, Checkpoint(self.head_file).path):
                    path.unlink(missing_ok=True)
                self._is_forced = True
            return is_intact(self.head_file) and is_intact(self.scores_file)

    def run(self) -> None:
        with plain_errors():
            if not is_intact(self.head_file):
                for outdated in self.head_file.parent.glob("scores-*.json"):
                    outdated.unlink()
                self._train()
            write_checked(self.scores_file, f"{json.dumps(self._score(), indent=2)}\n".encode())

    def _train(self) -> None:
        import torch
        from safetensors.numpy import save

        from models.depth.training import HeadTrainer, make_views
        from models.images import fit_short_side
        from storage.media.rgbd import read_pair

        options, seed = self.settings.depth_training, self.settings.seed
        runtime = Workspace(Path(self.work_dir), self.settings).runtime("fp32")
        entry = HEADS[self.kind]
        backbone = runtime.prepare(entry.head().load_backbone(entry.backbone.fetch()), cast=False)
        torch.manual_seed(seed)
        head = entry.head().untrained(options)
        pairs = [read_pair(files) for files in self.pair_files("train")]
        shape = fit_short_side(pairs[0][0].shape, self.size, head.multiple)

        views, people = [], self._cut_out_people()
        advance = Progress().track("Backbone", options.views * len(pairs), "view")
        extract_features = partial(head.extract_features, backbone)
        for view in make_views(pairs, people, extract_features, shape, options, seed, runtime):
            views.append(view)
            advance()
        trainer = HeadTrainer(head, views, options, runtime.device)
        checkpoint = Checkpoint(self.head_file)
        with_repair(partial(self._finish, trainer, checkpoint), rebuild=lambda: None)

        state = {name: each.cpu().contiguous().numpy() for name, each in head.state_dict().items()}
        metadata = {"recipe": json.dumps(self.recipe), "sha256": tensors_digest(state)}
        with atomic_path(self.head_file) as temporary:
            temporary.write_bytes(save(state, metadata))
        checkpoint.path.unlink(missing_ok=True)

    def _finish(self, trainer: HeadTrainer, checkpoint: Checkpoint) -> None:
        if state := checkpoint.read():
            trainer.restore(state)
        steps = len(trainer.batches) - trainer.done
        advance = Progress().track("Head", steps, "step")
        for _ in range(steps):
            trainer.step()
            advance()
            if checkpoint.is_due:
                checkpoint.save(partial(create, stage="estimators"), trainer.state)

    def _cut_out_people(self) -> list[Cutout]:
        from models.depth.people import cut_out
        from storage.media.video import decode

        clips = [[bgr[..., ::-1] for _, bgr in decode(clip, Frames())] for clip in self.clips]
        people = cut_out([np.stack(frames) for frames in clips])
        if self.clips and not people:
            raise Depth2ActionError(
                f"Found no person to cut out in {self.people}: at least one clip must show "
                "someone who crosses the view of a still camera"
            )
        return people

    def _score(self) -> dict[str, Any]:
        depth = Depth.model_validate(
            self.settings.depth.model_dump() | {"model": str(self.head_file)}
        )
        settings = self.settings.model_copy(update={"depth": depth})
        step = DepthStep(Workspace(Path(self.work_dir), settings))
        return score_depth(step, self.pair_files("test"))
