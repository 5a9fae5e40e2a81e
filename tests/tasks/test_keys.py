"""A change recomputes what depends on it, and nothing else."""

import shutil
from dataclasses import replace

import h5py
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from models.backbones import BACKBONES
from pipeline import FineTune, RunDataset
from tasks.steps.estimators import shipped_head
from tests.support import TINY, VIDEO_STAGES, moving_shape, results_folder, scores_of, write_video

FITS = ("codebooks", "encodings", "svms")


def planned(project, overrides=""):
    """How many units each stage would compute."""
    task = RunDataset(dataset=project.clips, work_dir=project.work, set=f"{TINY} {overrides}")
    counts = {}
    for part in task.walk(unfinished_only=True):
        counts[part.folder] = counts.get(part.folder, 0) + part.remaining()
    counts.pop("results", None)
    return counts


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("", {}),
        ("run.shards=3 run.batch_size=5 run.device=cpu", {}),
        ("fusion.descriptors=late", {}),
        ("svm.c=1", {"svms": 2}),
        ("codebook.neighbors=2", {"encodings": 2, "svms": 2}),
        ("seed=1", dict.fromkeys(FITS, 2)),
        ("features.frames=2", {"features": 16} | dict.fromkeys(FITS, 2)),
        ("streams.new.source=difference", {"features": 8} | dict.fromkeys(FITS, 1)),
        ("motion.length=2", {"motion": 8, "features": 8} | dict.fromkeys(FITS, 1)),
        ("stdn.bands=2", {"normalized": 8, "motion": 8, "features": 16} | dict.fromkeys(FITS, 2)),
    ],
)
def test_a_setting_in_a_moved_project(finished, overrides, expected):
    assert planned(finished, overrides) == expected


def test_weights_are_known_by_their_content(finished):
    head = finished.folder / "head.safetensors"
    shutil.copy(shipped_head("builtin"), head)
    assert planned(finished, f"depth.model={head}") == {}
    tensors = load_file(head)
    save_file(tensors | {"coarse.bias": tensors["coarse.bias"] + 1}, head)
    assert set(planned(finished, f"depth.model={head}")) == {*VIDEO_STAGES[1:], *FITS}


def test_a_label_changes_only_the_encodings_that_hold_it_and_the_svms_that_train_on_it(finished):
    (finished.clips / "test/bar/bar3.avi").rename(finished.clips / "test/disc/bar3.avi")
    assert planned(finished) == {"encodings": 2}
    (finished.clips / "train/bar/bar0.avi").rename(finished.clips / "train/disc/bar0.avi")
    assert planned(finished) == {"encodings": 2, "svms": 2}


def test_a_new_test_video_changes_nothing_that_was_learned(finished):
    write_video(finished.clips / "test/bar/bar3.avi", moving_shape(77))
    assert planned(finished) == dict.fromkeys(VIDEO_STAGES, 1) | {"features": 2, "encodings": 2}


def test_adding_a_video_after_deleting_the_frames_computes_that_video(finished):
    shutil.rmtree(finished.work / "frames")
    before = finished.stamps()
    finished.luigi()
    assert finished.written_since(before) == {}

    write_video(finished.clips / "train/bar/new.avi", moving_shape(77))
    finished.luigi()
    written = finished.written_since(before)
    assert [set(written.pop(stage)) for stage in VIDEO_STAGES] == [{"new"}] * 5
    assert set(written) == set(FITS)


def test_damaged_artifacts_are_named_and_rebuilt(finished, reference):
    (cut,) = finished.work.glob("features/mdmm-*/bar1.*")
    cut.write_bytes(cut.read_bytes()[:3000])
    (corrupt,) = finished.work.glob("motion/*/bar1.*")
    with h5py.File(corrupt) as file:
        offset = file["mdmm"].id.get_chunk_info(1).byte_offset
    with corrupt.open("r+b") as file:
        file.seek(offset + 20)
        file.write(bytes(50))
    for folder in ("results", "encodings"):
        shutil.rmtree(finished.work / folder)

    before = finished.stamps()
    run = finished.luigi()
    assert str(cut) in run.stderr
    assert str(corrupt) in run.stderr
    written = finished.written_since(before)
    assert written.keys() == {"motion", "features", "encodings"}
    assert written["motion"] == written["features"] == ["bar1"]
    assert results_folder(run).name == results_folder(reference[1]).name
    np.testing.assert_array_equal(scores_of(run), scores_of(reference[1]))


def test_a_codebook_that_came_out_differently_replaces_what_used_the_old(finished):
    with h5py.File(next(finished.work.glob("codebooks/mdmm-*")), "r+") as file:
        file["centers"][...] = file["centers"][()][::-1]
    shutil.rmtree(finished.work / "results")
    before = finished.stamps()
    assert "a codebook since replaced" in finished.luigi().stderr
    written = finished.written_since(before)
    assert {stage: len(names) for stage, names in written.items()} == {"encodings": 1, "svms": 1}


def test_a_backbones_version_is_in_the_key_of_its_fine_tuning(project, monkeypatch):
    def path():
        stream = "streams=null streams.only={source: rgb, network: resnet18, tuned: true}"
        flags = {"dataset": project.clips, "work_dir": project.work, "set": stream}
        return FineTune(**flags, split=1, stream="only").path

    before = path()
    monkeypatch.setitem(BACKBONES, "resnet18", replace(BACKBONES["resnet18"], version=2))
    assert path() != before
