import csv
import tempfile

import h5py
import numpy as np
import pytest

from pipeline import (
    Depth2ActionError,
    Recognizer,
    estimate_depth,
    extract_features,
    mdmm,
    read_video,
    stdn,
)
from pipeline.cli import main
from tests.support import moving_shape, results_folder, scores_of, write_video


@pytest.fixture(scope="module")
def recognizer(reference):
    return Recognizer.load(results_folder(reference[1]) / "model.h5")


def test_a_test_video_gets_the_scores_that_evaluation_gave(recognizer, reference):
    project, run = reference
    for video, expected in zip(sorted(project.clips.glob("test/*/*")), scores_of(run), strict=True):
        prediction = recognizer.predict(video)
        ours = [prediction.probabilities[name] for name in recognizer.classes]
        np.testing.assert_allclose(ours, expected, atol=1e-4)
        assert prediction.label == video.parent.name
        assert prediction.end_seconds == pytest.approx(7 / 30, abs=1e-3)


def test_descriptors_are_those_that_the_run_stored(recognizer, reference):
    project, _ = reference
    ours = recognizer.describe(project.clips / "train/bar/bar0.avi")["depth-temporal"]
    with h5py.File(next(project.work.glob("encodings/mdmm-*"))) as file:
        for name in ("fc6", "conv5"):
            np.testing.assert_array_equal(ours[name], file[name][0])


def test_a_timeline_follows_the_action(recognizer, tmp_path):
    frames = moving_shape(3, "bar") + moving_shape(13, "disc")
    video = write_video(tmp_path / "both.avi", frames, fps=7)
    timeline = recognizer.timeline(video, window_seconds=1)
    assert [(p.start_seconds, p.end_seconds, p.label) for p in timeline] == [
        (0, 1, "bar"),
        (1, 2, "disc"),
    ]
    uneven = recognizer.timeline(video, window_seconds=10 / 7, step_seconds=1)
    assert [(p.start_seconds, p.end_seconds) for p in uneven] == [(0, 1.429), (0.571, 2)]
    assert recognizer.timeline(video, window_seconds=60) == [recognizer.predict(video)]


def test_predict_names_a_bad_video_and_goes_on(reference, tmp_path, capsys):
    project, run = reference
    (tmp_path / "empty.mp4").touch()
    videos = [str(tmp_path / "empty.mp4"), str(project.clips / "test/disc/disc3.avi")]
    assert main(["predict", str(results_folder(run)), *videos, "--format", "csv"]) == 1
    out, err = capsys.readouterr()
    assert "empty.mp4: the file is empty" in err
    assert [row["label"] for row in csv.DictReader(out.splitlines())] == ["disc", "bar"]


def test_what_is_no_model_says_so(reference, tmp_path):
    (tmp_path / "text.h5").write_text("hello")
    cases = {
        tmp_path / "none.h5": "There is no model",
        reference[0].clips / "test/bar/bar3.avi": "is a video, not a model",
        tmp_path / "text.h5": "damaged, or not a model",
        next(reference[0].work.glob("depth/*/*")): "is not a model",
    }
    for path, message in cases.items():
        with pytest.raises(Depth2ActionError, match=message):
            Recognizer.load(path)


def test_a_model_is_refused_by_code_that_computes_other_features(reference, monkeypatch):
    monkeypatch.setattr("tasks.steps.motion.MotionStep.version", 99)
    with pytest.raises(Depth2ActionError, match="computes differently"):
        Recognizer.load(results_folder(reference[1]))


@pytest.mark.parametrize("kind", [np.asarray, list, iter])
def test_frames_in_memory_get_the_files_answer_and_write_no_file(
    recognizer, reference, kind, monkeypatch
):
    path = reference[0].clips / "test/disc/disc3.avi"
    frames = read_video(path)
    expected = recognizer.predict(path), recognizer.timeline(path, window_seconds=0.1)
    descriptors = recognizer.describe(path)
    monkeypatch.setattr(tempfile, "TemporaryFile", None)
    monkeypatch.setattr(h5py, "File", None)
    assert recognizer.predict(kind(frames), fps=30) == expected[0]
    assert recognizer.timeline(kind(frames), window_seconds=0.1) == expected[1]
    np.testing.assert_equal(recognizer.describe(kind(frames)), descriptors)


def test_large_and_quick_frames_are_capped_as_a_file_is(recognizer, tmp_path):
    path = write_video(tmp_path / "a.avi", moving_shape(0, count=15, shape=(300, 400)), fps=50)
    frames = read_video(path, size=300, fps=50)
    assert frames.shape == (15, 300, 400, 3)
    assert recognizer.predict(frames, fps=50) == recognizer.predict(path)


def test_maps_that_outgrow_memory_give_the_same_answer(recognizer, reference, monkeypatch):
    path = reference[0].clips / "test/bar/bar3.avi"
    expected = recognizer.predict(path)
    monkeypatch.setattr("tasks.steps.chain._MAX_BYTES_IN_MEMORY", 3000)
    assert recognizer.predict(path) == expected


@pytest.mark.parametrize(
    ("shape", "dtype", "message"),
    [
        ((5, 48, 64), np.uint16, "takes colour video"),
        ((48, 64, 3), np.uint8, "takes colour video"),
        ((5, 48, 64, 3), np.float32, "first frame is float32"),
        ((5, 3, 48, 64), np.uint8, "colours must come last"),
        ((120, 160, 50, 3), np.uint8, "looks like 50 frames of 160x120"),
        ((48, 64, 5, 3), np.uint8, "Time must come first"),
        ((0, 48, 64, 3), np.uint8, "no frames"),
    ],
)
def test_frames_of_the_wrong_kind_are_refused(recognizer, shape, dtype, message):
    with pytest.raises(Depth2ActionError, match=message):
        recognizer.predict(np.ones(shape, dtype), fps=30)


def test_a_rate_or_a_frame_that_does_not_fit_is_refused(recognizer):
    frames = moving_shape(0)
    with pytest.raises(Depth2ActionError, match="Frame 8 is"):
        recognizer.predict([*frames, frames[0][1:]])
    with pytest.raises(Depth2ActionError, match="fps must be above 0"):
        recognizer.predict(frames, fps=0)
    with pytest.raises(Depth2ActionError, match="rate of frames in memory"):
        recognizer.predict("a.mp4", fps=30)


def test_what_is_no_clip_says_why(recognizer, reference, tmp_path):
    cases = {
        tmp_path / "none.avi": "no such video",
        tmp_path: "holds no frames",
        reference[0].clips / "test/bar": "holds videos",
        None: "not a NoneType",
    }
    for clip, message in cases.items():
        with pytest.raises(Depth2ActionError, match=message):
            recognizer.predict(clip)


@pytest.mark.parametrize(
    ("function", "shape", "options", "message"),
    [
        (stdn, (8, 8), {}, "depth must be"),
        (mdmm, (8, 8), {}, "depth must be"),
        (estimate_depth, (1, 8, 8, 3), {}, "must be uint8"),
        (extract_features, (8, 8), {}, "maps must be"),
        (extract_features, (1, 8, 8), {"network": "idt"}, "network is 'idt'"),
        (extract_features, (1, 8, 8), {"source": "dept"}, "source is 'dept'"),
    ],
)
def test_the_functions_on_arrays_raise_our_error(function, shape, options, message):
    with pytest.raises(Depth2ActionError, match=message):
        function(np.ones(shape), **options)
