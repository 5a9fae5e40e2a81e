import json

import cv2
import numpy as np
import pytest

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
