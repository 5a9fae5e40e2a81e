"""What every source, backbone and encoder must do. A new one is tested as soon as it is listed."""

import pickle
from pkgutil import resolve_name

import numpy as np
import pytest
import torch

from configs.loading import settings_from
from models.backbones import BACKBONES
from models.backbones.extractor import activations
from models.encoders import ENCODERS
from models.encoders.encoder import LearnedEncoder
from models.maps.jpeg import encode_frames
from models.sources import SOURCES
from models.training.network import ClassifierNetwork
from storage.cache.spool import Spool
from tests.sensor_support import recording
from tests.support import fetch, moving_shape

SETTINGS = settings_from(
    {"motion.length": 2, "codebook": {"dimensions": 4, "centers": 5}, "trajectories.gaussians": 2}
)
TRACK_WIDTHS = {"shape": 30, "hog": 96, "hof": 108, "mbhx": 96, "mbhy": 96}


def stage_output(stage, frames):
    """Return what a stage might hold for a clip of so many frames."""
    rng, output = np.random.default_rng(0), Spool({}, 0)
    depth = np.resize(recording(0, "raise")[0], (frames, 48, 64)).astype(np.float16)
    changes = np.abs(rng.normal(size=depth.shape)).astype(np.float16)
    chunks = {
        "frames": encode_frames(enumerate(moving_shape(0, count=frames)), 85),
        "flow": [{"flow": rng.normal(size=(frames, 2, 48, 64)).astype(np.float16)}],
        "normalized": [{"depth": depth}],
        "motion": [{"difference": changes, "mdmm": changes[::2]}],
    }
    for chunk in chunks[stage]:
        output.extend(chunk)
    return output


def assert_are_images(inputs, source, backbone):
    assert inputs.dtype == np.float32
    assert inputs.shape[1] in (1, source.channels)
    assert inputs.ndim == (4 if backbone.frames == 1 else 5)
    assert 0 <= inputs.min() <= inputs.max() <= 1  # A NaN fails this too.


@pytest.mark.parametrize("frames", [1, 40])
@pytest.mark.parametrize("name", SOURCES)
def test_a_source(name, frames):
    source = pickle.loads(pickle.dumps(SOURCES[name](SETTINGS)))
    output = stage_output(source.stage, frames)
    maps = source.maps(output)
    backbones = {type(each): each for each in BACKBONES.values() if source.suits(each)}
    assert backbones
    for backbone in backbones.values():
        for window in (None, range(frames - 1, frames)):
            rows = source.rows_of(maps, window)
            sample = source.sample(maps, rows, backbone, 3)
            assert_are_images(sample.inputs, source, backbone)
            assert len(sample.rows) == len(sample.inputs) > 0
            assert set(sample.rows) <= set(rows)
            np.testing.assert_equal(source.sample(maps, rows, backbone, 3), sample)
        if source.is_tunable:
            drawn = source.draw(maps, backbone, source.reference(maps), np.random.default_rng(0))
            assert_are_images(drawn[None], source, backbone)
    if frames > 1:
        assert source.sample(maps, range(len(maps)), BACKBONES["vgg16"], 3).inputs.std() > 0
    output.close()


@pytest.mark.parametrize("name", BACKBONES)
def test_a_backbone(name):
    backbone = BACKBONES[name]
    assert callable(resolve_name(backbone.loader))
    if name == "c3d":
        pytest.skip("the hub has no checkpoint, so test_c3d.py makes one")
    network = backbone.load(*map(fetch, backbone.hub_weights)).eval()
    runs = np.random.default_rng(0).random((2, backbone.frames, 1, 48, 64), np.float32)
    inputs = torch.from_numpy(backbone.resize(backbone.arrange(runs)))
    assert min(inputs.shape[-2:]) == backbone.size
    with torch.inference_mode():
        vector, maps = activations(network, inputs)
        alone, _ = activations(network, inputs[:1])
    assert (vector.ndim, maps.ndim) == (2, inputs.ndim)
    assert vector.isfinite().all()
    assert maps.isfinite().all()
    assert not torch.equal(vector[0], vector[1])
    torch.testing.assert_close(alone[0], vector[0], atol=1e-3, rtol=1e-3)
    if backbone.is_tunable:
        assert backbone.gigaflops > 0
        assert ClassifierNetwork(network, 2).last.in_features == vector.shape[1]


def features_of(kind, rng):
    count = 3 if kind == "aligned" else rng.integers(30, 60)
    shapes = {"fc6": (16,), "conv5": (8, 7, 7)}
    if kind == "tracks":
        shapes = {name: (width,) for name, width in TRACK_WIDTHS.items()}
        shapes |= {"points": (16, 2), "ends": ()}
    found = {name: rng.random((count, *shape)).astype(np.float16) for name, shape in shapes.items()}
    return found | {"ends": np.arange(count)} if kind == "tracks" else found


@pytest.mark.parametrize(("name", "kind"), [(n, k) for n, e in ENCODERS.items() for k in e.takes])
def test_an_encoder(name, kind):
    encoder_type, rng = ENCODERS[name], np.random.default_rng(0)
    videos = [features_of(kind, rng) for _ in range(4)]
    if issubclass(encoder_type, LearnedEncoder):
        drawn = [encoder_type.draw(video, 50, rng) for video in videos]
        encoder = encoder_type.fit(drawn, SETTINGS)
        assert encoder_type.fit(drawn, SETTINGS).fingerprint == encoder.fingerprint
        assert encoder_type.fit(drawn[:2], SETTINGS).fingerprint != encoder.fingerprint
    else:
        encoder = encoder_type()
    first, second = (encoder.transform(video, SETTINGS) for video in videos[:2])
    assert len(first) == 1 or list(first) == ["fc6", "conv5"]
    for one, other in zip(first.values(), second.values(), strict=True):
        assert (one.dtype, one.ndim, one.shape) == (np.float16, 1, other.shape)
        assert np.linalg.norm(one.astype(float)) == pytest.approx(1, abs=0.01)
        assert not np.array_equal(one, other)
    for copy in (encoder_type.from_arrays(encoder.arrays), pickle.loads(pickle.dumps(encoder))):
        np.testing.assert_equal(copy.transform(videos[0], SETTINGS), first)
