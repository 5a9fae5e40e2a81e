import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch.nn import functional

from models.backbones import DINOV2, RESNET18, VGG16
from models.backbones.dinov2 import load_dinov2
from models.backbones.extractor import activations, resize_to_square
from models.backbones.resnet import load_resnet18
from models.backbones.vgg import load_vgg16
from models.backbones.winograd import WinogradConv
from models.runtime import Batcher, choose_runtime
from tests.support import fetch

CPU = choose_runtime("cpu", "fp32", cores=2)


@pytest.fixture(scope="module")
def images():
    noise = torch.rand(3, 1, 9, 12, generator=torch.Generator().manual_seed(0))
    return functional.interpolate(noise, (84, 112), mode="bilinear")[:, 0]


@pytest.fixture(scope="module")
def plain_vgg(images):
    """VGG-16 straight from the checkpoint's tensors."""
    weights = load_file(fetch(VGG16) / "model.safetensors")
    maps = functional.interpolate(images[:, None], (224, 224), mode="bilinear").repeat(1, 3, 1, 1)
    maps -= torch.tensor([0.485, 0.456, 0.406])[:, None, None]
    maps /= torch.tensor([0.229, 0.224, 0.225])[:, None, None]
    for block in ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28)):
        for n in block:
            layer = weights[f"features.{n}.weight"], weights[f"features.{n}.bias"]
            maps = functional.conv2d(maps, *layer, padding=1).relu()
        maps = functional.max_pool2d(maps, 2)
    fc6 = functional.conv2d(maps, weights["pre_logits.fc1.weight"], weights["pre_logits.fc1.bias"])
    return fc6.relu().flatten(1).numpy(), maps.numpy()


def vgg_batcher(runtime, batch_size):
    network = runtime.prepare(load_vgg16(fetch(VGG16)), cast=True)
    return Batcher(lambda batch: activations(network, batch), runtime, batch_size)


def run(batcher, images):
    rows = [
        outputs
        for _, outputs in batcher.map(enumerate(resize_to_square(images.numpy()[:, None], 224)))
    ]
    return [np.stack(output) for output in zip(*rows, strict=True)]


@pytest.mark.parametrize("shape", [(1, 1), (4, 4), (7, 13), (30, 9)])
@torch.no_grad()
def test_winograd_equals_convolution(shape):
    torch.manual_seed(0)
    conv, maps = torch.nn.Conv2d(8, 5, 3, padding=1), torch.randn(3, 8, *shape)
    torch.testing.assert_close(WinogradConv(conv)(maps), conv(maps), atol=1e-4, rtol=0)


def test_vgg_equals_the_plain_network_whatever_shares_the_batch(images, plain_vgg):
    batcher = vgg_batcher(CPU, 2)
    together, alone = run(batcher, images), run(batcher, images[1:2])
    for ours, single, expected in zip(together, alone, plain_vgg, strict=True):
        np.testing.assert_allclose(ours, expected, atol=2e-3)
        np.testing.assert_array_equal(single[0], ours[1])


@pytest.mark.parametrize(
    ("device", "precision"), [("cpu", "bf16"), pytest.param("cuda", "auto", marks=pytest.mark.cuda)]
)
def test_half_precision_keeps_the_features(images, plain_vgg, device, precision):
    outputs = run(vgg_batcher(choose_runtime(device, precision, cores=2), 1), images[:1])
    for ours, expected in zip(outputs, plain_vgg, strict=True):
        assert np.vdot(ours, expected[0]) > 0.99 * np.linalg.norm(ours) * np.linalg.norm(
            expected[0]
        )


@torch.no_grad()
def test_resnet_equals_the_plain_network_with_its_batch_norms():
    weights = load_file(fetch(RESNET18) / "model.safetensors")

    def layer(maps, conv, norm, stride=1):
        filters = weights[f"{conv}.weight"]
        maps = functional.conv2d(maps, filters, stride=stride, padding=filters.shape[2] // 2)
        kinds = "running_mean", "running_var", "weight", "bias"
        return functional.batch_norm(maps, *(weights[f"{norm}.{kind}"] for kind in kinds))

    maps = images = torch.randn(2, 3, 96, 96, generator=torch.Generator().manual_seed(0))
    maps = functional.max_pool2d(layer(maps, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for name in (f"layer{number}.{block}" for number in "1234" for block in "01"):
        stride = 2 if f"{name}.downsample.0.weight" in weights else 1
        change = layer(maps, f"{name}.conv1", f"{name}.bn1", stride).relu()
        if stride == 2:
            maps = layer(maps, f"{name}.downsample.0", f"{name}.downsample.1", 2)
        maps = (maps + layer(change, f"{name}.conv2", f"{name}.bn2")).relu()
    fc6, conv5 = CPU.prepare(load_resnet18(fetch(RESNET18)), cast=True)(images)
    torch.testing.assert_close(conv5, maps, atol=2e-3, rtol=0)
    torch.testing.assert_close(fc6, maps.mean((2, 3)), atol=2e-3, rtol=0)


@torch.no_grad()
def test_only_plain_convolutions_become_winograd():
    odd = [{"stride": 2}, {"dilation": 2}, {"groups": 2}, {"padding_mode": "reflect"}]
    layers = [torch.nn.Conv2d(64, 64, 3, padding=1, **each) for each in (*odd, {"bias": False})]
    network, maps = torch.nn.Sequential(*layers), torch.randn(1, 64, 15, 18)
    expected = network(maps)
    torch.testing.assert_close(CPU.prepare(network, cast=False)(maps), expected, atol=1e-4, rtol=0)
    assert [isinstance(layer, WinogradConv) for layer in network] == [False] * 4 + [True]


@torch.no_grad()
def test_dinov2_equals_transformers():
    import transformers

    images = torch.randn(2, 3, 56, 84, generator=torch.Generator().manual_seed(0))
    theirs = transformers.Dinov2Model.from_pretrained(fetch(DINOV2)).eval()
    hidden = theirs(images, output_hidden_states=True).hidden_states
    expected = torch.cat([theirs.layernorm(hidden[layer]) for layer in (3, 12)], dim=2)
    ours = load_dinov2(fetch(DINOV2))(images, (3, 12))
    torch.testing.assert_close(ours, expected, atol=2e-3, rtol=0)


def test_batches_span_videos_keep_order_and_shrink_when_memory_runs_out():
    sizes = []

    def forward(batch):
        if len(batch) > 4:
            raise torch.OutOfMemoryError
        sizes.append(len(batch))
        return (batch.flatten(1).amax(1),)

    images = [(f"video{n // 3}", np.full((2, 2 + n // 20), n, np.float32)) for n in range(23)]
    found = list(Batcher(forward, CPU, 16).map(images))
    assert [(tag, value) for tag, (value,) in found] == [(t, i.max()) for t, i in images]
    assert set(sizes) == {4}
