"""Whole commands on a GPU. They hold for random weights too, as `benchmarks.gpu` has no others."""

import numpy as np
import pytest

from pipeline import Recognizer
from storage.cache.artifacts import read_arrays, read_attributes
from tests.sensor_support import TINY_PRNN, make_recordings
from tests.support import Project, results_folder, results_of, scores_of

pytestmark = pytest.mark.cuda


def assert_predict_gives_the_runs_scores(run, clip):
    for device, tolerance in (("cuda", 1e-3), ("cpu", 0.02)):
        recognizer = Recognizer.load(results_folder(run), device=device)
        found = recognizer.predict(clip).probabilities
        probabilities = [found[name] for name in recognizer.classes]
        np.testing.assert_allclose(probabilities, scores_of(run)[0], atol=tolerance)


@pytest.mark.parametrize("workers", ["1", "2"])
def test_a_run_takes_the_gpu_unasked(project, workers):
    overrides = "depth.precision=auto features.precision=auto"  # Only a GPU makes this fp16.
    project.luigi("ExtractFeatures", "--workers", workers, overrides=overrides)
    for stage in ("depth", "features"):
        files = project.work.glob(f"{stage}/*/*.h5")
        assert {read_attributes(file)["precision"] for file in files} == {"fp16"}


def test_a_model_from_a_gpu_gives_the_same_answer_on_a_cpu(project):
    assert_predict_gives_the_runs_scores(project.luigi(), project.clips / "test/bar/bar3.avi")


def test_each_network_gives_the_features_that_it_gives_on_a_cpu(project):
    streams = {
        "a": "rgb, network: dinov2",
        "b": "flow, network: vgg16",
        "c": "rgb, network: c3d-vgg16",
        "d": "rgb, network: resnet18",
        "e": "rgb, network: resnet18-early",
        "f": "rgb, network: hog",
    }
    overrides = "streams=null " + " ".join(
        f"streams.{name}={{source: {stream}}}" for name, stream in streams.items()
    )
    for device in ("cpu", "cuda"):
        options = f"{overrides} run.device={device}"
        project.luigi("ExtractFeatures", "--work-dir", device, "--shard", "0", overrides=options)
    files = list(project.folder.glob("cpu/features/*/*.h5"))
    assert len(files) == 4 * len(streams)
    for file in files:
        on_gpu = read_arrays(project.folder / "cuda" / file.relative_to(project.folder / "cpu"))
        for name, expected in read_arrays(file).items():
            error = np.linalg.norm(on_gpu[name].astype(float) - expected)
            assert error <= 3e-4 * np.linalg.norm(expected.astype(float)), file


def test_a_videos_depth_does_not_depend_on_what_shared_its_batch(project):
    for shards in ("1", "3"):
        options = f"run.batch_size=16 run.shards={shards}"
        project.luigi("EstimateDepth", "--work-dir", shards, overrides=options)
    one, three = (sorted(project.folder.glob(f"{shards}/depth/*/*.h5")) for shards in "13")
    assert len(one) == 8
    for together, apart in zip(one, three, strict=True):
        np.testing.assert_array_equal(read_arrays(together)["depth"], read_arrays(apart)["depth"])


def test_fine_tuning_learns(project):
    overrides = (
        "streams=null streams.only={source: rgb, network: resnet18, tuned: true} "
        "tuning.spatial={steps: 40, decay_every: 30, batch_size: 8, dropout: [0, 0]} "
        "tuning.test_frames=1 tuning.validation=0 fusion.descriptors=end-to-end"
    )
    run = project.luigi(overrides=overrides)
    loss = results_of(run)["splits"][0]["training"]["only"]["loss"]
    assert loss[-1] < loss[0] / 2
    assert_predict_gives_the_runs_scores(run, project.clips / "test/bar/bar3.avi")


def test_prnn_learns(tmp_path):
    project = Project(tmp_path)
    overrides = f"depth.model=sensor {TINY_PRNN}"
    run = project.luigi(dataset=make_recordings(project.clips), overrides=overrides)
    assert results_of(run)["accuracy"] == 1
    assert_predict_gives_the_runs_scores(run, project.clips / "push16.npy")
