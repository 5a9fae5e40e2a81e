"""Fine-tuning, as a user runs it."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from configs.errors import Depth2ActionError
from pipeline import FineTune, Recognizer, RunDataset
from storage.cache.artifacts import read_arrays, read_attributes
from tests.support import (
    TINY,
    Project,
    corrupt,
    cut,
    moving_shape,
    results_folder,
    results_of,
    scores_of,
    write_video,
)

TUNED = (
    "streams=null streams.only={source: rgb, network: resnet18, tuned: true} run.batch_size=4 "
    "tuning.spatial={steps: 12, decay_every: 10, batch_size: 4, dropout: [0, 0]} "
    "tuning.spatial.frozen_layers=17 "
    "tuning.test_frames=1 tuning.validation=0.25 tuning.precision=fp32 features.precision=fp32"
)


def make_clips(root, first_seed=0):
    for offset, kind in ((0, "bar"), (50, "disc")):
        for number, side in enumerate(["train"] * 4 + ["test"] * 3):
            frames = moving_shape(first_seed + offset + number, kind)
            write_video(root / side / kind / f"{kind}{number}.avi", frames)


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("tuned"))
    make_clips(project.clips)
    return project, project.luigi(overrides=f"{TUNED} fusion.descriptors=end-to-end")


@pytest.fixture
def untuned(tuned, tmp_path):
    shutil.copytree(tuned[0].folder, tmp_path / "copy")
    shutil.rmtree(tmp_path / "copy/work/tuned")
    return Project(tmp_path / "copy")


def weights_of(project):
    (file,) = project.work.glob("tuned/*.h5")
    return read_arrays(file, group="weights")


def test_the_network_learns_what_holds_on_clips_that_it_never_saw(tuned):
    results = results_of(tuned[1])
    curves = results["splits"][0]["training"]["only"]
    assert results["streams"]["only"]["end-to-end"] == results["accuracy"] == 1
    assert curves["validation_loss"][-1] < curves["validation_loss"][0] / 2
    assert curves["held_out"]
    assert "loss and accuracy" in (results_folder(tuned[1]) / "report.html").read_text()
    assert not (tuned[0].work / "depth").exists()  # no stream needs any
    assert any(name.startswith("trunk.") for name in weights_of(tuned[0]))


def test_predict_gives_the_runs_own_scores_end_to_end_and_through_the_svm(tuned, untuned):
    shutil.copytree(tuned[0].work / "tuned", untuned.work / "tuned")
    for run in tuned[1], untuned.luigi(overrides=TUNED):
        prediction = Recognizer.load(results_folder(run)).predict(
            untuned.clips / "test/bar/bar4.avi"
        )
        np.testing.assert_allclose(
            list(prediction.probabilities.values()), scores_of(run)[0], atol=1e-4
        )


def test_a_killed_training_resumes_to_the_same_weights_and_renews_what_used_it(tuned, untuned):
    untuned.kill_when("work/tuned/*.checkpoint", task="FineTune", overrides=TUNED)
    (checkpoint,) = untuned.work.glob("tuned/*.checkpoint")
    assert 0 < read_attributes(checkpoint)["percent"] < 100
    before = untuned.stamps()
    untuned.luigi(overrides=f"{TUNED} codebook.neighbors=4")
    assert not checkpoint.exists()
    np.testing.assert_equal(weights_of(untuned), weights_of(tuned[0]))
    assert {"features", "scores", "codebooks"} <= untuned.written_since(before).keys()


def test_a_damaged_network_checkpoint_and_scores_are_made_again(tuned, tmp_path):
    project = Project(shutil.copytree(tuned[0].folder, tmp_path / "copy"))
    (network,) = project.work.glob("tuned/*.h5")
    corrupt(network)
    with h5py.File(shutil.copy(network, network.with_suffix(".checkpoint")), "r+") as checkpoint:
        checkpoint.attrs["percent"] = 50
    cut(next(project.work.glob("scores/**/*.h5")))
    shutil.rmtree(project.work / "results")
    run = project.luigi(overrides=f"{TUNED} fusion.descriptors=end-to-end")
    np.testing.assert_equal(weights_of(project), weights_of(tuned[0]))
    np.testing.assert_array_equal(scores_of(run), scores_of(tuned[1]))


def test_two_processes_train_the_network_that_one_does(tuned, untuned):
    untuned.luigi("FineTune", overrides=f"{TUNED} tuning.processes=2")
    for name, expected in weights_of(tuned[0]).items():
        np.testing.assert_allclose(weights_of(untuned)[name], expected, atol=1e-4, err_msg=name)


def test_it_starts_from_another_datasets_network_and_never_one_that_saw_a_test_video(
    tuned, tmp_path
):
    start = f"{TUNED} tuning.start_from={results_folder(tuned[1])}"
    other = Project(tmp_path)
    make_clips(other.clips, first_seed=100)
    seen = Path(shutil.copy(tuned[0].clips / "train/bar/bar0.avi", other.clips / "test/bar"))
    assert "test/bar/bar0.avi" in other.luigi("FineTune", overrides=start, ok=False).stderr
    seen.unlink()
    other.luigi("FineTune", overrides=start)
    with h5py.File(next(other.work.glob("tuned/*.h5"))) as file:
        assert file.attrs["steps"] == 11  # one pass over the 6 x 7 frames not held out, in fours
    ours, theirs = weights_of(other), weights_of(tuned[0])
    for name in ours:
        assert np.allclose(ours[name], theirs[name], atol=1e-4) != name.startswith("last")


def test_tuned_and_frozen_streams_share_their_earlier_stages(project):
    overrides = f"{TINY} streams.depth-temporal.tuned=true"
    parts = RunDataset(dataset=project.clips, work_dir=project.work, set=overrides).walk(
        unfinished_only=True
    )
    assert sum(part.remaining() for part in parts if part.folder == "depth") == 8


def test_a_schedule_of_days_says_so_at_the_start(project):
    endless = "streams.depth-temporal.tuned=true tuning.temporal.steps=100000000 run.device=cpu"
    process = project.start(overrides=endless)
    lines = [process.stderr.readline() for _ in range(4)]
    process.kill()
    process.communicate()
    assert "days on this machine" in lines[3]


@pytest.mark.parametrize(
    ("stream", "message"),
    [
        ("{source: depth, network: c3d}", "needs a Sports-1M checkpoint.*c3d-vgg16"),
        ("{source: flow, network: c3d-vgg16}", "can't take flow"),
        ("{source: mdmm, network: idt}", "only: depth, rgb"),
        ("{source: rgb, network: idt, tuned: true}", "can't be fine-tuned"),
    ],
)
def test_a_stream_that_cannot_run_is_refused(project, stream, message):
    overrides = f"{TINY} streams.a.tuned=true streams.a={stream}"
    task = FineTune(dataset=project.clips, work_dir=project.work, set=overrides)
    with pytest.raises(Depth2ActionError, match=message):
        task.complete()
