"""One run on a manifest of ranges and damaged files, as a user would start it."""

import json

import numpy as np
import pytest

from tests.storage.test_decoder import break_packets, encode
from tests.support import Project, moving_shape, results_folder, results_of

LIGHT = "streams=null streams.a={source: rgb, network: hog} data.folds=3 data.max_skipped=0.2"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    project, lines = Project(tmp_path_factory.mktemp("own")), ["file;action;start;end;weather"]
    project.clips.mkdir()
    for seed, name in enumerate(("first", "second", "third")):
        frames = [*moving_shape(seed, "bar", 15), *moving_shape(seed, "disc", 15)]
        encode(project.clips / f"{name}.mp4", frames, g="1")
        lines += [f"{name}.mp4;bar;0;0,5;sun", f"{name}.mp4;disc;0:00.5;1;sun"]
    break_packets(project.clips / "third.mp4", [20])
    (project.clips / "list.csv").write_text("\r\n".join([*lines, "first.mp4;bar;7;8;sun"]))
    return project, project.luigi(dataset="clips/list.csv", overrides=LIGHT)


def test_ranges_are_clips_and_a_recording_is_a_group(trained):
    _, run = trained
    results = results_of(run)
    assert (results["test_videos"], results["accuracy"]) == (6, 1)
    assert [group["tests"] for group in results["groups"]] == [2, 2, 2]
    assert results["skipped"] == [
        {
            "video": "first.mp4@7-8",
            "reason": "its range lies outside the video, which is 1.00 s long",
        }
    ]
    (partial,) = (row for row in results["read_in_part"] if row["video"] == "third.mp4@0.5-1")
    assert partial["reason"] == "1 of 15 frames could not be decoded"
    assert "third.mp4@0.5-1: 1 of 15" in run.stdout


def test_the_run_first_says_what_it_understood(trained):
    before_work = trained[1].stderr.partition("ExtractFrames")[0]
    for text in ("2 classes: bar (4), disc (3)", "3-fold", "3 groups", "not used: weather"):
        assert text in before_work


def test_predict_takes_a_folder_and_goes_on_past_a_bad_file(trained):
    project, run = trained
    (project.clips / "broken.mp4").write_text("no video")
    np.save(project.clips / "other.npy", np.zeros(3))
    answer = project.command(
        "predict", str(results_folder(run)), "clips", "--format=json", ok=False
    )
    videos = [row["video"] for row in json.loads(answer.stdout)]
    assert videos == [f"clips/{name}.mp4" for name in ("first", "second", "third")]
    for text in ("broken.mp4: not a video", "list.csv", "other.npy", "third.mp4: 1 of 30 frames"):
        assert text in answer.stderr
