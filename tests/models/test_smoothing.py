import numpy as np
import pytest

from models.maps.motion import mdmm
from models.maps.smoothing import average_along_flow, average_in_time, stretch_each
from models.maps.stdn import stdn


@pytest.fixture
def depth():
    rng = np.random.default_rng(0)
    return (rng.uniform(1, 5, (9, 6, 7)) * (rng.random((9, 6, 7)) > 0.2)).astype(np.float32)


@pytest.mark.parametrize("is_gaussian", [False, True])
def test_averaging_equals_a_loop_over_the_valid_pixels(depth, is_gaussian):
    expected = np.zeros_like(depth)
    for frame, row, column in np.argwhere(depth):
        near = [t for t in range(9) if abs(t - frame) <= 3 and depth[t, row, column]]
        weights = [np.exp(-((t - frame) ** 2) / (2 * 1.5**2)) if is_gaussian else 1 for t in near]
        expected[frame, row, column] = np.average(depth[near, row, column], weights=weights)
    np.testing.assert_allclose(average_in_time(depth, 3, is_gaussian=is_gaussian), expected, 1e-5)


def test_warping_with_no_flow_is_uniform_averaging(depth):
    found = average_along_flow(depth, np.zeros((8, 2, 3, 4)), 12, 2)
    np.testing.assert_allclose(found, average_in_time(depth, 2, is_gaussian=False), rtol=1e-5)


def test_warping_keeps_a_moving_scene_sharp():
    scene = np.random.default_rng(0).uniform(1, 5, (30, 40)).astype(np.float32)
    moving = np.stack([scene[10 - t : 30 - t, 20 - 2 * t : 40 - 2 * t] for t in range(6)])
    flow = np.ones((5, 2, 10, 10)) * np.array([6, 3])[:, None, None]  # of a frame thrice as large
    np.testing.assert_allclose(average_along_flow(moving, flow, 60, 2), moving, rtol=1e-5)


def test_each_frame_is_stretched_by_its_own_valid_range(depth):
    for before, after in zip(depth, stretch_each(depth), strict=True):
        valid = before[before > 0]
        np.testing.assert_allclose(after[before > 0], 1 + 9 * (valid - valid.min()) / np.ptp(valid))
        assert not after[before == 0].any()
    assert stretch_each(np.full((1, 2, 2), 3.0)).tolist() == [[[1, 1], [1, 1]]]


def test_blended_bands_agree_at_their_middles_and_leave_no_seam():
    depth = np.full((4, 45, 40), 3, np.float32)
    depth[::2, 15:30, :8] = 5  # something far comes and goes, in the middle band alone
    hard, soft = (stdn(depth, blended=blended) for blended in (False, True))
    np.testing.assert_allclose(soft[:, [7, 22, 37]], hard[:, [7, 22, 37]], rtol=1e-6)
    hard_step, soft_step = (np.abs(np.diff(mdmm(d)[0, :, -1])).max() for d in (hard, soft))
    assert soft_step < hard_step / 10
