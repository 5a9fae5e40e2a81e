import os
from itertools import product

import cv2
import numpy as np
import pytest

from configs.errors import BadVideoError, Depth2ActionError
from configs.loading import load_settings
from storage.datasets import arrange, read_dataset
from storage.media.sequences import frame_files
from tests.support import touch


def read(root, overrides=""):
    return arrange(read_dataset("mine", root), load_settings("", overrides).data)


def numbered(pattern, count=4):
    return [pattern.format(number) for number in range(count)]


def test_every_file_is_a_clip_or_is_left_out_with_its_reason(tmp_path):
    touch(tmp_path, "train/a.MP4", "bus/deep/b.divx", "bus/._b.mov", "bus/.DS_Store", "bus/e.gif")
    touch(tmp_path, "__MACOSX/bus/x.mp4", "notes.txt", "train/a/1.jpg", "car/x.raw", "train/a.gif")
    touch(tmp_path, *numbered("bus/c/{}.jpg"), *numbered("bus/c/flow/{}.jpg"), "bus/c/cover.png")
    touch(tmp_path, *numbered("bus/thumbnails/{}.jpg"), "bus/logo/1.jpg", "bus/x.npy")
    (tmp_path / "bus/deep/loop").symlink_to(tmp_path)
    (tmp_path / "van").mkdir()
    dataset = read(tmp_path)
    assert [(clip.name, clip.label) for clip in dataset.clips] == [
        *(("bus/c", "bus"), ("bus/deep/b.divx", "bus"), ("bus/e.gif", "bus")),
        ("train/a.MP4", "train"),
    ]
    assert not dataset.splits
    assert dataset.left_out.keys() == {
        *("notes.txt", "train/a", "train/a.gif", "car/x.raw", "van", "bus/c/flow"),
        *("bus/c/cover.png", "bus/thumbnails", "bus/logo", "bus/x.npy", "bus/deep/loop"),
    }
    assert "loose.avi" in read(touch(tmp_path, "loose.avi")).untrainable


def test_an_empty_subfolder_does_not_hide_a_clip_and_covers_do_not_make_one(tmp_path):
    touch(tmp_path, *numbered("a/one/{}.jpg"), *numbered("a/two/{}.jpg"), "a/one.jpg", "a/two.jpg")
    touch(tmp_path, *numbered("figure{}.png", 9))
    (tmp_path / "a/one/flow").mkdir()
    assert [clip.name for clip in read(tmp_path).clips] == ["a/one", "a/two"]


@pytest.mark.parametrize(
    "pattern", ["{0}/{1}/1.avi", "{0}_set/{1}/1.avi", "{1}/{0}/1.avi", "all/{1}/{0}ing/x/1.avi"]
)
def test_the_split_is_found_above_or_below_the_classes(tmp_path, pattern):
    touch(tmp_path, *(pattern.format(*names) for names in product(("Train", "TEST"), "ab")))
    dataset = read(tmp_path)
    ((train, test),) = dataset.splits
    for side, indices in (("Train", train), ("TEST", test)):
        clips = [dataset.clips[index] for index in indices]
        assert [(side in clip.name, clip.label) for clip in clips] == [(True, "a"), (True, "b")]


def test_validation_is_scored_only_without_a_test_folder(tmp_path):
    assert read(touch(tmp_path, "Train/a/1.avi", "val/a/2.avi")).splits == [([0], [1])]
    assert read(touch(tmp_path, "TEST/a/3.avi")).splits == [([1, 2], [0])]


def test_two_levels_that_could_be_the_label_are_both_named(tmp_path):
    touch(tmp_path, *(f"{p}/{e}/1.avi" for p in ("ann", "bo") for e in ("lunge", "squat")))
    problem = read(tmp_path).untrainable
    assert "data.layout=label/group for the classes ann, bo" in problem
    assert "data.layout=group/label for the classes lunge, squat" in problem
    dataset = read(tmp_path, "data.layout=group/label")
    assert (dataset.clips[1].label, dataset.clips[1].group) == ("squat", "ann")
    assert not dataset.untrainable
    assert read(tmp_path, "data.layout=_/_/label").clips[0].label == "1"
    assert "In no class folder" in read(tmp_path, "data.layout=_/_/_/label").untrainable
    for overrides, message in (
        ("data.layout=person/label", "Bad value"),
        ("data.layout=group/label data.group_pattern=.", "Both data.group_pattern and data.layout"),
    ):
        with pytest.raises(Depth2ActionError, match=message):
            read(tmp_path, overrides)


@pytest.mark.parametrize(
    ("pattern", "group"),
    [
        ("P0{0}/{1}/1.avi", "P01"),
        ("{1}/subject_{0}/1.avi", "subject_1"),
        ("{1}/take{0}/1.avi", ""),
        ("{1}/00{0}/1.avi", ""),
    ],
)
def test_numbered_people_and_takes_are_not_taken_for_labels(tmp_path, pattern, group):
    touch(tmp_path, *(pattern.format(*names) for names in product("12", ("lunge", "squat"))))
    first = read(tmp_path).clips[0]
    assert (first.label, first.group) == ("lunge", group)


@pytest.mark.parametrize(
    "pattern", ["ann{0}/E{1}/{2}.avi", "ann{0}/{1}/{2}.avi", "P0{0}/x{1}_{2}.avi"]
)
def test_people_are_not_taken_for_classes_in_silence(tmp_path, pattern):
    touch(tmp_path, *(pattern.format(*numbers) for numbers in product("12", repeat=3)))
    assert "data.layout=group/label" in read(tmp_path).untrainable


def test_what_was_made_from_the_videos_is_not_more_clips(tmp_path):
    touch(tmp_path, "flow/0.mp4", "flow/0_flow.mp4", "flow/flow/0.mp4", "mask/0.mp4")
    touch(tmp_path, *numbered("thumbnails/mask/{}.jpg"), *numbered("mask/0_frames/{}.jpg"))
    touch(tmp_path, *numbered("mask/x/{}.jpg"))
    assert [clip.name for clip in read(tmp_path).clips] == ["flow/0.mp4", "mask/0.mp4", "mask/x"]


def test_colour_is_the_clip_beside_folders_of_flow_and_8_bit_depth(tmp_path):
    for kind in ("rgb", "flow_tvl1", "u", "depth"):
        touch(tmp_path, *numbered(f"a/take/{kind}/{{}}.jpg"))
    assert [clip.name for clip in read(tmp_path).clips] == ["a/take/rgb"]


@pytest.mark.parametrize(
    ("frames", "others"),
    [
        (numbered("img_{}.jpg"), numbered("flow_x_{}.jpg", 9) + numbered("y_{}.jpg", 9)),
        (numbered("{}.jpg"), [*numbered("{}_depth.png"), "background.jpg"]),
        (["1.jpg", "2.JPEG", "3.png"], []),
        (["a.jpg", "b.jpg", "c.jpg"], ["thumb.jpg"]),
        (numbered("depth_{}.png"), []),
        (numbered("cover_drive_{}.jpg", 20), ["label.jpg"]),
        (numbered("f{}.jpg", 20), numbered("f{} - Copy.jpg", 2)),
        (["0.0.jpg", "0.033.jpg", "0.1.jpg", "0.2.jpg"], []),
        (numbered("take2_{}.jpg"), []),
    ],
)
def test_the_frames_are_one_sequence(tmp_path, frames, others):
    assert list(map(os.path.basename, frame_files(touch(tmp_path, *frames, *others)))) == frames


def test_16_bit_images_are_not_the_colour_frames_beside_them(tmp_path):
    for name in numbered("{}.png"):
        cv2.imwrite(str(tmp_path / name), np.ones((4, 4), np.uint16))
    assert [file[-3:] for file in frame_files(touch(tmp_path, *numbered("{}.jpg")))] == ["jpg"] * 4


@pytest.mark.parametrize(
    "patterns", [("left_{}.jpg", "right_{}.jpg"), ("cam1_{}.jpg", "cam2_{}.jpg")]
)
def test_two_sequences_are_an_ambiguity(tmp_path, patterns):
    touch(tmp_path, *numbered(patterns[0]), *numbered(patterns[1]))
    with pytest.raises(
        BadVideoError, match=rf"{patterns[0][:5]}#.* \(4 images\), {patterns[1][:4]}"
    ):
        frame_files(tmp_path)
