"""status, clean, inspect, compare and download."""

import shutil
from pathlib import Path

import cv2
import pytest

from pipeline import read_video
from pipeline.cli import main
from tests.support import moving_shape, results_folder, write_video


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
    assert cv2.imread("bar3.png").shape[1] == 5 * 64 + 4 * 4
    command("inspect", "test/bar/bar3.avi", "-o", "stages.mp4", *finished.flags())
    assert len(read_video("stages.mp4")) == 7
    write_video(Path("new/bar3.avi"), moving_shape(0, shape=(32, 32)))
    command("inspect", "new/bar3.avi", *finished.flags())
    assert cv2.imread("bar3.png").shape[1] == 5 * 32 + 4 * 4
    assert "has no video bar9" in command("inspect", "bar9", *finished.flags(), code=1)


def test_compare_shows_the_settings_that_differ(finished, command):
    run = finished.luigi(overrides="svm.c=2")
    out = command("compare", "work")
    assert results_folder(run).name in out
    assert out.splitlines()[-1].split() == ["svm.c", "10.0", "2.0"]
    assert "stdn.window" not in out


def test_download_fetches_what_a_run_loads(command):
    paths = [
        Path(line) for line in command("download", "--set", "depth.model=builtin").splitlines()
    ]
    assert [path.is_file() or (path / "model.safetensors").exists() for path in paths] == [True] * 3
