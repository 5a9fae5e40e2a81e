"""Each family of transformers depth models, small and random, against transformers' own path."""

import json

import cv2
import h5py
import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from torch.nn import functional

from configs.errors import Depth2ActionError
from configs.loading import load_settings
from models.depth.pretrained import load_pretrained
from pipeline import Recognizer
from tasks.steps.depth import DepthStep, depth_step
from tasks.steps.workspace import Workspace
from tests.support import results_folder

SIZE = 128
BODY = {"hidden_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2}
TAPS = {"out_indices": [1, 2, 3, 4], "reshape_hidden_states": False}
NECK = {"neck_hidden_sizes": [8, 8, 16, 16], "fusion_hidden_size": 16}
SQUARE = {"size": {"height": SIZE, "width": SIZE}}


def dpt(**options):
    return transformers.DPTConfig(**NECK | options), transformers.DPTImageProcessor(**SQUARE)


def dpt_vit():
    return dpt(**BODY, intermediate_size=16, backbone_out_indices=[0, 1, 2, 3])


def dpt_hybrid():
    bit = transformers.BitConfig(
        global_padding="same",
        layer_type="bottleneck",
        depths=[1, 1, 1],
        out_features=["stage1", "stage2", "stage3"],
        embedding_dynamic_padding=True,
        embedding_size=8,
        hidden_sizes=[32, 32, 32],
        num_groups=2,
    )
    return dpt(
        **BODY,
        intermediate_size=16,
        is_hybrid=True,
        image_size=SIZE,
        backbone_config=bit,
        backbone_out_indices=[0, 1, 2, 3],
        backbone_featmap_shape=[1, 32, 8, 8],
        neck_hidden_sizes=[32, 32, 16, 16],
        reassemble_factors=[1, 1, 1, 0.5],
    )


def beit():
    return transformers.BeitConfig(
        **BODY, **TAPS, intermediate_size=16, image_size=384, use_relative_position_bias=True
    )


def dpt_beit():
    return dpt(backbone_config=beit())


def dpt_swinv2():
    swin = transformers.Swinv2Config(
        image_size=SIZE,
        embed_dim=8,
        depths=[1, 1, 1, 1],
        num_heads=[1, 1, 1, 1],
        window_size=8,
        out_indices=[1, 2, 3, 4],
    )
    return dpt(backbone_config=swin, neck_hidden_sizes=[8, 16, 32, 64])


def dpt_dinov2():
    config, _ = dpt(backbone_config=transformers.Dinov2Config(**BODY, **TAPS))
    processor = transformers.DPTImageProcessor(
        size={"height": 126, "width": 168},
        do_rescale=False,
        image_mean=[123.675, 116.28, 103.53],
        image_std=[58.395, 57.12, 57.375],
    )
    return config, processor


def depth_pro():
    vit = {"model_type": "dinov2", "image_size": 32, "patch_size": 8, **BODY}
    config = transformers.DepthProConfig(
        patch_size=32,
        fusion_hidden_size=16,
        intermediate_hook_ids=[1, 0],
        intermediate_feature_dims=[8, 8],
        scaled_images_feature_dims=[8, 8, 8],
        merge_padding_value=0,
        use_fov_model=True,
        image_model_config=vit,
        patch_model_config=vit,
        fov_model_config=vit,
    )
    return config, transformers.DepthProImageProcessor(**SQUARE)


def glpn():
    config = transformers.GLPNConfig(
        depths=[1, 1, 1, 1], hidden_sizes=[8, 8, 10, 16], decoder_hidden_size=8
    )
    return config, transformers.GLPNImageProcessor()


def tipsv2():
    backbone = transformers.Tipsv2VisionConfig(**BODY, **TAPS)
    config = transformers.Tipsv2DptConfig(backbone_config=backbone, num_depth_bins=8, **NECK)
    return config, transformers.Tipsv2DptImageProcessor(size={"height": 126, "width": 168})


def zoedepth():
    indoors = {"name": "nyu", "n_bins": 8, "min_depth": 0.001, "max_depth": 10.0}
    config = transformers.ZoeDepthConfig(
        backbone_config=beit(),
        bottleneck_features=16,
        bin_embedding_dim=128,
        bin_configurations=[indoors, indoors | {"name": "kitti", "max_depth": 80.0}],
        num_patch_transformer_layers=4,
        patch_transformer_hidden_size=128,
        patch_transformer_intermediate_size=16,
        patch_transformer_num_attention_heads=2,
        **NECK,
    )
    size = {"height": SIZE, "width": 160}
    return config, transformers.ZoeDepthImageProcessor(size=size, ensure_multiple_of=32)


RELATIVE = [dpt_vit, dpt_hybrid, dpt_beit, dpt_swinv2]
METRIC = [dpt_dinov2, depth_pro, glpn, tipsv2, zoedepth]


def save(family, folder):
    """Save a checkpoint whose weights are large enough for its output to follow its input."""
    torch.manual_seed(0)
    config, processor = family()
    model = transformers.AutoModelForDepthEstimation.from_config(config).eval()
    for layer in model.modules():
        if isinstance(layer, torch.nn.Conv2d | torch.nn.ConvTranspose2d | torch.nn.Linear):
            torch.nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
    if family in (*RELATIVE, dpt_dinov2, depth_pro):
        *_, last = (each for each in model.head.modules() if isinstance(each, torch.nn.Conv2d))
        last.weight.data.abs_()  # so that the ReLU after it does not give 0
    if family is depth_pro:
        model.fov_model.head.layers[-1].bias.data.fill_(70)  # degrees
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model, processor


def smooth_frames(count=2):
    """Frames that every way of resizing treats alike, in a shape that GLPN does not resize."""
    cells = np.random.default_rng(0).integers(0, 256, (count, 4, 5, 3), np.uint8)
    return np.stack([cv2.resize(one, (160, SIZE), interpolation=cv2.INTER_CUBIC) for one in cells])


def estimate(folder, frames, overrides=""):
    settings = load_settings("", f"depth.model={folder} depth.precision=fp32 {overrides}")
    step = DepthStep(Workspace(folder / "work", settings))
    return np.stack([depth for _, depth in step.estimate(enumerate(frames))])


@pytest.mark.parametrize("family", RELATIVE + METRIC)
@torch.no_grad()
def test_a_family_gives_what_transformers_gives(family, tmp_path):
    model, processor = save(family, tmp_path)
    frames, expected = smooth_frames(), []
    if family in (dpt_dinov2, tipsv2):  # These need sides that are multiples of 14.
        frames = np.stack([cv2.resize(frame, (168, 126)) for frame in frames])
    sizes = {"source_sizes" if family is zoedepth else "target_sizes": [frames.shape[1:3]]}
    for frame in frames:
        outputs = model(**processor(frame, return_tensors="pt"))
        (processed,) = processor.post_process_depth_estimation(outputs, **sizes)
        expected.append(processed["predicted_depth"])

    depth = torch.tensor(estimate(tmp_path, frames, f"depth.size={SIZE} depth.map_size=32"))
    expected = functional.interpolate(
        torch.stack(expected)[:, None], depth.shape[1:], mode="bilinear", antialias=True
    )[:, 0]
    if family in RELATIVE:
        near = expected.flatten(1).quantile(0.98, dim=1)[:, None, None]
        expected = 1 / (expected / near + 0.1)
    assert (depth - expected).abs().mean() < 0.2 * expected.std()
    assert load_pretrained(tmp_path).units == ("relative" if family in RELATIVE else "metres")

    at_our_size = estimate(tmp_path, frames, "depth.precision=bf16")
    assert at_our_size.shape[:2] == (2, 84)
    assert np.isfinite(at_our_size).all()


@torch.no_grad()
def test_zoedepth_chooses_its_head_for_each_frame(tmp_path):
    model, processor = save(zoedepth, tmp_path)
    frames = smooth_frames()
    pixels = processor(list(frames), return_tensors="pt")
    model.metric_head.mlp_classifier.linear2.bias -= model(**pixels).domain_logits.mean(0)
    assert model(**pixels).domain_logits.argmax(1).unique().numel() == 2
    model.save_pretrained(tmp_path)
    together = estimate(tmp_path, frames, f"depth.size={SIZE} run.batch_size=2")
    alone = estimate(tmp_path, frames, f"depth.size={SIZE} run.batch_size=1")
    np.testing.assert_allclose(together, alone, rtol=1e-4)


def test_weights_that_dpt_never_uses_may_be_missing(tmp_path):
    save(dpt_vit, tmp_path)
    whole = estimate(tmp_path, smooth_frames())
    tensors = load_file(tmp_path / "model.safetensors")
    kept = {k: v for k, v in tensors.items() if "layers.0.residual_layer1" not in k}
    assert len(tensors) - len(kept) == 4
    save_file(kept, tmp_path / "model.safetensors", {"format": "pt"})
    np.testing.assert_array_equal(estimate(tmp_path, smooth_frames()), whole)


def test_a_size_that_the_network_cannot_take_is_refused(tmp_path):
    save(dpt_hybrid, tmp_path)
    with pytest.raises(Depth2ActionError, match=f"depth.size is 96, but .* runs only at {SIZE}"):
        estimate(tmp_path, smooth_frames(), "depth.size=96")


def test_another_family_is_refused_by_name(tmp_path):
    config = transformers.PromptDepthAnythingConfig(
        backbone_config=transformers.Dinov2Config(**BODY, **TAPS), **NECK
    )
    transformers.AutoModelForDepthEstimation.from_config(config).save_pretrained(tmp_path)
    with pytest.raises(Depth2ActionError, match=r"is a prompt_depth_anything model.*ZoeDepth"):
        load_pretrained(tmp_path)


def test_a_stored_model_keeps_the_reading_that_it_was_trained_on(project, tmp_path):
    save(dpt_dinov2, tmp_path / "dpt")
    stream = "streams=null streams={a: {source: depth, network: resnet18}}"
    run = project.luigi(overrides=f"depth.model={tmp_path / 'dpt'} depth.size=64 {stream}")
    file = results_folder(run) / "model.h5"

    def units():
        recognizer = Recognizer.load(file)
        return depth_step(recognizer._workspace).estimator.units

    assert units() == "metres"
    with h5py.File(file, "r+") as stored:
        recipes = json.loads(stored.attrs["recipes"])
        recipes["a"]["frames"]["version"] = recipes["a"]["depth"]["version"] = 1
        stored.attrs["recipes"] = json.dumps(recipes)
        del stored.attrs["checksum"]  # Earlier releases wrote none.
    assert units() == "relative"
    assert Recognizer.load(file).predict(project.clips / "test/bar/bar3.avi").probability >= 0.5
