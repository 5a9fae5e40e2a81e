import numpy as np
import pytest
import torch

from models.backbones.hog import Hog
from models.encoders.encoder import l2_normalize
from models.encoders.layout import Layout
from models.maps.person import without_background
from models.maps.projections import motion_pictures, pose_pictures, project
from tests.sensor_support import SHAPE, recording


def test_a_push_shows_from_the_side_and_a_raise_from_the_front():
    def growth(action):
        front, side, *_ = project(recording(0, action)[0]) > 0
        height, reach = front.any(axis=2).sum(axis=1), side.any(axis=1).sum(axis=1)
        return np.ptp(height) > 0, np.ptp(reach) > 0

    assert (growth("push"), growth("raise")) == ((False, True), (True, False))


@pytest.mark.parametrize("pictures", [motion_pictures, pose_pictures])
@pytest.mark.parametrize("seed", range(3))
def test_pictures_ignore_the_unit_the_place_and_mostly_a_pause(pictures, seed):
    depth = recording(seed, "raise")[0].astype(np.float32)
    expected = pictures(depth)
    assert expected.shape[:2] == (6, 3)
    np.testing.assert_allclose(pictures(np.roll(depth / 1024, 6, axis=2)), expected, atol=1e-4)
    if pictures is motion_pictures:
        paused = pictures(np.concatenate([depth[:1]] * 6 + [depth]))
        assert l2_normalize(paused.ravel()) @ l2_normalize(expected.ravel()) > 0.95


def test_time_is_colour():
    depth = np.zeros((12, *SHAPE), np.float32)
    depth[:, 10:44, 30:34] = 3000
    for frame in range(1, 11):
        depth[frame, 4 + 3 * frame : 7 + 3 * frame, 36:42] = 3000
    front = motion_pictures(depth)[0]
    rows = [np.average(range(len(third)), weights=third.sum(axis=1)) for third in front]
    assert rows == sorted(set(rows))


@pytest.mark.parametrize("depth", [np.zeros((3, 8, 8)), np.ones((1, 8, 8)), np.eye(8)[None, :1]])
def test_blank_still_and_tiny_recordings_give_pictures(depth):
    assert np.isfinite([motion_pictures(depth), pose_pictures(depth)]).all()


def test_a_room_is_cut_away_and_the_still_body_is_kept():
    person = np.kron(recording(0, "raise")[0], np.ones((1, 3, 3), np.float32))
    room = np.random.default_rng(0).normal(4500, 30, person.shape).astype(np.float32)
    room[:, 100:, :15] = 2000  # furniture, nearer than the person
    np.testing.assert_array_equal(without_background(np.where(person > 0, person, room)), person)


@pytest.mark.parametrize("direction", range(12))
def test_hog_finds_the_direction_of_a_ramp(direction):
    rows, columns = np.mgrid[:96, :96]
    angle = direction * np.pi / 6
    ramp = torch.tensor(columns * np.cos(angle) + rows * np.sin(angle)).float()
    middle = Hog()(ramp[None, None])[1][0, :, 3, 3]
    expected = 2 * np.cos(np.arange(12) * np.pi / 6 - angle).clip(0) ** 8  # 2 pixels a step
    np.testing.assert_allclose(middle, expected, atol=1e-3)


def test_a_layout_keeps_images_apart_and_weighs_them_alike():
    conv5 = np.random.default_rng(0).random((2, 3, 7, 7)) * np.array([1, 100])[:, None, None, None]
    expected = np.concatenate([np.sqrt(image / image.sum() / 2).ravel() for image in conv5])
    np.testing.assert_allclose(
        Layout().transform({"conv5": conv5}, None)["conv5"], expected, rtol=1e-3
    )
