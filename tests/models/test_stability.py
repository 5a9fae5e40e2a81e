"""Rounding errors in a network's output must not be magnified into another answer."""

import numpy as np
import pytest

from configs.loading import load_settings
from configs.settings import Settings
from models.classifiers.classifier import SvmTrainer, train_classifier
from models.encoders.fisher import FisherVector
from models.encoders.vlad import Vlad
from models.maps.flow import pixel_grid, without_affine_motion
from models.maps.trajectories import WIDTHS, sample_tracks


def test_the_networks_run_in_full_precision_unless_asked():
    for config in ("", "fast", "best", "best-depth", "paper", "sensor"):
        settings = load_settings(config)
        assert settings.depth.precision == settings.features.precision == "fp32"


@pytest.mark.parametrize("seed", range(2))
def test_rounding_in_the_features_changes_neither_a_models_answers_nor_a_new_fits(seed):
    rng, settings, labels = np.random.default_rng(seed), Settings(), np.arange(160) % 4
    videos = rng.normal(size=(160, 1, 96, 1, 1)) + 0.2 * rng.normal(size=(4, 1, 96, 1, 1))[labels]
    exact = (videos + rng.normal(size=(160, 2, 96, 7, 7))).clip(0)
    exact *= np.geomspace(1, 0.1, 96)[:, None, None]  # As in real features, a few channels lead.
    rounded = exact * rng.normal(1, 0.002, exact.shape)  # as between two CPUs

    def fit(conv5):
        drawn = [
            Vlad.draw({"conv5": video}, 100, np.random.default_rng(row))
            for row, video in enumerate(conv5[:80])
        ]
        encoder = Vlad.fit(drawn, settings)

        def describe(videos):
            rows = (encoder.transform({"fc6": v[..., 0, 0], "conv5": v}, settings) for v in videos)
            return {"conv5": np.stack([row["conv5"] for row in rows])}

        trainer = SvmTrainer(labels[:80], np.arange(80) % 3, settings.svm)
        classifier, _ = train_classifier(describe(conv5[:80]), trainer)
        return lambda videos: classifier.probabilities(describe(videos), "early")

    model = fit(exact)
    expected = model(exact[80:])
    assert 0.4 < expected.max(axis=1).mean() < 0.9  # where probabilities are free to move
    np.testing.assert_allclose(model(rounded[80:]), expected, atol=0.01)
    np.testing.assert_allclose(fit(rounded)(rounded[80:]), expected, atol=0.02)


def test_the_cameras_motion_is_found_past_a_person_and_follows_noise_smoothly():
    rng = np.random.default_rng(0)
    camera = pixel_grid((126, 168)) @ np.array([[0.01, -0.02], [0.02, 0.01]]) + (3, -1)
    person = np.zeros_like(camera)
    person[20:110, 60:110] = (-4, 2)
    flow = (camera + person + rng.normal(0, 0.3, camera.shape)).astype("f")
    found = flow - without_affine_motion(flow)
    np.testing.assert_allclose(found, camera, atol=0.1)
    nudged = flow + rng.normal(0, 0.01, flow.shape).astype("f")
    np.testing.assert_allclose(nudged - without_affine_motion(nudged), found, atol=0.005)


def test_one_track_fewer_leaves_the_rest_of_a_sample_as_it_was():
    rng = np.random.default_rng(0)
    tracks = {name: rng.random((2000, width), "f") for name, width in WIDTHS.items()}
    tracks |= {"points": 160 * rng.random((2000, 16, 2), "f"), "ends": np.arange(2000) // 50}
    fewer = {name: rows[1:] for name, rows in tracks.items()}
    for sample in (
        lambda each: sample_tracks([each], 500, is_steady=True),
        lambda each: FisherVector.draw(each, 500, np.random.default_rng(0)),
    ):
        assert len(np.intersect1d(sample(tracks)["hog"][:, 0], sample(fewer)["hog"][:, 0])) >= 499
    ends = sample_tracks([tracks], 500, is_steady=True)["ends"]
    assert np.histogram(ends, 4)[0].min() > 100
