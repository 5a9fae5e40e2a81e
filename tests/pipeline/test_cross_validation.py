"""A user's own clips: the model that is saved, and the groups and near-copies that are found."""

import csv
import shutil

import cv2
import h5py
import numpy as np

from pipeline import Recognizer, RunDataset, read_video
from tests.sensor_support import TINY_PRNN, make_recordings
from tests.support import Project, moving_shape, results_folder, results_of, write_video

HOG = "streams=null streams.only={source: rgb, network: hog}"
TUNED = (
    "streams=null streams.only={source: rgb, network: resnet18, tuned: true} data.folds=2 "
    "tuning.spatial={steps: 1, batch_size: 2, frozen_layers: 17} tuning.validation=0 "
    "tuning.test_frames=1 tuning.test_crops=1 fusion.descriptors=end-to-end"
)


def make_clips(root):
    """Two classes of two people each, and a class with one clip."""
    for seed, (kind, person) in enumerate((k, p) for k in ("bar", "disc") for p in ("eli", "ira")):
        write_video(root / kind / f"{person}_{kind}.avi", moving_shape(seed, kind))
    upright = [frame.swapaxes(0, 1).copy() for frame in moving_shape(9, shape=(64, 48))]
    return write_video(root / "lift/eli_lift.avi", upright)


def probabilities(recognizer, clip):
    return dict(recognizer.predict(clip).top(3))


def test_the_saved_model_is_fitted_on_all_clips_and_answers_by_the_frames_alone(tmp_path):
    project = Project(tmp_path)
    only_lift = make_clips(project.clips)
    results = results_folder(project.luigi(overrides=HOG))
    recognizer = Recognizer.load(results)
    assert recognizer.predict(only_lift).label == "lift"
    copy = tmp_path / "copy.avi"
    copy.write_bytes(only_lift.read_bytes() + bytes(16))
    assert probabilities(recognizer, copy) == probabilities(recognizer, only_lift)

    with h5py.File(results / "scores.h5") as file:
        classes = file["classes"].asstr()[:]
        for split in (1, 2):
            fold, stored = Recognizer.load(results, split=split), file[f"split{split}"]
            for name, row in zip(stored["videos"].asstr(), stored["probabilities"], strict=True):
                found = probabilities(fold, project.clips / name)
                np.testing.assert_allclose([found.get(c, 0) for c in classes], row, atol=1e-3)


def test_a_fine_tuned_network_is_trained_on_all_clips_too(tmp_path):
    project = Project(tmp_path)
    only_lift = make_clips(project.clips)
    results = results_folder(project.luigi(overrides=TUNED))
    assert probabilities(Recognizer.load(results), only_lift)["lift"] > 0
    with h5py.File(results / "model.h5") as file:
        assert len(file["split0/trained"]) == 5


def test_prnn_is_trained_on_all_clips_too(tmp_path):
    manifest = make_recordings(tmp_path / "clips")
    manifest.write_text(manifest.read_text().replace(",test", ",train"))
    overrides = f"{TINY_PRNN} prnn.variants=vanilla prnn.learning.epochs=1 data.folds=2"
    run = Project(tmp_path).command("train", "--dataset", manifest, "--set", overrides)
    assert len(list(tmp_path.glob("work/learned/*.h5"))) == 3
    clip, results = tmp_path / "clips/push16.npy", results_folder(run)
    saved, of_all, of_fold = (Recognizer.load(results, split=n).predict(clip) for n in (None, 0, 1))
    assert saved.top(2) == of_all.top(2) != of_fold.top(2)


def film(place, kind, take=0):
    """Return a clip of a shape in front of the backdrop with this number, which the camera pans."""
    rng = np.random.default_rng(place)
    colors = (rng.integers(60, 196, 3) + rng.integers(-25, 25, (3, 5, 3))).astype(np.uint8)
    backdrop = cv2.resize(colors, (72, 48))[:, take : take + 64]
    frames = np.array(moving_shape(0, kind, count=7 + take)[take:])
    return np.where((frames == 250) | (frames == 10), frames, backdrop)


def protocol_of(folder, overrides=""):
    task = RunDataset(dataset=folder, work_dir=folder.parent / "work", set=overrides)
    return task.job.protocol


def test_clips_cut_from_one_recording_stay_on_one_side(tmp_path):
    project, place_of = Project(tmp_path), {}
    for number in range(24):
        place, take = divmod(number, 3)
        kind = ("bar", "disc")[place % 2]
        place_of[name := f"{kind}/{number * 7 % 24}.avi"] = place
        write_video(project.clips / name, film(place, kind, take))
    run = project.luigi(overrides=HOG)
    assert "cross-validation, by scene" in run.stdout
    assert "24 clips make 8 groups" in run.stderr
    rows = list(csv.DictReader((results_folder(run) / "predictions.csv").read_text().splitlines()))
    assert len({(place_of[row["video"]], row["split"], row["group"]) for row in rows}) == 8
    assert "By group" in (results_folder(run) / "report.html").read_text()


def make_lab(root, name):
    for take, person in enumerate(("eli", "ira", "daria")):
        for kind in ("bar", "disc"):
            wide = np.tile(film(0, "bar")[:1, :, 20:], (7, 4, 4, 1))  # The bar is cut off.
            wide[:, :48, :64] = film(0, kind, 3 * take)
            write_video(root / kind / name.format(person=person, take=take), wide)


def test_in_a_lab_the_names_give_the_people_unless_the_user_gives_groups(tmp_path):
    make_lab(tmp_path / "clips", "{person}_take1.avi")
    found = protocol_of(tmp_path / "clips")
    assert found.description == "3-fold cross-validation, by person"
    assert all(len({video.group for video in split.test}) == 1 for split in found.splits.values())
    given = protocol_of(tmp_path / "clips", "data.group_pattern=^.")
    assert {video.group for video in given.all_clips.train} == set("eid")


def test_where_nothing_tells_the_run_says_so_and_keeps_copies_together(tmp_path):
    make_lab(tmp_path / "clips", "clip{take}.avi")
    write_video(tmp_path / "clips/bar/again.mp4", read_bgr(tmp_path / "clips/bar/clip0.avi"))
    found = protocol_of(tmp_path / "clips")
    assert "for people and places already seen" in found.notes[0]
    grouped = {video.name for video in found.all_clips.train if video.group}
    assert grouped == {"bar/again.mp4", "bar/clip0.avi"}


def read_bgr(path):
    return np.ascontiguousarray(read_video(path)[..., ::-1])


def test_a_plain_weizmann_folder_gets_folds_by_person(real_data, tmp_path):
    found = protocol_of(shutil.copytree(real_data / "weizmann", tmp_path / "clips"))
    assert found.description == "5-fold cross-validation, by person"
    assert all(v.group == v.name.split("/")[1].split("_")[0] for v in found.all_clips.train)


def test_near_copies_across_a_given_split_are_reported(tmp_path):
    project = Project(tmp_path)
    for place in range(6):
        side, kind = "train" if place < 4 else "test", ("bar", "disc")[place % 2]
        write_video(project.clips / side / kind / f"{place}.avi", film(place, kind))
    write_video(project.clips / "test/bar/again.avi", film(0, "bar", take=1))
    run = project.luigi(overrides=HOG)
    found = results_of(run)["near_copies"]
    assert found["videos"] == {"test/bar/again.avi": "train/bar/0.avi"}
    assert found["without"]["test_videos"] == 2
    assert "On the other 2, the accuracy is" in run.stdout
    assert "near-copies" in (results_folder(run) / "report.html").read_text()
