"""Whatever file of a run is damaged or deleted, the same command gives the same results again."""

import shutil
from pathlib import Path

import luigi
import numpy as np
import pytest

from pipeline import Recognizer, RunDataset
from pipeline.cli import main
from storage.cache.artifacts import is_sound, read_arrays
from storage.cache.integrity import is_intact
from tests.support import TINY, Project, corrupt, cut, make_dataset

LIGHT = (
    f"{TINY} streams=null streams.only={{source: mdmm, network: hog}} stdn.method=warp "
    "flow.size=28 data.max_skipped=0.2"
)
RESULTS = ("model.h5", "scores.h5", "predictions.csv", "results.json", "report.html")
# Each kind of file, with the folders whose deletion makes the next run read it.
STAGES = ("frames", "flow", "depth", "normalized", "motion", "features", "codebooks", "encodings")
READERS = {
    f"{stage}/**/*.h5": (*STAGES[index + 1 :], "svms", "results")
    for index, stage in enumerate(STAGES)
}
READERS |= dict.fromkeys(
    (
        "svms/*.h5",
        "skipped/*/*.json",
        "timings/*/*.json",
        "index/*.json",
        "runs/*.json",
        "scenes/*",
    ),
    ("results",),
)
READERS |= {f"results/*/{name}": () for name in (*RESULTS, ".*.sha256")}


def run(project):
    task = RunDataset(dataset=project.clips, work_dir=project.work, set=LIGHT)
    assert luigi.build([task], local_scheduler=True, log_level="ERROR")
    return task.results


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("whole"))
    make_dataset(project.clips)
    (project.clips / "train/bar/empty.avi").touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("storage.cache.keys._SETTLING_NS", 0)
        return project, run(project)


@pytest.fixture
def copy(whole, tmp_path):
    project = Project(tmp_path)
    project.clips = whole[0].clips
    shutil.copytree(whole[0].work, project.work)
    return project


def test_every_kind_of_file_that_a_run_writes_is_listed_here(whole):
    work = whole[0].work
    listed = {path for pattern in READERS for path in work.glob(pattern)}
    assert listed == {path for path in work.rglob("*") if path.is_file()}


@pytest.mark.parametrize("harm", [cut, corrupt, Path.unlink])
@pytest.mark.parametrize("pattern", READERS)
def test_a_harmed_file_is_made_again(whole, copy, capsys, pattern, harm):
    harm(min(copy.work.glob(pattern), key=lambda path: ("bar0" not in path.name, path)))
    for folder in READERS[pattern]:
        shutil.rmtree(copy.work / folder)
    results, expected = run(copy), whole[1]
    assert results.name == expected.name
    assert "on 2 test videos" in capsys.readouterr().out
    assert all(map(is_sound, copy.work.rglob("*.h5")))
    np.testing.assert_equal(read_arrays(results / "model.h5"), read_arrays(expected / "model.h5"))
    assert (results / "predictions.csv").read_text() == (expected / "predictions.csv").read_text()
    page = (results / "report.html").read_text()
    assert "\0" not in page
    assert page.endswith("</html>")


@pytest.mark.parametrize("name", RESULTS)
def test_status_does_not_call_a_run_with_a_cut_result_finished(copy, capsys, name):
    flags = ["--dataset", str(copy.clips), "--work-dir", str(copy.work), "--set", LIGHT]
    cut(next(copy.work.glob(f"results/*/{name}")))
    assert main(["status", "--verify", *flags]) == 0
    assert "Finished" not in capsys.readouterr().out


@pytest.mark.parametrize("name", RESULTS)
def test_a_flipped_bit_that_leaves_a_result_well_formed_is_noticed(whole, copy, name):
    (path,) = copy.work.glob(f"results/*/{name}")
    data = bytearray(path.read_bytes())
    data[data.index(b"mdmm" if name.endswith(".h5") else b"disc")] ^= 1
    path.write_bytes(data)
    assert not is_intact(path)
    assert is_intact(run(copy) / name)
    assert path.read_bytes() != data


def test_a_models_single_numbers_have_a_checksum_too(copy):
    (model,) = copy.work.glob("results/*/model.h5")
    arrays = read_arrays(model)
    number = next(array for name, array in arrays.items() if name.endswith("early/sharpness"))
    data = model.read_bytes()
    assert data.count(number.tobytes()) == 1
    model.write_bytes(data.replace(number.tobytes(), bytes(number.nbytes)))
    assert not is_sound(model)
    assert Recognizer.load(run(copy)).classes == ["bar", "disc"]


def test_inspect_rebuilds_damaged_depth(copy, tmp_path):
    corrupt(depth := next(copy.work.glob("depth/*/bar0.*")))
    flags = ["--dataset", str(copy.clips), "--work-dir", str(copy.work), "--set", LIGHT]
    assert main(["inspect", "bar0", "-o", str(tmp_path / "a.png"), *flags]) == 0
    assert is_sound(depth)


@pytest.mark.parametrize("verify", [False, True])
def test_predictions_that_a_user_saved_again_are_kept(copy, verify):
    (path,) = copy.work.glob("results/*/predictions.csv")
    whole = path.read_text()
    edited = (whole.splitlines()[0] + ",my notes").encode("utf-16")
    path.write_bytes(edited)
    if verify:
        flags = ["--dataset", str(copy.clips), "--work-dir", str(copy.work), "--set", LIGHT]
        assert main(["status", "--verify", *flags]) == 0
    run(copy)
    assert path.read_text() == whole
    assert path.with_name("predictions.old1.csv").read_bytes() == edited
