"""The `luigi` command, as users run it."""

import csv
import json
import shutil
import subprocess
import sys

import cv2
import h5py
import luigi
import numpy as np
import pytest

import pipeline
from storage.cache.integrity import write_checked
from tests.support import (
    TINY,
    VIDEO_STAGES,
    Project,
    finish,
    moving_shape,
    results_folder,
    results_of,
    write_video,
)


@pytest.mark.luigi
def test_a_run_prints_its_folder_last_and_leaves_its_results(reference):
    _, run = reference
    folder, results = results_folder(run), results_of(run)
    assert {"results.json", "report.html", "model.h5"} <= {path.name for path in folder.iterdir()}
    assert "DEBUG" not in run.stderr
    assert "video/s" in run.stderr or "s/video" in run.stderr
    assert results["accuracy"] == results["splits"][0]["accuracy"] == 1
    assert results["settings"]["motion"]["length"] == 3
    assert all(stage["seconds"] > 0 for stage in results["stages"].values())
    rows = list(csv.DictReader((folder / "predictions.csv").read_text().splitlines()))
    assert [row["predicted"] for row in rows] == ["bar", "disc"]


@pytest.mark.luigi
def test_train_is_run_dataset(finished, reference):
    shutil.rmtree(finished.work / "results")
    run = finished.command("train", *finished.flags(), "--workers", "2")
    assert run.stdout.splitlines()[:-1] == reference[1].stdout.splitlines()[:-1]
    assert results_folder(run).name == results_folder(reference[1]).name
    refused = finished.command("train", *finished.flags("seed=x"), ok=False)
    assert (refused.returncode, refused.stderr.count("Bad value 'x' for seed")) == (2, 1)


def test_the_artifacts_are_what_the_plain_functions_give(reference):
    project, _ = reference
    stored = {}
    for stage in VIDEO_STAGES:
        with h5py.File(max(project.work.glob(f"{stage}/*/bar0.*.h5"))) as file:
            stored[stage] = {name: dataset[()] for name, dataset in file.items()}
            assert (file.attrs["stage"], file.attrs["video"]) == (stage, "train/bar/bar0.avi")
            assert {"format_version", "settings", "units", "precision"} <= file.attrs.keys()

    files = np.split(stored["frames"]["jpeg"], stored["frames"]["offsets"][1:-1])
    frames = np.stack([cv2.imdecode(file, cv2.IMREAD_COLOR_RGB) for file in files])
    source = pipeline.read_video(project.clips / "train/bar/bar0.avi")
    assert np.abs(frames.astype(int) - source).mean() < 5
    depth = pipeline.estimate_depth(frames, model="builtin", size=42, map_size=28)
    assert depth.shape == (7, 28, 37)
    np.testing.assert_allclose(stored["depth"]["depth"][::6], depth[::6], rtol=1e-3)  # keyframes
    depth = stored["depth"]["depth"]
    normalized = stored["normalized"]["depth"]
    np.testing.assert_allclose(normalized, pipeline.stdn(depth, window=4), rtol=3e-3)
    np.testing.assert_allclose(
        stored["motion"]["mdmm"], pipeline.mdmm(normalized, length=3), rtol=1e-3
    )
    np.testing.assert_allclose(
        stored["motion"]["difference"], pipeline.differences(normalized), rtol=1e-3
    )
    features = pipeline.extract_features(stored["motion"]["mdmm"], source="mdmm", frames=1)
    np.testing.assert_allclose(stored["features"]["conv5"], features.conv5, rtol=2e-3, atol=1e-2)
    assert features.fc6.shape == stored["features"]["fc6"].shape == (1, 4096)


@pytest.mark.luigi
@pytest.mark.parametrize("command", ["luigi", "status", "help"])
def test_what_has_no_work_to_do_imports_no_heavy_library(finished, command):
    words = {
        "luigi": ["luigi", "--module", "pipeline", "RunDataset", *finished.flags()],
        "status": ["depth2action", "status", *finished.flags()],
        "help": ["depth2action", "--help"],
    }[command]
    run = finish(finished.popen(words, env={"PYTHONPROFILEIMPORTTIME": "1"}))
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "luigi" in imported or command == "help"
    assert not imported & {"torch", "sklearn", "transformers"}


@pytest.mark.luigi
@pytest.mark.parametrize(
    ("words", "options", "message"),
    [
        (["RunDataset"], {"overrides": "stdn.windw=3"}, "Unknown setting stdn.windw"),
        (["RunDataset"], {"overrides": "streams.depth-spatial.network=x"}, "Valid: vgg16"),
        (["RunDataset"], {"dataset": "hmdb51"}, "Download hmdb51_org.rar"),
        (["RunDataset"], {"dataset": "hmdb"}, "one of: hmdb51, ucf101"),
        (["EstimateDepth", "--shard", "2"], {}, "from 0 to 1"),
        (["EstimateDepth", "--shard", "x"], {}, "take one number"),
        (["RunDataset", "--set", "seed=1"], {"overrides": "stdn.window=0"}, "Bad value 0"),
        (["TrainSvm", "--stream", "rgb"], {}, "one of: depth-spatial, depth-temporal"),
        (
            ["RunDataset"],
            {"overrides": "depth.model=owner/model", "env": {"HF_HUB_OFFLINE": "1"}},
            "--set depth.model=builtin",
        ),
    ],
)
def test_a_mistake_is_named_before_any_work(project, words, options, message):
    assert message in project.luigi(*words, ok=False, **options).stderr
    assert not project.stamps()


@pytest.mark.luigi
def test_a_stage_needs_neither_labels_nor_later_weights(tmp_path):
    project = Project(tmp_path)
    write_video(project.clips / "loose.avi", moving_shape(0))
    for name in ("models", "configs"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text("raise SystemExit('the wrong module')")
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")}
    project.luigi("ExtractFrames", overrides="depth.model=owner/model", env=offline)
    flags = project.flags("depth.model=owner/model")
    assert "loose.avi" in project.command("status", "--files", *flags, env=offline).stdout
    assert project.written_since({}) == {"frames": ["loose"]}
    assert "In no class folder" in project.command("status", *project.flags()).stdout


def test_a_hidden_package_is_named(tmp_path):
    (tmp_path / "models.py").touch()
    command = [sys.executable, "-c", "import pipeline"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert f"{tmp_path}/models.py hides depth2action's own package `models`" in run.stderr


@pytest.mark.luigi
def test_the_users_own_luigi_settings_win(project):
    (project.folder / "luigi.cfg").write_text(
        "[core]\nlog_level=INFO\n[retcode]\nscheduling_error=35"
    )
    assert "Luigi Execution Summary" in project.luigi("ExtractFrames").stderr
    assert project.luigi(overrides="seed=x", ok=False).returncode == 35


@pytest.mark.luigi
def test_luigi_build_sees_a_dataset_that_changed_in_between(project):
    for count in (8, 9):
        task = pipeline.ExtractFrames(dataset=project.clips, work_dir=project.work, set=TINY)
        assert luigi.build([task], local_scheduler=True, log_level="ERROR")
        assert len(project.stamps()) == count
        write_video(project.clips / "test/bar/new.avi", moving_shape(50))


def test_odd_clips_and_names_with_a_transformers_model(tmp_path, depth_anything):
    """Cross-validated from a manifest. The model must then work with all else deleted."""
    project, checkpoint = Project(tmp_path), depth_anything("relative")[0]
    clips = {
        "one frame.MP4": moving_shape(1, count=1),
        "noir é.mkv": [np.zeros((48, 64, 3), np.uint8)] * 3,
        "portrait.webm": moving_shape(2, shape=(96, 48)),
        "<grey>.avi": [frame[..., 0].copy() for frame in moving_shape(3)],
    }
    for name, frames in clips.items():
        write_video(project.clips / name, frames)
    (project.clips / "stills").mkdir()
    for number, frame in enumerate(moving_shape(4)):
        cv2.imwrite(str(project.clips / f"stills/{number}.jpg"), frame)
    labels = ["=1+1", "<script>alert(1)</script>"] * 3
    rows = [
        f"clips/{name};{label}" for name, label in zip([*clips, "stills"], labels, strict=False)
    ]
    (tmp_path / "list.csv").write_text("\n".join(["Path;Label", *rows]))

    overrides = f"depth.model={checkpoint} fusion.descriptors=late"
    run = project.luigi(dataset="list.csv", overrides=overrides)
    results, folder = results_of(run), results_folder(run)
    assert (results["test_videos"], len(results["splits"]), results["skipped"]) == (5, 3, [])
    page = (folder / "report.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    evaluated = list(csv.DictReader((folder / "predictions.csv").read_text().splitlines()))
    assert {row["label"] for row in evaluated} == {"'=1+1", labels[1]}

    shutil.move(folder / "model.h5", tmp_path)
    shutil.rmtree(project.work)
    shutil.rmtree(checkpoint)
    evaluated = [row for row in evaluated if row["split"] == "1"]
    words = "model.h5", *(row["video"] for row in evaluated), "--split=1", "--format=json"
    predicted = json.loads(project.command("predict", *words).stdout)
    for row, prediction in zip(evaluated, predicted, strict=True):
        assert prediction["top"][0]["probability"] == pytest.approx(
            float(row["probability"]), abs=1e-3
        )


@pytest.mark.luigi
def test_a_failure_to_print_the_results_is_not_exit_0(finished):
    (results,) = finished.work.glob("results/*/results.json")
    write_checked(results, results.read_bytes().replace(b'"largest_class_accuracy"', b'"other"'))
    assert finished.start().wait() == 1
