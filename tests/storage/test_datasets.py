import json
from pathlib import Path

import pytest

from configs.errors import Depth2ActionError
from storage.datasets import read_dataset, regroup
from tasks.running.job import Flags, Job
from tests.support import moving_shape, touch, write_video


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
    assert dataset.is_complete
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
    assert expected.clips[1][:5] == ("v/1.avi", str(tmp_path / "v/1.avi"), "wave", "é", "")
    saved = read_dataset("mine", tmp_path / "saved.csv")
    assert (saved.clips, saved.splits) == (expected.clips, expected.splits)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a.avi,wave\n", "needs a header row"),
        (b"path,label\n", "lists no videos"),
        (b"path,label\na.avi,sit, slowly\n", "line 2: more cells"),
        (b"path,label\na.avi,x\n./a.avi,y\n", "line 3: ./a.avi is listed again"),
        (b"path,label,split\na.avi,x,new\n", "line 2: the split is 'new'"),
        (b"path,label,start,end\na.avi,x,5,2\n", "line 2: the range ends at 2 s"),
        (b"path,label,start\na.avi,x,-1\n", "line 2: the start is '-1'"),
        (b"path,label,start_frame\na.avi,x,10\n", "'start_frame', but a range is given in seconds"),
        (b"path;label;start;end\na.avi;x;900;1,200\n", "1,200 could mark thousands or decimals"),
        (b"path,label,t0,t1\na.avi,x,0,1\na.avi,x,2,3\n", "differ only in: t0, t1"),
        (b"path,label,start,end (ms)\na.avi,x,0,900\n", "a range is given in seconds"),
        (b"path,label,start\na.avi,x,1:75\n", "over 59 seconds"),
        (b"path,label,label\na.avi,x,y\n", "two columns called 'label'"),
        (b"a.avi 1\nb.avi 1 2\n", "line 2: a video can have only one label"),
        (b"a.avi 1\nb.avi\n", "line 2: expected a path"),
        (b"path,label\n\xe9.avi,x\n", "not UTF-8"),
    ],
)
def test_an_ambiguous_manifest_is_refused(tmp_path, content, message):
    (tmp_path / "list.csv").write_bytes(content)
    with pytest.raises(Depth2ActionError, match=message):
        read_dataset("mine", tmp_path / "list.csv")


def hmdb51_with_lists(root, *lists):
    for name in lists:
        label = name.partition("_")[0]
        lines = [f"{label}{n}.avi {2 if n == int(name[-1]) else 1}" for n in (1, 2, 3)]
        (root / f"{label}_test_split{name[-1]}.txt").write_text("\n".join(lines))
        for number in (1, 2, 3):
            (root / f"{label}{number}.avi").write_text(f"{label}{number}")
    return root


def test_a_split_keeps_its_number_when_another_is_missing(tmp_path):
    root = hmdb51_with_lists(tmp_path, "run_2", "run_3", "hit_2", "hit_3")
    flags = Flags("hmdb51", str(root), str(tmp_path / "work"))
    protocol = Job(flags._replace(set="data.splits=2")).protocol
    assert [video.name for video in protocol.splits[2].test] == ["hit/hit2.avi", "run/run2.avi"]
    assert "official" not in protocol.description
    assert list(Job(flags).protocol.splits) == [2, 3]
    with pytest.raises(Depth2ActionError, match="split 1, and there are only: 2, 3"):
        _ = Job(flags._replace(set="data.splits=1")).protocol


def test_a_missing_list_and_a_clip_on_both_sides_are_named(tmp_path):
    root = hmdb51_with_lists(tmp_path, "run_1", "run_2", "hit_1")
    assert "hit_test_split2.txt" in read_dataset("hmdb51", root).untrainable
    (root / "hit_test_split2.txt").write_text("hit1.avi 1\nhit1.avi 2")
    with pytest.raises(Depth2ActionError, match=r"Split 2 .* both training and testing: hit/hit1"):
        read_dataset("hmdb51", root)


def manifest(folder, text, name="list.csv"):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_bytes(text.encode())
    return read_dataset("mine", folder / name)


@pytest.mark.parametrize(
    "text",
    [
        "path,label,start,end\na.mp4,x,0,62.5\na.mp4,x,3600,",
        "File;Action;Start time (s);End time (s)\r\na.mp4;x;;62,5\r\na.mp4;x;3600;\r\n",
        "path,label,Begin Time - ss.msec,End (mm:ss)\na.mp4,x,NA,1:02.5\na.mp4,x,3600,NA",
        "path,label,begin,stop\na.mp4,x,0:00,01:02.5\na.mp4,x,1:00:00,",
        "path,label,start,duration\na.mp4,x,0,62.5s\na.mp4,x,60:00,",
    ],
)
def test_ranges_of_one_file_are_clips_of_their_own(tmp_path, text):
    found = [(clip.name, tuple(clip.span)) for clip in manifest(tmp_path, text).clips]
    assert found == [("a.mp4@0-62.5", (0, 62.5)), ("a.mp4@3600-", (3600, float("inf")))]


@pytest.mark.parametrize("title", ["person", "Subject ID", "subject_id", "performer"])
def test_the_usual_columns_are_known_and_the_others_are_listed(tmp_path, title):
    text = f"path,label,group,{title},set,camera\na.avi,x,,ann,train,1\nb.avi,y,,bo,Test Set,2"
    dataset = manifest(tmp_path, text)
    assert ([clip.group for clip in dataset.clips], sizes(dataset)) == (["ann", "bo"], [(1, 1)])
    assert dataset.notes == ["These columns of list.csv are not used: camera"]
    with pytest.raises(Depth2ActionError, match=f"group_pattern and the column '{title}'"):
        regroup(dataset, ".")
    assert manifest(tmp_path, "path,label,set\na.avi,x,1").notes[0].endswith("not used: set")


@pytest.mark.parametrize("line", ["{}.mp4 {}", "{}\t{}", "{} 30 {}"])
def test_mmaction2s_lists(tmp_path, line):
    suffix = ".mp4" if "mp4" in line else ""
    for side, name in (("train", "a b"), ("train", "c"), ("val", "c")):
        touch(tmp_path, f"videos_{side}/{name}{suffix}")
    (tmp_path / "k_val_list.txt").write_text(line.format("c", 0))
    text = f"\ufeff{line.format('a b', 0)}\r\n\r\n{line.format('c', 12)}\r\n"
    dataset = manifest(tmp_path, text, "k_train_list.txt")
    ((train, test),) = dataset.splits
    found = [[(dataset.clips[i].path, dataset.clips[i].label) for i in s] for s in (train, test)]
    assert found == [
        [
            (f"{tmp_path}/videos_train/a b{suffix}", "0"),
            (f"{tmp_path}/videos_train/c{suffix}", "12"),
        ],
        [(f"{tmp_path}/videos_val/c{suffix}", "0")],
    ]


@pytest.mark.parametrize(
    ("name", "frames", "span"),
    [("-ab_000003_000004", 30, None), ("-ab", 30, None), ("-ab", 150, (3, 4))],
)
def test_kinetics_times_apply_only_to_videos_that_are_not_yet_cut(tmp_path, name, frames, span):
    path = write_video(tmp_path / f"train/air drumming/{name}.mp4", moving_shape(0, count=frames))
    text = 'label,youtube_id,time_start,time_end,split,is_cc\n"air drumming",-ab,3,4,train,0\n'
    (clip,) = manifest(tmp_path, text, "annotations/k400.csv").clips
    assert (clip.path, clip.label, clip.group) == (str(path), "air drumming", "-ab")
    assert clip.span == (span or (0, float("inf")))
