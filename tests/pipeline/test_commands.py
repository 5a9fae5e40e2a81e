"""status, clean, inspect, compare and download."""

import csv
import json
import shutil
from pathlib import Path

import cv2
import h5py
import numpy as np
import pytest

from pipeline import read_video
from pipeline.cli import main
from pipeline.reports.console import accuracy_table
from tasks.steps.estimators import shipped_head
from tests.support import moving_shape, results_folder, results_of, write_video


@pytest.fixture
def command(finished, monkeypatch, capsys):
    monkeypatch.chdir(finished.folder)

    def run(*words, code=0):
        assert main([str(word) for word in words]) == code
        return "".join(capsys.readouterr())

    return run


def table(status):
    """Done, waiting, failed and freed, by stage."""
    rows = [line.split() for line in status.splitlines()[4:14]]
    return {row[0]: tuple(map(int, row[1:5])) for row in rows}


def test_status_counts_what_is_done_waiting_and_freed(finished, command):
    assert "Finished: " in command("status", *finished.flags())
    shutil.rmtree(finished.work / "frames")
    counts = table(command("status", *finished.flags("motion.length=2")))
    assert counts["ExtractFrames"] == (0, 0, 0, 8)
    assert counts["NormalizeDepth"] == (8, 0, 0, 0)
    assert counts["ComputeMotionMaps"] == (0, 8, 0, 0)
    assert counts["ExtractFeatures"] == (8, 8, 0, 0)


def test_verify_removes_only_what_is_damaged(finished, command):
    path, before = next(finished.work.glob("depth/*/*")), finished.stamps()
    data = path.read_bytes()
    path.write_bytes(data[:-900] + bytes(900))
    assert str(path) in command("status", "--verify", *finished.flags())
    assert before.keys() - finished.stamps().keys() == {path.relative_to(finished.work)}


def test_clean_shows_first_and_spares_what_it_did_not_write(finished, command):
    artifact = next(finished.work.glob("depth/*/*"))
    theirs = [artifact.with_name(name) for name in ("notes.txt", "copy.h5")]
    for path in theirs:
        shutil.copy(artifact, path)
    before = finished.stamps()
    shown = command("clean", "--stages", "frames,EstimateDepth", *finished.flags())
    assert f"depth/{artifact.parent.name}" in shown
    assert finished.stamps() == before

    command("clean", "--stages", "frames", "depth", "--yes", *finished.flags())
    gone = before.keys() - finished.stamps().keys()
    assert sorted(path.parts[0] for path in gone) == ["depth"] * 8 + ["frames"] * 8
    assert "Nothing to delete" in command("clean", "--superseded", "--yes", *finished.flags())
    assert all(path.exists() for path in theirs)
    assert "Valid: frames" in command("clean", "--stages", "results", *finished.flags(), code=1)


def test_clean_superseded_keeps_what_is_in_use_and_other_datasets(project):
    shutil.copytree(project.clips / "test", project.folder / "other")
    for video in project.folder.glob("other/*/*"):
        video.rename(video.with_stem(f"other-{video.stem}"))
    project.luigi("ExtractFrames", dataset="other", overrides="frames.quality=50")
    project.luigi("ExtractFrames")
    kept = project.stamps()
    project.luigi("ExtractFrames", overrides="frames.quality=50")
    project.command("clean", "--superseded", "--yes", *project.flags())
    assert project.stamps() == kept


@pytest.mark.parametrize("made_by", ["clips", "copies"])
def test_clean_superseded_keeps_what_a_dataset_of_copies_uses_until_it_is_cleaned(project, made_by):
    shutil.copytree(project.clips / "train", project.folder / "copies")
    for dataset in (made_by, "copies"):
        project.luigi("ExtractFrames", dataset=dataset, overrides="frames.quality=50")
    used = {path for path in project.stamps() if not path.name.startswith(("bar3", "disc3"))}
    project.luigi("ExtractFrames", overrides="frames.quality=60")
    out = project.command("clean", "--superseded", "--yes", *project.flags()).stdout
    assert set(project.stamps()) == used
    assert made_by == "copies" or f"Keeping 6 files for {project.folder / 'copies'}" in out
    project.command("clean", "--superseded", "--yes", *project.flags(dataset="copies"))
    assert not project.stamps()


def test_clean_superseded_keeps_what_a_run_whose_weights_are_lost_may_use(finished, command):
    shutil.rmtree(finished.work / "runs")  # They name the folder that this one is a copy of.
    shutil.copytree(finished.clips / "test", "copies")
    head = shutil.copy(shipped_head("builtin"), "head.safetensors")
    finished.luigi("EstimateDepth", dataset="copies", overrides=f"depth.model={head}")
    Path(head).unlink()
    command("clean", "--superseded", "--yes", *finished.flags("frames.quality=50"))
    assert len(list(finished.work.glob("depth/*/*"))) == 2


def test_clean_superseded_keeps_what_another_datasets_older_results_may_use(finished, command):
    shutil.rmtree(finished.work / "runs")
    (file,) = finished.work.glob("results/*/results.json")
    older = json.loads(file.read_text()) | {"version": "0.3.0", "dataset": "other"}
    file.write_text(json.dumps(older))
    before = finished.stamps()
    finished.luigi("ExtractFrames", overrides="frames.quality=60")
    command("clean", "--superseded", "--yes", *finished.flags("frames.quality=50"))
    assert finished.stamps() == before


def test_clean_superseded_keeps_what_another_dataset_made_before_runs_were_recorded(project):
    shutil.copytree(project.clips / "test", project.folder / "copies")
    project.luigi("ExtractFrames", dataset="copies", overrides="frames.quality=50")
    shutil.rmtree(project.work / "runs")
    for path in project.stamps():
        with h5py.File(project.work / path, "r+") as file:
            del file.attrs["checksum"]
    project.command("clean", "--superseded", "--yes", *project.flags())
    assert len(project.stamps()) == 2


def test_clean_superseded_frees_what_a_dataset_made_before_it_was_moved(project):
    project.luigi("ExtractFrames", overrides="frames.quality=50")
    project.clips.rename(project.folder / "moved")
    project.command("clean", "--superseded", "--yes", *project.flags(dataset="moved"))
    assert not project.stamps()


def test_inspect_describes_and_draws_every_kind_of_artifact(finished, command):
    for folder in (
        "frames",
        "depth",
        "normalized",
        "motion",
        "features",
        "codebooks",
        "encodings",
        "svms",
    ):
        out = command("inspect", next((finished.work / folder).rglob("*.h5")))
        assert f"stage: {folder}" in out
        assert "quality: 85" in out
        assert cv2.imread(out.splitlines()[-1]).std() > 10
    for name in ("model", "scores"):
        assert f"stage: {name}" in command("inspect", next(finished.work.rglob(f"{name}.h5")))


def test_inspect_shows_a_videos_stages_side_by_side(finished, command):
    shutil.rmtree(finished.work / "frames")
    command("inspect", "bar3", *finished.flags())
    assert cv2.imread("bar3.png").shape[1] == 7 * 64 + 6 * 4  # Three stages, and two streams' two.
    command("inspect", "test/bar/bar3.avi", "-o", "stages.mp4", *finished.flags())
    assert len(read_video("stages.mp4")) == 7
    write_video(Path("new/bar3.avi"), moving_shape(0, shape=(32, 32)))
    command("inspect", "new/bar3.avi", *finished.flags())
    assert cv2.imread("bar3.png").shape[1] == 7 * 32 + 6 * 4
    assert "has no video bar9" in command("inspect", "bar9", *finished.flags(), code=1)


def test_compare_shows_the_settings_that_differ(finished, command):
    run = finished.luigi(overrides="svm.c=2")
    out = command("compare", "work")
    assert results_folder(run).name in out
    assert out.splitlines()[-1].split() == ["svm.c", "10.0", "2.0"]
    assert "stdn.window" not in out


def save_run(folder, like, correct, groups):
    folder.mkdir()
    shutil.copy(like / "results.json", folder)
    rows = [f"{n}.avi,a,{right},{groups[n]}" for n, right in enumerate(correct)]
    (folder / "predictions.csv").write_text("\n".join(["video,label,correct,group", *rows]))
    return folder


@pytest.mark.parametrize(
    ("correct", "groups", "gain", "verdict"),
    [
        ("1" * 40, range(40), "+50.0", "yes, better"),
        ("0" * 40, range(40), "-50.0", "yes, worse"),
        ("10" * 20, range(40), "+0.0", "not shown"),
        ("1" * 40, "a" * 20 + "b" * 20, "+50.0", "too few groups to tell"),
    ],
)
def test_compare_says_whether_two_runs_differ(reference, command, correct, groups, gain, verdict):
    like = results_folder(reference[1])
    first = save_run(Path("first"), like, "01" * 20 + "0" * 10, range(50))
    rows = command("compare", first, save_run(Path("second"), like, correct, groups)).splitlines()
    assert rows[-3].split()[-1] == "40"
    assert gain in rows[-2].split()
    assert rows[-1].endswith(verdict)


def test_one_damaged_run_does_not_stop_compare(finished, command):
    (whole,) = finished.work.glob("results/*")
    damaged = shutil.copytree(whole, whole.with_name("damaged")) / "results.json"
    damaged.write_text(damaged.read_text().replace('"accuracy": 1.0', '"accuracy": 0.0'))
    out = command("compare", "work", code=1)
    assert f"{damaged} is damaged" in out
    assert "100.0%" in out


def test_download_fetches_what_a_run_loads(command):
    paths = [
        Path(line) for line in command("download", "--set", "depth.model=builtin").splitlines()
    ]
    assert [path.is_file() or (path / "model.safetensors").exists() for path in paths] == [True] * 3


def test_inspect_draws_a_networks_real_input_and_computes_nothing_unused(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    only_color = "streams=null streams.a={source: rgb, network: hog} features.frames=2"
    assert main(["inspect", "disc3", *project.flags(only_color)]) == 0
    assert {path.parts[0] for path in project.stamps()} == {"frames", "features"}
    sheet = cv2.imread("disc3.png")[24:, :, ::-1].astype(int)
    frames = read_video(project.clips / "test/disc/disc3.avi")
    for top, frame in ((0, 1), (52, 5)):  # The middles of two halves of seven frames.
        errors = np.abs(frames - sheet[top : top + 48, 68:132]).mean(axis=(1, 2, 3))
        assert errors.argmin() == frame


def test_status_files_says_what_each_artifact_is_of(finished, command):
    def listed(*stages):
        out = command("status", "--files", *stages, *finished.flags())
        return list(csv.DictReader(out.splitlines()))

    rows = listed()
    assert {Path(row["path"]) for row in rows} >= set(finished.work.rglob("*.h5"))
    for row in listed("ExtractFeatures"):
        with h5py.File(row["path"]) as file:
            assert (file.attrs["video"], row["label"]) == (row["clip"], row["clip"].split("/")[1])
        assert ("mdmm" in row["path"]) == (row["stream"] == "depth-temporal")
    fits = [(row["stream"], row["split"], row["exists"]) for row in listed("svms")]
    assert fits == [("depth-spatial", "1", "1"), ("depth-temporal", "1", "1")]
    assert "has no stage 'x'" in command("status", "--files", "x", *finished.flags(), code=1)


def test_status_counts_a_file_that_two_streams_share_once(finished, command):
    twin = command("status", *finished.flags("streams.twin.source=depth")).splitlines()[4:12]
    assert twin == command("status", *finished.flags()).splitlines()[4:12]


def test_encodings_hold_their_rows_labels(finished):
    with h5py.File(next(finished.work.glob("encodings/*"))) as file:
        assert list(file["labels"].asstr()) == ["bar"] * 4 + ["disc"] * 4
        assert [name[:4] for name in file["videos"].asstr()][3:5] == ["bar3", "disc"]


@pytest.mark.luigi
def test_force_redoes_the_named_task_alone_and_a_fit_prints_its_file(finished):
    before = finished.stamps()
    run = finished.luigi("TrainSvm", "--split", "1", "--stream", "depth-temporal", "--force")
    assert finished.written_since(before) == {"svms": [Path(run.stdout.strip()).stem]}
    before = finished.stamps()
    finished.luigi("NormalizeDepth", "--force", "--workers", "2")
    written = finished.written_since(before)
    assert {stage: len(names) for stage, names in written.items()} == {"normalized": 8}


def test_tables_say_fc6_and_conv5_only_of_networks_that_have_them(reference):
    results = results_of(reference[1])
    assert accuracy_table(results).columns == ["fc6", "conv5", "early", "late"]
    results["settings"]["streams"]["depth-spatial"]["network"] = "resnet18"
    assert accuracy_table(results).columns == ["global", "local", "early", "late"]
