"""RGB, flow, trajectories and outside scores beside depth, and the paper's tables."""

import json
import shutil

import numpy as np
import pytest

from models.maps.smoothing import average_along_flow
from pipeline import Recognizer, ReproducePaper
from storage.cache.artifacts import read_arrays
from tests.support import (
    TINY,
    Project,
    cut,
    make_dataset,
    moving_shape,
    results_folder,
    results_of,
    scores_of,
    write_video,
)

SMALL = "trajectories.gaussians=4 depth.precision=fp32 features.precision=fp32"
MIXED = (
    f"{SMALL} streams=null streams.depth={{source: depth, network: resnet18}} "
    "streams.tracks={source: rgb, network: idt} streams.flow={source: flow, network: resnet18}"
)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("mixed"))
    make_dataset(project.clips)
    return project, project.luigi(overrides=MIXED)


@pytest.fixture
def copy(mixed, tmp_path):
    shutil.copytree(mixed[0].folder, tmp_path / "copy")
    return Project(tmp_path / "copy")


def test_a_mixed_model_predicts_the_runs_scores_and_says_what_depth_adds(mixed):
    project, run = mixed
    recognizer, video = Recognizer.load(results_folder(run)), project.clips / "test/bar/bar3.avi"
    found = list(recognizer.predict(video).probabilities.values())
    np.testing.assert_allclose(found, scores_of(run)[0], atol=1e-4)
    assert len(recognizer.timeline(video, window_seconds=0.1)) == 3
    results = results_of(run)
    gain = results["depth_adds"]
    assert gain["accuracy_without"] + gain["gain"] == results["accuracy"]
    assert "Depth adds" in run.stdout
    assert list(results["streams"]["tracks"]) == ["early"]


def test_flow_is_stored_in_pixels_and_can_be_drawn(mixed, tmp_path):
    (file,) = mixed[0].work.glob("flow/*/disc0.*")
    flow = read_arrays(file)["flow"]
    assert flow.shape == (6, 2, 48, 64)
    assert flow[2, 0, 24, 43] == pytest.approx(2, abs=0.7)  # the disc grows by 2 pixels a frame
    for artifact in file, next(mixed[0].work.glob("features/rgb-idt-*/disc0.*")):
        mixed[0].command("inspect", artifact, "-o", tmp_path / "a.png")


def test_outside_scores_are_weighed_by_their_out_of_fold_rows(copy):
    def run(name, scores_of_bar, sides):
        rows = [
            f"{clip.name},{scores_of_bar(clip)},{-scores_of_bar(clip)}"
            for side in sides
            for clip in copy.clips.glob(f"{side}/*/*.avi")
        ]
        (copy.folder / name).write_text("\n".join(["video,bar,disc", *rows]))
        return copy.luigi(overrides=f"{MIXED} fusion.scores.other={name}", ok="test" in sides)

    def wrong(clip):
        return -50 if "bar" in clip.name else 50

    trusted = results_of(run("a.csv", wrong, ["test"]))
    weighed = results_of(run("a.csv", wrong, ["test", "train"]))
    assert trusted["streams"]["other"]["early"] == weighed["streams"]["other"]["early"] == 0
    assert (trusted["accuracy"], weighed["accuracy"]) == (0, 1)
    assert "no scores, in split 1, of" in run("b.csv", wrong, ["train"]).stderr


def test_the_papers_tables_reuse_a_run_and_label_what_differs(copy):
    before = copy.stamps()
    options = f"{SMALL} tables.network=resnet18 tables.leave_out=depth-c3d,rgb-c3d,difference"
    run = copy.luigi("ReproducePaper", overrides=options)
    assert not {"frames", "depth", "flow"} & copy.written_since(before).keys()
    tables = json.loads((results_folder(run) / "tables.json").read_text())["tables"]
    one_a, one_b, two, _ = ({row["name"]: row for row in table["rows"]} for table in tables)
    assert "Frozen networks" in one_a["Depth-Spatial (N)"]["notes"][0]
    assert one_a["Depth-Spatial (N)"]["paper"] == [59.1, 38.3, 36.4]
    assert "accuracy" not in one_a["Depth-C3D"].keys() | one_b["Depth Two-Stream"].keys()
    assert one_b["Depth Two-Stream Early"]["accuracy"] == two["Depth2Action"]["accuracy"]
    assert (two["IDT"]["notes"], len(two["IDT"]["interval"])) == ([], 2)
    fused, rgb = two["RGB Two-Stream + Depth2Action"], two["RGB Two-Stream"]
    assert fused["gain"]["gain"] == fused["accuracy"] - rgb["accuracy"]
    assert "Paper: HMDB51" in (results_folder(run) / "tables.html").read_text()
    assert (results_folder(run) / "figure4b.png").exists()
    listed = copy.command("clean", "--superseded", *copy.flags(options)).stdout
    assert "Nothing to delete" in listed

    task = ReproducePaper(dataset=copy.clips, work_dir=copy.work, set=f"{TINY} {options}")
    for name in ("tables.json", "tables.html", "figure4b.png"):
        assert task.complete()
        whole = (file := task.results / name).read_bytes()
        cut(file)
        assert not task.complete()
        file.write_bytes(whole)


def test_warping_reads_the_flow_and_a_long_video_is_averaged_across_its_chunks(tmp_path):
    project = Project(tmp_path)
    write_video(project.clips / "a.avi", moving_shape(0, count=70))
    project.luigi("NormalizeDepth", overrides="stdn.method=warp depth.size=28")
    depth, flow, found = (
        read_arrays(next(project.work.glob(f"{stage}/*/*.h5")))
        for stage in ("depth", "flow", "normalized")
    )
    expected = average_along_flow(depth["depth"], flow["flow"], 48, 2)
    np.testing.assert_allclose(found["depth"], expected, rtol=1e-3)
