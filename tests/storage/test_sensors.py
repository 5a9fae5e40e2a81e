"""Recordings, skeletons and the four sensor datasets. Made-up files follow their layouts."""

import shutil

import cv2
import numpy as np
import pytest
from scipy.io import savemat

from configs.errors import Depth2ActionError
from pipeline import read_recording
from storage.datasets import is_from_sensor, read_dataset
from storage.media.skeletons import read_skeleton
from tests.sensor_support import recording

DEPTH, JOINTS = recording(0, "raise")


def write_images(folder, images, name="{}.png", first=1):
    folder.mkdir(parents=True, exist_ok=True)
    for number, image in enumerate(images, start=first):
        cv2.imwrite(str(folder / name.format(number)), image)
    return folder


def sides(dataset):
    return [tuple({dataset.clips[i].group for i in side} for side in s) for s in dataset.splits]


def test_every_format_gives_the_same_depth(tmp_path):
    np.save(tmp_path / "a.npy", np.where(DEPTH > 0, DEPTH, np.nan))
    np.save(tmp_path / "b.npy", np.where(DEPTH > 0, DEPTH, 65535)[..., None])
    savemat(tmp_path / "c.MAT", {"d": DEPTH.transpose(1, 2, 0), "rate": 30}, appendmat=False)
    np.concatenate([[len(DEPTH), 64, 48], DEPTH.ravel()]).astype("<i4").tofile(tmp_path / "d.bin")
    write_images(tmp_path / "e", DEPTH)
    write_images(tmp_path / "f", np.stack([DEPTH] * 3, axis=3), "Depth_{}.png", first=5)
    write_images(tmp_path / "e", np.zeros((3, 9, 9, 3), np.uint8), "depth_{}_preview.jpg")
    write_images(tmp_path / "f", np.zeros((3, 9, 9, 3), np.uint8), "RGB_{}.png")
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(read_recording(path), DEPTH)
    np.save(tmp_path / "large.npy", np.kron(DEPTH, np.ones((1, 3, 3))))
    np.testing.assert_array_equal(read_recording(tmp_path / "large.npy", size=48), DEPTH)


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("a.npy", lambda p: np.save(p, np.array([{}]), allow_pickle=True), "not a plain NumPy"),
        ("a.npy", lambda p: np.save(p, DEPTH[0]), r"must be \(frames, height, width\)"),
        ("a.npy", lambda p: np.save(p, 0 * DEPTH), "no depth above 0"),
        ("a.npy", lambda p: p.touch(), "empty"),
        ("a.mat", lambda p: p.write_text("hello"), "not a MATLAB file"),
        ("a.mat", lambda p: savemat(p, {"a": DEPTH, "b": DEPTH}), "has 2"),
        ("a.bin", lambda p: np.array([2, 4, 4, 1], "<i4").tofile(p), "cut short"),
        ("a.txt", lambda p: p.write_text("hello"), "not a depth recording"),
        ("a", lambda p: write_images(p, [DEPTH[0], DEPTH[0, :40]]), "frame 2 is not the size"),
        (
            "a",
            lambda p: write_images(p, [np.uint8([[[1, 2, 3]]])], "depth_{}.png"),
            "colour picture",
        ),
        ("a", lambda p: write_images(p, [DEPTH[0], np.uint8(DEPTH[0])]), "bit depth"),
    ],
)
def test_a_bad_recording_is_named_with_its_cause(tmp_path, name, write, message):
    write(tmp_path / name)
    with pytest.raises(Depth2ActionError, match=f"{name}: .*{message}"):
        read_recording(tmp_path / name)


def test_a_users_recordings_are_known_and_arrays_beside_videos_are_not_clips(tmp_path):
    write_images(tmp_path / "wave/one", DEPTH)
    for name, array in (("one.joints", JOINTS), ("two", DEPTH), ("one/extra", DEPTH)):
        np.save(tmp_path / f"wave/{name}.npy", array)
    dataset = read_dataset("mine", tmp_path)
    assert [(c.name, bool(c.joints)) for c in dataset.clips] == [
        ("wave/one", True),
        ("wave/two.npy", False),
    ]
    assert is_from_sensor(dataset)
    skeleton = read_skeleton(dataset.clips[0].joints, dataset.clips[0].path, len(DEPTH))
    np.testing.assert_allclose(skeleton.pixels * [64, 48], JOINTS)
    with pytest.raises(Depth2ActionError, match="its recording has 99"):
        read_skeleton(dataset.clips[0].joints, dataset.clips[0].path, 99)

    shutil.rmtree(tmp_path / "wave/one")
    (tmp_path / "wave/two.avi").touch()
    dataset = read_dataset("mine", tmp_path)
    assert [clip.name for clip in dataset.clips] == ["wave/two.avi"]
    assert not is_from_sensor(dataset)


def test_the_colour_beside_a_takes_depth_is_not_a_clip(tmp_path):
    write_images(tmp_path / "wave/one/Depth", DEPTH)
    write_images(tmp_path / "wave/one/rgb", np.zeros((3, 9, 9, 3), np.uint8))
    assert [clip.name for clip in read_dataset("mine", tmp_path).clips] == ["wave/one/Depth"]


def test_msr_has_its_protocol_and_its_joints_land_on_the_person(real_data, tmp_path):
    dataset = read_dataset("msr-action3d", real_data / "msr_action3d")
    assert [tuple(map(len, split)) for split in dataset.splits] == [(283, 273)]
    assert sides(dataset)[0][0] == {"s1", "s3", "s5", "s7", "s9"}
    clip = dataset.clips[0]
    depth = read_recording(clip.path)
    np.testing.assert_array_equal(read_recording(next(real_data.glob("*/msr_bin/*.bin"))), depth)
    skeleton = read_skeleton(clip.joints, clip.path, len(depth))
    columns, rows = (skeleton.pixels[:, [0, 5]] * [320, 240]).astype(int).T
    assert np.mean(depth[range(len(depth)), rows, columns] > 0) > 0.8
    assert skeleton.pixels[:, 2, 1].min() < skeleton.pixels[:, 0, 1].min()  # the right hand waves

    x, y, z = skeleton.points.reshape(-1, 3).T
    screen = np.column_stack([160 + 285.63 * x / z, 120 - 285.63 * y / z, 250 * z, 0 * z])
    np.savetxt(file := tmp_path / "a01_s01_e01_skeleton.txt", screen, newline="\r\n")
    np.testing.assert_allclose(
        read_skeleton(str(file), "", len(depth)).points, skeleton.points, atol=1e-9
    )
    (gappy,) = (clip for clip in dataset.clips if "a13_s02_e02" in clip.name)
    assert np.isnan(read_skeleton(gappy.joints, gappy.path, 30).hip).any(axis=1).sum() == 12


def test_utd_mhad(tmp_path):
    joints = np.zeros((20, 3, 4)) + np.array([0, 0, 2.0])[:, None]
    joints[11, 0], joints[0, 1] = 1, 0.5
    for name in ("a1_s1_t1", "a10_s2_t4"):
        savemat(tmp_path / f"{name}_depth.mat", {"d_depth": DEPTH.transpose(1, 2, 0)})
        savemat(tmp_path / f"{name}_skeleton.mat", {"d_skel": joints})
    dataset = read_dataset("utd-mhad", tmp_path)
    assert [clip.label for clip in dataset.clips] == ["swipe left", "circle anticlockwise"]
    assert sides(dataset) == [({"s1"}, {"s2"})]
    assert "2 of the protocol's 861" in dataset.notes[0]
    pixels = read_skeleton(dataset.clips[0].joints, "", 4).pixels[0] * [320, 240]
    np.testing.assert_allclose(pixels[[0, 2]], [[160, 48.6], [302.8, 120]], atol=0.1)


def test_sbu_aligns_real_skeletons_by_frame_number(real_data, tmp_path):
    source = real_data / "sensor_samples/sbu/s01s02/01/001/skeleton_pos.txt"
    rows = np.loadtxt(source, delimiter=",")
    for pair in ("s01s02", "s02s03", "s03s04"):
        images = [np.ones((4, 4), np.uint8)] * 3
        shutil.copy(source, write_images(tmp_path / pair / "01/001", images, "depth_{:06}.png", 54))
    dataset = read_dataset("sbu", tmp_path)
    assert [test for _, test in sides(dataset)] == [{"s01s02", "s03s04"}, {"s02s03"}]
    pixels = read_skeleton(dataset.clips[0].joints, dataset.clips[0].path, 3).pixels
    assert np.isnan(pixels[0]).all()  # the skeleton begins at 55
    heads = sorted([1 - rows[0, at], rows[0, at + 1]] for at in (1, 46))
    np.testing.assert_allclose(pixels[1, [0, 6]], heads)


def test_cad60_with_its_real_lists(real_data, tmp_path):
    shutil.copytree(real_data / "sensor_samples/cad60", tmp_path, dirs_exist_ok=True)
    folder = write_images(tmp_path / "data1/0512172825", DEPTH[:2], "Depth_{}.png")
    row = np.ones(171)
    row[11:14], row[159:162] = (0, 500, 2000), (1000, 0, 2000)  # the head and the right hand
    folder.with_suffix(".txt").write_text(",".join(map(str, row)) + ",\nEND\n")
    dataset = read_dataset("cad60", tmp_path)
    assert [tuple(map(len, split)) for split in dataset.splits] == [(51, 17)] * 4
    assert len({clip.label for clip in dataset.clips}) == 14
    pixels = read_skeleton(dataset.clips[0].joints, str(folder), 2).pixels * [320, 240]
    np.testing.assert_allclose(pixels[0, [0, 2]], [[160, 48.6], [302.8, 120]], atol=0.1)
    assert np.isnan(pixels[1]).all()


@pytest.mark.parametrize("name", ["msr-action3d", "sbu", "cad60", "utd-mhad"])
def test_a_missing_download_says_what_to_fetch(name, tmp_path):
    with pytest.raises(Depth2ActionError, match="Download"):
        read_dataset(name, tmp_path / "none")
