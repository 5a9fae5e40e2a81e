"""The sensor default and PRNN, as users run them."""

import csv
import json
import shutil

import cv2
import h5py
import numpy as np
import pytest

from pipeline import Depth2ActionError, Recognizer, RunDataset
from pipeline.cli import main
from tests.sensor_support import TINY_PRNN, make_recordings
from tests.support import Project, corrupt, results_folder, results_of, scores_of

TABLE = f"{TINY_PRNN} prnn.variants=prnn,no-refining,no-pretraining,vanilla"


class SensorProject(Project):
    def flags(self, overrides="", dataset=None):
        return ["--dataset", str(self.clips / "list.csv"), "--set", overrides]

    def planned(self, overrides):
        task = RunDataset(dataset=self.clips / "list.csv", work_dir=self.work, set=overrides)
        return sorted({p.title for p in task.walk(unfinished_only=True) if p.unit == "epoch"})

    def tested(self):
        return [self.clips / f"{name}.npy" for name in ("push16", "push18", "raise17", "raise19")]


@pytest.fixture
def sensor(tmp_path):
    make_recordings(tmp_path / "clips")
    return SensorProject(tmp_path)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    project = SensorProject(tmp_path_factory.mktemp("table"))
    make_recordings(project.clips)
    return project, project.luigi(overrides=TABLE)


@pytest.fixture
def trained(table, tmp_path):
    return SensorProject(shutil.copytree(table[0].folder, tmp_path / "copy"))


def test_with_no_config_recordings_get_the_sensor_streams(sensor, monkeypatch):
    (sensor.clips / "push0.npy").write_text("no array")
    run = sensor.luigi()
    results = results_of(run)
    assert (results["accuracy"], results["settings"]["depth"]["model"]) == (1, "sensor")
    assert [row["video"] for row in results["skipped"]] == ["push0.npy"]
    with h5py.File(next(sensor.work.glob("depth/*/push2.*"))) as file:
        np.testing.assert_allclose(file["depth"], np.load(sensor.clips / "push2.npy"), rtol=1e-3)
    recognizer = Recognizer.load(results_folder(run))
    ours = [
        [recognizer.predict(v).probabilities[c] for c in recognizer.classes]
        for v in sensor.tested()
    ]
    np.testing.assert_allclose(ours, scores_of(run), atol=1e-4)
    depth = np.load(path := sensor.tested()[0])
    assert recognizer.predict(depth, fps=30) == recognizer.predict(path)
    for wrong in (np.ones((5, 48, 64, 3)), np.ones((240, 320, 54))):
        with pytest.raises(Depth2ActionError, match=r"takes a sensor's depth|axes swapped"):
            recognizer.predict(wrong)
    with pytest.raises(Depth2ActionError, match="needs a model trained with --config prnn"):
        recognizer.live()
    monkeypatch.chdir(sensor.folder)
    assert main(["inspect", "push2", *sensor.flags()]) == 0
    assert cv2.imread("push2.png").shape[1] == 5 * 64 + 4 * 4


def test_the_video_streams_run_on_sensor_depth_unchanged(sensor):
    (sensor.folder / "mine.yaml").write_text("streams: {temporal: {source: mdmm, network: hog}}")
    run = sensor.luigi("RunDataset", "--config", "mine.yaml", overrides="stdn.method=stdn")
    assert results_of(run)["accuracy"] == 1
    assert (
        "is from a depth sensor" in sensor.luigi("RunDataset", "--config", "fast", ok=False).stderr
    )


def test_one_command_gives_the_table_and_the_curves(table):
    project, run = table
    results = results_of(run)
    assert list(results["variants"]) == ["prnn", "no-refining", "no-pretraining", "vanilla"]
    assert results["accuracy"] == results["variants"]["prnn"]["accuracy"] == 1
    stages = results["splits"][0]["training"]
    assert len(stages) == len(list(project.work.glob("*ed/*.h5"))) == 6
    for told in stages.values():
        assert told["held_out"] in (["s0"], ["s1"], ["s2"], ["s3"])
    assert (results_folder(run) / "report.html").read_text().count('class="chart"') == 2
    assert "no-refining" in project.command("compare").stdout


def test_prediction_reads_no_skeleton(trained, table):
    for path in trained.tested():
        path.with_suffix(".joints.npy").write_text("unreadable")
    shutil.rmtree(trained.work / "results")
    run = trained.luigi(overrides=TABLE)
    np.testing.assert_array_equal(scores_of(run), scores_of(table[1]))
    recognizer = Recognizer.load(results_folder(run))
    for path, expected in zip(trained.tested(), scores_of(run), strict=True):
        found = recognizer.predict(path).probabilities
        np.testing.assert_allclose(
            [found[name] for name in recognizer.classes], expected, atol=1e-5
        )


def test_live_prediction_uses_no_later_frame_and_ends_at_the_whole_clips(table, tmp_path, capsys):
    project, run = table
    recognizer, clip = Recognizer.load(results_folder(run)), project.tested()[2]
    live = recognizer.live()
    live.update(np.ones((48, 64)))
    live.reset()
    moments = [live.update(frame).probabilities for frame in np.load(clip)]
    assert moments[-1] == pytest.approx(recognizer.predict(clip).probabilities, abs=1e-5)
    np.save(tmp_path / "start.npy", np.load(clip)[:4])
    assert moments[3] == pytest.approx(
        recognizer.predict(tmp_path / "start.npy").probabilities, abs=1e-5
    )
    with pytest.raises(ValueError, match=r"must be \(48, 64\)"):
        live.update(np.ones((4, 4)))

    words = [
        results_folder(run),
        clip,
        "--live",
        "--top=1",
        "--format=csv",
        "--plot",
        tmp_path / "p.png",
    ]
    assert main(["predict", *map(str, words)]) == 0
    rows = csv.DictReader(capsys.readouterr().out.splitlines())
    expected = [max(moment.values()) for moment in moments]
    assert [float(row["probability"]) for row in rows] == pytest.approx(expected, abs=1e-5)
    assert cv2.imread(str(tmp_path / "p.png")).std() > 10


def test_a_killed_training_resumes_to_the_same_scores(sensor, table):
    for stage in ("pretrained", "learned"):
        sensor.kill_when(f"work/{stage}/*.checkpoint", overrides=TINY_PRNN)
    with h5py.File(next(sensor.work.glob("learned/*.checkpoint"))) as file:
        left = 21 - file.attrs["epochs"]
    run = sensor.luigi(overrides=TINY_PRNN)
    assert f"/{left} " in next(line for line in run.stderr.splitlines() if "LearnPrnn" in line)
    assert not list(sensor.work.glob("*/*.checkpoint"))
    np.testing.assert_array_equal(scores_of(run), scores_of(table[1]))


def test_a_damaged_network_of_each_stage_is_trained_again(trained, table):
    for stage in ("pretrained", "learned", "refined"):
        for network in trained.work.glob(f"{stage}/*.h5"):
            corrupt(network)
    run = trained.luigi(overrides=TINY_PRNN)
    assert run.stderr.count("damaged: rebuilding it") == 3
    np.testing.assert_array_equal(scores_of(run), scores_of(table[1]))


def test_a_change_retrains_only_what_depends_on_it(trained):
    refine = [f"RefinePrnn --split 1 --variant {name}" for name in ("no-pretraining", "prnn")]
    assert trained.planned(f"{TABLE} svm.c=1 stdn.window=3") == []
    assert trained.planned(f"{TABLE} prnn.refining.alpha=0.9") == refine
    assert trained.planned(f"{TINY_PRNN} prnn.rounds=2") == [
        f"{stage}Prnn --split 1 --variant prnn --round 2" for stage in ("Learn", "Refine")
    ]
    assert trained.planned(f"{TABLE} prnn.learning.regression_weight=5 prnn.variants=vanilla") == []
    joints = trained.clips / "push0.joints.npy"
    np.save(joints, np.load(joints) + 1)
    assert len(trained.planned(TABLE)) == 5  # all but the vanilla network


def test_further_rounds_and_missing_joints(trained):
    (trained.clips / "push0.joints.npy").unlink()
    run = trained.luigi(overrides=f"{TINY_PRNN} prnn.rounds=2 prnn.learning.epochs=2")
    assert len(results_of(run)["splits"][0]["training"]) == 5
    np.save(trained.clips / "push0.joints.npy", np.ones((3, 6, 2)))
    with_bad = trained.luigi(overrides=f"{TINY_PRNN} prnn.rounds=2 prnn.learning.epochs=2")
    np.testing.assert_array_equal(scores_of(with_bad), scores_of(run))
    (note,) = results_of(with_bad)["notes"]
    assert "push0.npy without its skeleton" in note
    assert "has joints for 3" in note
    joints = np.load(trained.clips / "push2.joints.npy")
    np.save(trained.clips / "push2.joints.npy", np.tile(joints, (1, 2, 1)))
    refused = trained.luigi(overrides=TINY_PRNN, ok=False).stderr
    assert "2 of 16 skeletons can't be used" in refused
    assert "push2.joints.npy has other joints" in refused
    for path in trained.clips.glob("*.joints.npy"):
        path.unlink()
    assert "prnn.variants=vanilla" in trained.luigi(overrides=TINY_PRNN, ok=False).stderr
    vanilla = results_folder(trained.luigi(overrides=f"{TINY_PRNN} prnn.variants=vanilla"))
    assert json.loads((vanilla / "results.json").read_text())["accuracy"] == 1


def test_a_misnamed_recording_is_read_once_its_suffix_is_corrected(sensor):
    listed = (sensor.clips / "list.csv").read_text()
    (sensor.clips / "push0.npy").rename(sensor.clips / "push0.mat")
    (sensor.clips / "list.csv").write_text(listed.replace("push0.npy", "push0.mat"))
    assert "Skipping push0.mat" in sensor.luigi("EstimateDepth").stderr
    assert "Skipping" not in sensor.luigi("EstimateDepth").stderr  # It is not tried again.
    (sensor.clips / "push0.mat").rename(sensor.clips / "push0.npy")
    (sensor.clips / "list.csv").write_text(listed)
    sensor.luigi("EstimateDepth")
    assert len(list(sensor.work.glob("depth/*/*.h5"))) == 20


def test_status_clean_and_inspect_know_the_stages(trained, monkeypatch, capsys):
    monkeypatch.chdir(trained.folder)
    assert main(["inspect", str(next(trained.work.glob("refined/*.h5")))]) == 0
    assert main(["clean", "--stages", "RefinePrnn", "--yes", *trained.flags(TABLE)]) == 0
    shutil.rmtree(trained.work / "results")
    assert main(["status", *trained.flags(TABLE)]) == 0
    rows = {
        line.split()[0]: line.split()[1:3] for line in capsys.readouterr().out.splitlines() if line
    }
    assert (rows["LearnPrnn"], rows["RefinePrnn"]) == (["3", "0"], ["0", "2"])
    assert rows["EstimateDepth"] == ["20", "0"]


def test_on_slurm_each_stage_and_round_is_one_array(sensor):
    overrides = f"{TABLE} prnn.rounds=2 slurm.enabled=true"
    waiting = RunDataset(
        dataset=sensor.clips / "list.csv", work_dir=sensor.work, set=overrides
    ).requires()
    seen = set()
    while waiting:
        seen.add((task := waiting.pop()).title)
        waiting += task.requires()
    again = {f"{stage}Prnn{round}" for stage in ("Learn", "Refine") for round in ("", " --round 2")}
    assert seen == {"Evaluate", "EstimateDepth", "PretrainPrnn", *again}
