import json
from pathlib import Path

import pytest

from configs.errors import Depth2ActionError
from storage.datasets import read_dataset, regroup


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def sizes(dataset):
    return [(len(split.train), len(split.test)) for split in dataset.splits]


@pytest.mark.parametrize(
    ("name", "expected", "classes"),
    [
        ("hmdb51", [(3570, 1530)] * 3, 51),
        ("ucf101", [(9537, 3783), (9586, 3734), (9624, 3696)], 101),
    ],
)
def test_the_official_lists(real_data, name, expected, classes):
    dataset = read_dataset(name, real_data / name)
    assert sizes(dataset) == expected
    assert len({clip.label for clip in dataset.clips}) == classes
    assert sum(Path(clip.path).exists() for clip in dataset.clips) == 9
    assert len({clip.group for clip in dataset.clips}) < len(dataset.clips) / 2


def test_activitynets_annotations(real_data, tmp_path):
    (annotations,) = (real_data / "activitynet").iterdir()
    (tmp_path / annotations.name).symlink_to(annotations)
    touch(tmp_path, "v1-2/train/v_5wOmHw6Boj8.mkv", "nQgmUkyblgc.webm")
    dataset = read_dataset("activitynet", tmp_path)
    assert sizes(dataset) == [(4441, 2198)]
    assert [c.label for c in dataset.clips if Path(c.path).exists()] == ["Washing dishes"] * 2


def test_an_activitynet_video_takes_its_longest_label(tmp_path):
    spans = [("b", 0, 3), ("a", 3, 8), ("b", 9, 12)]
    annotations = [{"label": label, "segment": span} for label, *span in spans]
    database = {"v_456789012": {"subset": "training", "annotations": annotations}}
    (tmp_path / "activity_net.v1-2.min.json").write_text(json.dumps({"database": database}))
    (clip,) = read_dataset("activitynet", touch(tmp_path, "v_v_456789012.mp4")).clips
    assert (clip.label, Path(clip.path).name) == ("b", "v_v_456789012.mp4")


def test_hmdb51_flags_and_odd_names(tmp_path):
    touch(tmp_path, "run/#1_[x]_run_f_0.avi", "run/-a_run_f_1.avi", "run/b_run_f_2.avi")
    lines = "#1_[x]_run_f_0.avi 1 \n-a_run_f_1.avi 2 \r\n\nb_run_f_2.avi 0 \n"
    (tmp_path / "run_test_split1.txt").write_text(lines)
    dataset = read_dataset("hmdb51", tmp_path)
    assert [clip.group for clip in dataset.clips] == ["#1_[x]", "-a"]
    assert dataset.splits == [([0], [1])]


@pytest.mark.parametrize("name", ["hmdb51", "ucf101", "activitynet"])
def test_a_missing_dataset_says_what_to_download_and_where(tmp_path, name):
    with pytest.raises(Depth2ActionError, match=f"No videos in {tmp_path}/none.\nDownload"):
        read_dataset(name, tmp_path / "none")
    dataset = read_dataset(name, touch(tmp_path, "a/b.avi"))
    assert len(dataset.clips) == 1
    assert "Download" in dataset.untrainable


def test_class_folders(tmp_path):
    touch(tmp_path, "train/a.MP4", "bus/deep/b.mov", "bus/c/1.jpg", "bus/._b.mov", "bus/.DS_Store")
    touch(tmp_path, "__MACOSX/bus/x.mp4", "notes.txt", "train/a/1.jpg", "car/x.raw")
    (tmp_path / "bus/deep/loop").symlink_to(tmp_path)
    dataset = read_dataset("mine", tmp_path)
    found = [(clip.name, clip.label) for clip in dataset.clips]
    assert found == [("bus/c", "bus"), ("bus/deep/b.mov", "bus"), ("train/a.MP4", "train")]
    assert not dataset.splits
    assert dataset.notes == ["Left out, as they hold no video of a known type: car"]
    assert "loose.avi" in read_dataset("mine", touch(tmp_path, "loose.avi")).untrainable


def test_sides_above_the_classes(tmp_path):
    dataset = read_dataset("mine", touch(tmp_path, "Train/a/1.avi", "val/a/2.avi"))
    assert (dataset.splits, dataset.clips[0].label) == ([([0], [1])], "a")
    assert read_dataset("mine", touch(tmp_path, "TEST/a/3.avi")).splits == [([1, 2], [0])]


def test_groups_from_a_pattern(tmp_path):
    touch(tmp_path, "a/Ann_1.avi", "b/ann_2.avi")
    assert [clip.group for clip in regroup(read_dataset("mine", tmp_path), "(.*)_").clips] == [
        "ann"
    ] * 2
    assert "finds no group" in regroup(read_dataset("mine", tmp_path), "g[0-9]").untrainable


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffPath;Label;Split;Group\r\nv\\1.avi;wave;Train;é\r\n;;;\r\n"
        "2.avi;sit, slowly;TEST;b\r\n",
        "My clips,,,\n\nlabel, File name ,group,split,note\n"
        'wave,v/1.avi,é,train\n"sit, slowly",2.avi,b,test,x',
        "sep=\t\npath\tlabel\tsplit\tgroup\t\n2.avi\tsit, slowly\ttest\tb\t\n"
        " v/1.avi \twave\ttrain\té\t\n",
    ],
)
def test_a_manifest_as_spreadsheets_save_it(tmp_path, text):
    clean = 'path,label,split,group\nv/1.avi,wave,train,é\n2.avi,"sit, slowly",test,b\n'
    (tmp_path / "clean.csv").write_text(clean)
    (tmp_path / "saved.csv").write_bytes(text.encode())
    expected = read_dataset("mine", tmp_path / "clean.csv")
    assert expected.clips[1] == ("v/1.avi", str(tmp_path / "v/1.avi"), "wave", "é", "")
    assert read_dataset("mine", tmp_path / "saved.csv") == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a.avi,wave\n", "needs a header row"),
        (b"path,label\n", "lists no videos"),
        (b"path,label\na.avi,sit, slowly\n", "line 2: more cells"),
        (b"path,label\na.avi,x\n./a.avi,y\n", "line 3: ./a.avi is listed again"),
        (b"path,label,split\na.avi,x,dev\n", "line 2: the split is 'dev'"),
        (b"path,label\n\xe9.avi,x\n", "not UTF-8"),
    ],
)
def test_an_ambiguous_manifest_is_refused(tmp_path, content, message):
    (tmp_path / "list.csv").write_bytes(content)
    with pytest.raises(Depth2ActionError, match=message):
        read_dataset("mine", tmp_path / "list.csv")
