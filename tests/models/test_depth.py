import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.nn import functional

from configs.errors import Depth2ActionError
from configs.loading import load_settings
from models.depth.estimator import bounded_depth
from models.depth.people import cut_out, find_people, paste_person
from models.depth.pretrained import load_pretrained
from models.images import resize
from models.maps.motion import mdmm
from models.maps.stdn import stdn
from pipeline import estimate_depth, read_video
from tasks.steps.depth import DepthStep
from tasks.steps.estimators import shipped_head
from tasks.steps.workspace import Workspace
from tests.support import moving_shape


def estimate(frames, folder, overrides):
    step = DepthStep(Workspace(folder, load_settings("", overrides)))
    return np.stack([depth for _, depth in step.estimate(enumerate(frames))])


@pytest.mark.parametrize("kind", ["relative", "metric"])
def test_a_checkpoint_gives_what_transformers_gives(kind, depth_anything, tmp_path):
    import transformers

    folder, model = depth_anything(kind)
    frames = moving_shape(0, "disc", count=3, shape=(120, 160))
    processor = transformers.DPTImageProcessorPil(
        size={"height": 98, "width": 126},
        image_mean=[0.485, 0.456, 0.406],
        image_std=[0.229, 0.224, 0.225],
        resample=3,
    )
    with torch.no_grad():
        raw = model(**processor(frames, return_tensors="pt")).predicted_depth
    raw = functional.interpolate(raw[:, None], (60, 80), mode="bilinear", antialias=True)[
        :, 0
    ].numpy()
    near = np.percentile(raw, 98, axis=(1, 2), keepdims=True)
    expected = raw if kind == "metric" else 1 / (raw / near + 0.1)
    assert expected.std() > 0.03 * expected.mean()

    options = f"depth.model={folder} depth.size=98 depth.map_size=60 depth.precision="
    # Pillow and torch round a resized pixel differently now and then.
    assert np.abs(estimate(frames, tmp_path, options + "fp32") / expected - 1).mean() < 5e-3
    half = estimate(frames, tmp_path, options + "bf16")
    assert np.abs(half / expected - 1).mean() < 0.02


def test_the_head_stays_out_of_bf16(depth_anything):
    network = load_pretrained(depth_anything("metric")[0]).network
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        assert network(torch.randn(1, 3, 28, 28)).dtype == torch.float32


def test_a_checkpoint_that_lacks_weights_is_refused(depth_anything):
    folder, _ = depth_anything("relative")
    tensors = load_file(folder / "model.safetensors")
    del tensors["head.conv1.weight"]
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    with pytest.raises(Depth2ActionError, match=r"lacks weights for: head\.conv1\.weight"):
        load_pretrained(folder)
    (folder / "config.json").write_text(json.dumps({"model_type": "bert"}))
    with pytest.raises(Depth2ActionError, match="not a transformers depth model"):
        load_pretrained(folder)


def test_the_sky_is_far_and_finite_at_any_scale():
    inverse = torch.linspace(0, 1, 100).reshape(1, 10, 10)
    depth = bounded_depth(inverse)
    assert depth.max() == depth[0, 0, 0] == 10
    assert (depth.flatten().diff() < 0).all()
    torch.testing.assert_close(bounded_depth(500 * inverse), depth)
    assert (bounded_depth(0 * inverse) == 10).all()


def test_people_are_cut_out_and_pasted_in_front():
    crossing, standing = np.full((2, 12, 60, 100, 3), 200, np.uint8)
    for index in range(12):
        crossing[index, 15:50, 5 + 7 * index : 12 + 7 * index] = 30
    standing[:, 10:50, 40:50] = 30
    people = cut_out([crossing, standing])
    assert sorted({person.mask.sum() for person in people}) == [35 * 7, 40 * 10]

    for seed in range(10):
        rgb, depth = np.full((60, 80, 3), 255, np.uint8), np.full((60, 80), 4, np.float32)
        pasted, nearer = paste_person(rgb, depth, people, np.random.default_rng(seed))
        assert 0 < nearer.min() < 3.3
        assert pasted[nearer < 4].mean() < 150 < pasted[nearer == 4].mean()


def test_the_builtin_head_is_small():
    assert shipped_head("builtin").stat().st_size < 5_000_000


def test_builtin_puts_an_unseen_person_in_front_of_the_wall(real_data):
    clip = read_video(real_data / "weizmann/walk/daria_walk.avi")
    found = [
        (f, mask) for f, mask in zip(clip, find_people([clip])[0], strict=True) if mask is not None
    ]
    frames, masks = zip(*found[::8], strict=True)
    empty = np.median(clip, axis=0).astype(np.uint8)
    wall, *maps = (
        resize(d, clip.shape[1:])
        for d in estimate_depth(np.stack([empty, *frames]), model="builtin")
    )
    assert len(maps) >= 5
    for depth, mask in zip(maps, masks, strict=True):
        assert np.median(depth[mask]) < np.median(wall[mask])


def motion_map_error(frames, folder, model, options):
    exact, found = (
        mdmm(stdn(estimate(frames, folder, f"depth.model={model} {each}")))
        for each in ("run.device=cpu depth.precision=fp32", options)
    )
    return np.linalg.norm(found - exact) / np.linalg.norm(exact)


def test_half_precision_keeps_the_motion_maps(real_data, tmp_path):
    frames = read_video(real_data / "ucf101/UCF-101/Bowling/v_Bowling_g01_c01.avi")[20:24]
    options = "run.device=cpu depth.precision=bf16"
    assert motion_map_error(frames, tmp_path, "builtin", options) < 0.1


@pytest.mark.cuda
@pytest.mark.parametrize("model", ["builtin", "eigen", "dcnf", "relative", "metric"])
def test_a_gpu_keeps_the_motion_maps(depth_anything, tmp_path, model):
    if model in ("relative", "metric"):
        model, _ = depth_anything(model)
    frames = moving_shape(0, "disc", count=4, shape=(240, 320))
    assert motion_map_error(frames, tmp_path, model, "run.device=cuda depth.precision=auto") < 0.1
