import numpy as np
import pytest

from models.halves import to_half, widen
from models.maps.motion import differences, mdmm
from models.maps.shading import depth_images, motion_images
from models.maps.stdn import stdn
from models.rows import evenly_spaced, evenly_spaced_runs


def random_depth(seed):
    rng = np.random.default_rng(seed)
    depth = rng.uniform(0.5, 9, rng.integers([1, 3, 1], [30, 14, 9])).astype(np.float32)
    depth[rng.random(depth.shape) < rng.choice([0, 0.3, 0.95])] = 0
    return depth, rng


def slow_stdn(depth, window):
    result, height = depth.astype(float), depth.shape[1]
    for frame in range(len(depth)):
        start = frame - frame % window
        for band in range(3):
            rows = slice(band * height // 3, (band + 1) * height // 3)
            own, volume = depth[frame, rows], depth[start : start + window, rows]
            if own.any():
                far = np.percentile(volume[volume > 0], 95) / np.percentile(own[own > 0], 95)
                result[frame, rows] *= far
    return result


@pytest.mark.parametrize("seed", range(25))
def test_stdn_equals_the_slow_version(seed):
    depth, rng = random_depth(seed)
    window, before = int(rng.integers(1, 17)), depth.copy()
    np.testing.assert_allclose(stdn(depth, window=window), slow_stdn(depth, window), rtol=1e-5)
    np.testing.assert_array_equal(depth, before)


def test_stdn_removes_flicker_from_a_still_scene():
    rng = np.random.default_rng(0)
    flickering = rng.uniform(1, 5, (1, 12, 16)) * rng.uniform(0.5, 2, (16, 1, 1))
    assert mdmm(flickering).min() > 1
    assert mdmm(stdn(flickering)).max() < 1e-4


@pytest.mark.parametrize("seed", range(25))
def test_mdmm_equals_the_slow_version(seed):
    depth, rng = random_depth(seed)
    length = int(rng.integers(1, 12))
    maps = np.zeros((max((len(depth) - 1) // length, 1), *depth.shape[1:]))
    for frame, row, column in np.ndindex(depth[1:].shape):
        this, following = depth[frame, row, column], depth[frame + 1, row, column]
        if this and following and frame // length < len(maps):
            maps[frame // length, row, column] += abs(following - this)
    np.testing.assert_allclose(mdmm(depth, length=length), maps, rtol=1e-5)


def test_one_frame_has_one_empty_map():
    depth = np.ones((1, 4, 5))
    np.testing.assert_array_equal(differences(depth), np.zeros((1, 4, 5)))
    np.testing.assert_array_equal(mdmm(depth), np.zeros((1, 4, 5)))


def test_sampling_covers_the_whole_video():
    assert evenly_spaced(range(100), 5) == [10, 30, 50, 70, 90]
    assert evenly_spaced(range(7, 10), 25) == [7, 8, 9]


def test_images_share_one_range():
    scene = np.random.default_rng(0).uniform(1, 2, (20, 20))
    near, far = depth_images(np.stack([scene, 3 * scene]))
    assert near.min() > far.max()
    weak, strong = motion_images(np.stack([scene, 3 * scene]))
    assert weak.max() < strong.min()


@pytest.mark.parametrize("shading", [depth_images, motion_images])
@pytest.mark.parametrize("value", [0, 0.5, 1, 7])
def test_flat_maps_give_finite_images(shading, value):
    images = shading(np.full((2, 4, 4), value, np.float16))
    assert ((images >= 0) & (images <= 1)).all()


@pytest.mark.parametrize("shape", [(), (1,), (4,), (5,), (3, 7, 11)])
def test_halves_equal_numpys(shape):
    values = np.sinh(np.random.default_rng(0).normal(0, 9, shape)).astype(np.float32).T
    expected = np.clip(values, -65504, 65504).astype(np.float16)
    np.testing.assert_array_equal(to_half(values), expected, strict=True)
    np.testing.assert_array_equal(widen(expected), expected.astype(np.float32), strict=True)


def test_runs_stay_inside_any_stretch():
    assert evenly_spaced_runs(range(5, 35), 2, 3, 10) == [[7, 17, 27], [12, 22, 32]]
    assert evenly_spaced_runs(range(5), 5, 3, 10) == [[0, 2, 4]]
    assert evenly_spaced_runs(range(2), 5, 3) == [[0, 0, 1]]
    assert evenly_spaced_runs(range(3, 4), 5, 3) == [[3, 3, 3]]
