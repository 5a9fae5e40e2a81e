import os

import pytest
import torch
from safetensors.torch import save_file
from torch.nn import functional

from configs.errors import Depth2ActionError
from models.backbones import BACKBONES, VGG16
from models.backbones.c3d import inflate, load_sports1m
from models.backbones.extractor import activations
from models.backbones.vgg import load_vgg16
from models.backbones.winograd import WinogradConv3d, use_winograd
from tests.support import fetch

WIDTHS = (3, 64, 128, 256, 256, 512, 512, 512, 512)
LATER = ["conv3a", "conv3b", "conv4a", "conv4b", "conv5a", "conv5b"]
LAYOUTS = {
    "mmaction2": [f"{n}.conv" for n in ["conv1a", "conv2a", *LATER]] + ["fc6", "fc7"],
    "davidea": ["conv1", "conv2", *LATER, "fc6", "fc7", "fc8"],
    "jfzhang95": [f"features.{n}" for n in (0, 3, 6, 8, 11, 13, 16, 18)]
    + ["classifier.0", "classifier.3", "classifier.6"],
}


@pytest.fixture(scope="module")
def layers():
    """Random, with the full layers as views of one row so that the files stay small."""
    torch.manual_seed(0)
    shapes = zip(WIDTHS[1:], WIDTHS, strict=False)
    weights = [torch.randn(o, i, 3, 3, 3) * (2 / 27 / i) ** 0.5 for o, i in shapes]
    weights += [
        torch.randn(1, i).expand(o, i) / 90 for o, i in ((4096, 8192), (4096, 4096), (487, 4096))
    ]
    return [(weight, torch.randn(len(weight))) for weight in weights]


def state_of(layers, layout):
    named = zip(LAYOUTS[layout], layers, strict=False)
    return {
        f"{n}.{k}": t for n, pair in named for k, t in zip(("weight", "bias"), pair, strict=True)
    }


@pytest.mark.parametrize(
    ("layout", "backbone", "channels", "mean"),
    [
        ("davidea", BACKBONES["c3d"], [2, 1, 0], [90.25, 97.66, 101.41]),
        ("mmaction2", BACKBONES["c3d"], [0, 1, 2], [104, 117, 128]),
        ("mmaction2", BACKBONES["c3d"].as_before_0_4(), [2, 1, 0], [90.25, 97.66, 101.41]),
    ],
    ids=["caffe", "mmaction2", "stored before 0.4"],
)
@torch.no_grad()
def test_it_equals_the_plain_network_on_its_checkpoints_pixels(
    layers, tmp_path, layout, backbone, channels, mean
):
    torch.save({"state_dict": state_of(layers, layout), "meta": {}}, tmp_path / "c3d.pth")
    network = backbone.load(tmp_path / "c3d.pth").requires_grad_(False)
    use_winograd(network)
    clip = torch.rand(1, 3, 16, 112, 112)
    maps = 255 * clip[:, channels] - torch.tensor(mean).view(3, 1, 1, 1)
    for number, layer in enumerate(layers[:8]):
        maps = functional.conv3d(maps, *layer, padding=1).relu()
        if number in (0, 1, 3, 5):
            maps = functional.max_pool3d(maps, (2 if number else 1, 2, 2))
    pool5 = functional.max_pool3d(functional.pad(maps, (1, 0, 1, 0)), 2)
    fc6, conv5b = activations(network, clip)
    assert conv5b.shape == (1, 512, 2, 7, 7)
    torch.testing.assert_close(conv5b, maps, atol=0.05, rtol=1e-3)
    expected = functional.linear(pool5.flatten(1), *layers[8]).relu()
    torch.testing.assert_close(fc6, expected, atol=0.05, rtol=1e-3)


@pytest.mark.parametrize(
    ("layout", "file"), [("davidea", "a.pickle"), ("jfzhang95", "a.safetensors")]
)
def test_the_other_layouts_load_the_same_weights(layers, tmp_path, layout, file):
    save = save_file if file.endswith("safetensors") else torch.save
    save(state_of(layers, layout), tmp_path / file)
    expected = [tensor for pair in layers[:10] for tensor in pair]
    assert all(map(torch.equal, load_sports1m(tmp_path / file).parameters(), expected, strict=True))


class Harmful:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_loading_is_strict_and_runs_no_code(tmp_path):
    state = state_of([(torch.zeros(2), torch.zeros(2))] * 11, "davidea")
    cases = {
        r"lacks conv4b\.bias": {n: t for n, t in state.items() if n != "conv4b.bias"},
        "does not: bn1.weight": state | {"bn1.weight": torch.zeros(2)},
        "size mismatch": state,
        "more than plain weights": state | {"meta": Harmful(tmp_path / "ran")},
    }
    for message, content in cases.items():
        torch.save(content, tmp_path / "a.pth")
        with pytest.raises(Depth2ActionError, match=message):
            load_sports1m(tmp_path / "a.pth")
    assert not (tmp_path / "ran").exists()


@torch.no_grad()
def test_inflated_filters_see_a_still_clip_as_vgg_does_and_a_moving_one_differently():
    vgg = load_vgg16(fetch(VGG16))
    first_three = inflate(vgg).features[:7]
    one, two, three = (vgg.features[n] for n in (0, 2, 5))
    image = torch.randn(1, 3, 16, 16)
    expected = three(
        functional.max_pool2d(two(functional.max_pool2d(one(image), 2).relu()), 2).relu()
    )
    still = first_three(image[:, :, None].expand(-1, -1, 16, -1, -1))[:, :, 4]
    torch.testing.assert_close(still[:, :128], expected, atol=1e-3, rtol=1e-3)
    other_still = first_three(torch.randn(1, 3, 1, 16, 16).expand(-1, -1, 16, -1, -1))[:, :, 4]
    moving = first_three(torch.randn(1, 3, 16, 16, 16))[:, :, 4]
    torch.testing.assert_close(other_still[:, 128:], still[:, 128:], atol=1e-3, rtol=1e-3)
    assert (moving - still)[:, 128:].abs().mean() > 0.3


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 7, 7), (5, 13, 6)])
@torch.no_grad()
def test_winograd_in_three_dimensions_equals_convolution(shape):
    torch.manual_seed(0)
    conv, maps = torch.nn.Conv3d(8, 5, 3, padding=1), torch.randn(2, 8, *shape)
    torch.testing.assert_close(WinogradConv3d(conv)(maps), conv(maps), atol=1e-4, rtol=0)
