import json

import cv2
import luigi
import numpy as np
import pytest
from safetensors.numpy import load_file

from models.depth.training import HeadTrainer
from pipeline import TrainDepth
from tasks.training.checkpoints import Checkpoint
from tests.support import Project, finish


def write_pairs(folder, count, rng):
    """A bright block at 1 m, before a dark wall at 4 m."""
    for part in ("rgb", "depth"):
        (folder / part).mkdir(parents=True)
    for number in range(count):
        near = np.zeros((56, 56), bool)
        left = rng.integers(0, 28)
        near[:, left : left + 28] = True
        cv2.imwrite(str(folder / f"rgb/{number}.png"), np.where(near, 230, 30).astype(np.uint8))
        cv2.imwrite(
            str(folder / f"depth/{number}.png"), np.where(near, 1000, 4000).astype(np.uint16)
        )


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("model", ["builtin", "eigen", "dcnf"])
def test_a_trained_head_predicts_held_out_depth(tmp_path, model, device):
    rng = np.random.default_rng(0)
    write_pairs(tmp_path / "pairs/train", 24, rng)
    write_pairs(tmp_path / "pairs/test", 6, rng)
    options = f"depth.model={model} depth.size=56 depth_training.views=2 depth_training.epochs=40"
    options += f" run.device={device}"
    words = ["luigi", "--module", "pipeline", "TrainDepth", "--pairs", "pairs", "--set", options]
    *scores, head = finish(Project(tmp_path).popen(words)).stdout.splitlines()
    assert head.endswith("head.safetensors")
    assert json.loads("".join(scores))["whole image"]["abs_rel"] < 0.25  # a constant gets 0.375


def test_a_damaged_head_is_trained_again_and_scores_follow_the_map_size(tmp_path):
    for side in ("train", "test"):
        write_pairs(tmp_path / "pairs" / side, 2, np.random.default_rng(0))

    def train(more=""):
        options = f"depth.model=builtin depth.size=56 depth_training.epochs=1 run.device=cpu {more}"
        task = TrainDepth(pairs=tmp_path / "pairs", work_dir=tmp_path / "work", set=options)
        assert luigi.build([task], local_scheduler=True, log_level="ERROR")
        return task.head_file, task.scores_file

    head, scores = train()
    whole, figures = load_file(head), scores.read_text()
    assert train("depth.map_size=28")[1].read_text() != figures
    data = head.read_bytes()
    for file, damaged in ((head, data[:-9]), (head, data[:-9] + b"corrupted"), (scores, b"{")):
        file.write_bytes(damaged)
        train()
        np.testing.assert_equal(load_file(head), whole)
        assert scores.read_text() == figures


def test_a_stopped_training_carries_on_to_the_same_head(tmp_path, monkeypatch):
    write_pairs(tmp_path / "pairs/train", 2, np.random.default_rng(0))
    monkeypatch.setattr(Checkpoint, "is_due", True)
    steps, take_step = [], HeadTrainer.step

    def train(work, stop_at=None):
        def step(trainer):
            if trainer.done == stop_at:
                raise OSError("stopped")
            steps.append(trainer.done)
            take_step(trainer)

        monkeypatch.setattr(HeadTrainer, "step", step)
        options = "depth.model=builtin depth.size=56 depth_training.epochs=4 run.device=cpu"
        task = TrainDepth(pairs=tmp_path / "pairs", work_dir=tmp_path / work, set=options)
        luigi.build([task], local_scheduler=True, log_level="CRITICAL")
        return task.head_file

    assert not train("broken", stop_at=2).exists()
    resumed = load_file(train("broken"))
    assert steps == [0, 1, 2, 3]
    np.testing.assert_equal(resumed, load_file(train("whole")))
