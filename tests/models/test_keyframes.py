import cv2
import numpy as np
import pytest

from configs.loading import load_settings
from models.depth.keyframes import fill_between, plan_keyframes, regular_keyframes, spans
from storage.media.footage import ArrayFootage
from tasks.steps.chain import Chain
from tasks.steps.depth import DepthStep
from tasks.steps.workspace import Workspace
from tests.support import TINY


def texture(seed, shape):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).random(shape), (0, 0), 3)
    return cv2.normalize(noise, None, 0, 255, cv2.NORM_MINMAX).astype(np.uint8)


def walk(count, *, scene=0, pan=0):
    """Return frames in which a near square crosses a sloping background, and their true depth."""
    frames, depth = [], []
    for t in range(count):
        frames.append(texture(scene, (84, 800))[:, pan * t :][:, :112].copy())
        depth.append(np.tile(np.linspace(8, 5, 84, dtype="f")[:, None], 112) + 10 * scene)
        square = np.s_[24:60, 10 + 2 * t : 46 + 2 * t]
        frames[-1][square], depth[-1][square] = texture(scene + 50, (36, 36)), 2 + 10 * scene
    return [np.dstack([frame] * 3) for frame in frames], np.stack(depth)


def carry(frames, depth):
    """Return the depth as carried from the keyframes' true depth, and the keyframes' rows."""
    regular = regular_keyframes(np.arange(len(frames)) / 30, 5)
    keyframes = [k for span in spans(iter(frames), regular) for k in plan_keyframes(span, 84)]
    rows = [next(i for i, frame in enumerate(frames) if frame is k.image) for k in keyframes]
    return np.stack(list(fill_between(zip(keyframes, depth[rows], strict=True)))), rows


@pytest.mark.parametrize(
    ("seconds", "rate", "expected"),
    [
        (np.arange(19) / 30, 5, [0, 6, 12, 18]),
        (np.arange(21) / 30, 5, [0, 7, 13, 20]),
        (np.arange(3) / 30, 5, [0, 2]),
        (np.arange(3) / 30, None, [0, 1, 2]),
        (np.arange(4) / 3, 5, [0, 1, 2, 3]),
        (np.array([0, 0.05, 0.1, 0.15, 0.2, 0.6, 0.8]), 5, [0, 4, 5, 6]),
        (np.zeros(1), 5, [0]),
    ],
)
def test_keyframes_are_spaced_by_time_and_include_both_ends(seconds, rate, expected):
    assert regular_keyframes(seconds, rate) == expected


def test_depth_moves_with_the_thing_where_a_fade_would_leave_ghosts():
    frames, depth = walk(19)
    carried, rows = carry(frames, depth)
    assert rows == [0, 6, 12, 18]
    np.testing.assert_array_equal(carried[rows], depth[rows])
    faded = np.apply_along_axis(lambda v: np.interp(range(19), rows, v), 0, np.log(depth[rows]))
    errors = [np.abs(each - np.log(depth)).mean() for each in (np.log(carried), faded)]
    assert errors[0] < 0.5 * errors[1]


@pytest.mark.parametrize("cut", range(6, 13))
def test_a_cut_gets_a_keyframe_on_each_side_and_scenes_never_mix(cut):
    (first, near), (second, far) = walk(cut), walk(19 - cut, scene=1)
    carried, rows = carry(first + second, np.concatenate([near, far]))
    assert {cut - 1, cut} <= set(rows)
    assert len(rows) <= 7
    assert carried[:cut].max() < 8.01 < 11.99 < carried[cut:].min()


def test_only_a_fast_pan_forces_keyframes():
    assert carry(*walk(13, pan=1))[1] == [0, 6, 12]
    assert carry(*walk(13, pan=40))[1] == list(range(13))


@pytest.mark.parametrize("count", [1, 2, 13])
def test_a_keyframes_depth_is_what_every_frame_would_give_it(tmp_path, count):
    def depth(overrides):
        step = DepthStep(Workspace(tmp_path, load_settings("", f"{TINY} {overrides}")))
        with Chain(ArrayFootage(walk(count)[0], 30)) as chain:
            return chain.output(step)["depth"][:].astype(float)

    carried, every = depth(""), depth("depth.keyframe_rate=null")
    assert carried.shape == every.shape == (count, 28, 37)
    is_same = np.isclose(carried, every, rtol=2e-3).all(axis=(1, 2))
    assert np.flatnonzero(is_same).tolist() == sorted({0, 6 * (count > 6), count - 1})
