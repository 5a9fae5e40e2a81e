import cv2
import numpy as np
import pytest
from scipy.stats import norm

from models.encoders.fisher import FisherVector, fit_mixture_model, with_places
from models.maps.trajectories import WIDTHS, sample_tracks, track


def texture(seed, shape):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).random(shape), (0, 0), 1.5)
    return cv2.normalize(noise, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)


def scene(pan, mover, count=18):
    """A camera pans by whole pixels, and a patch moves by `mover` against the background."""
    world, patch = texture(0, (300, 400)), texture(1, (44, 44))
    for t in range(count):
        view = world.copy()
        if mover:
            left, top = 100 + mover[0] * t, 90 + mover[1] * t
            view[top : top + 44, left : left + 44] = patch
        yield view[50 + pan[1] * t :, 60 + pan[0] * t :][:150, :200].copy()


def tracks_of(*arguments, is_steady=False, **options):
    return sample_tracks(track(scene(*arguments, **options), is_steady=is_steady), 10_000)


@pytest.mark.parametrize("pan", [(0, 0), (3, 0), (-2, 1)])
@pytest.mark.parametrize("is_steady", [False, True])
def test_a_pure_pan_leaves_almost_no_tracks(pan, is_steady):
    tracks = tracks_of(pan, None, is_steady=is_steady)
    assert len(tracks["ends"]) <= 15  # of more than 2,000 that are followed


@pytest.mark.parametrize("pan", [(0, 0), (-2, 1)])
@pytest.mark.parametrize("is_steady", [False, True])
def test_a_mover_gives_tracks_on_itself_with_its_own_direction(pan, is_steady):
    tracks = tracks_of(pan, (3, 0), is_steady=is_steady)
    assert {name: tracks[name].shape[1] for name in WIDTHS} == WIDTHS
    assert len(tracks["ends"]) > 80
    corners = np.array([40, 40]) + (tracks["ends"][:, None] * np.subtract((3, 0), pan))
    assert np.mean(np.abs(tracks["points"][:, -1] - corners - 22).max(axis=1) < 30) > 0.8
    steps = np.median(tracks["shape"].reshape(-1, 2), axis=0)
    np.testing.assert_allclose(steps, (1 / 15, 0), atol=0.005)
    assert tracks["hof"].reshape(-1, 9)[:, :8].mean(axis=0).argmax() == 0  # rightward
    np.testing.assert_allclose((tracks["hog"].reshape(-1, 32) ** 2).sum(axis=1), 1, rtol=1e-4)


def test_hog_equals_a_loop_over_the_pixels_around_a_track():
    frames = list(scene((0, 0), (2, 1), count=16))
    tracks = sample_tracks(track(frames), 10_000)
    expected = np.zeros((3, 2, 2, 8))
    for step, point in enumerate(tracks["points"][0, :-1]):  # the first is of the finest scale
        left, top = 4 * np.rint((point - 16) / 4).astype(int)
        down, right = 2 * np.array(np.gradient(frames[step].astype(float)))
        for row, column in np.ndindex(32, 32):
            vector = complex(right[top + row, left + column], down[top + row, left + column])
            lower, part = divmod(np.angle(vector) / (2 * np.pi) * 8, 1)
            bins = expected[step // 5, row // 16, column // 16]
            bins[[int(lower) % 8, int(lower + 1) % 8]] += abs(vector) * np.array([1 - part, part])
    expected = np.sqrt(expected / expected.sum(axis=(1, 2, 3), keepdims=True))
    np.testing.assert_allclose(tracks["hog"][0], expected.ravel(), atol=2e-3)


def test_short_tiny_and_blank_videos_are_tracked_and_long_ones_thinned():
    assert len(tracks_of((0, 0), (3, 0), count=8)["ends"]) > 20
    for frames in ([np.zeros((60, 80), np.uint8)] * 17, [texture(0, (9, 14))]):
        assert sample_tracks(track(frames), 100)["hof"].shape == (0, 108)
    ends = sample_tracks(({"ends": np.full(50, n)} for n in range(200)), 1000)["ends"]
    assert len(ends) == 1000
    assert np.histogram(ends, 4, (0, 200))[0].min() > 200


def test_the_mixture_finds_clusters_and_its_fisher_vector_equals_the_formula():
    rng = np.random.default_rng(0)
    centers = rng.normal(0, 4, (3, 2))[rng.choice(3, 900, p=[0.5, 0.3, 0.2])]
    rows = np.pad(centers, ((0, 0), (0, 5))) + rng.normal(0, 0.2, (900, 7))  # the last 3 are places
    mixture = fit_mixture_model(rows, 3)
    np.testing.assert_allclose(np.sort(mixture.weights), [0.2, 0.3, 0.5], atol=0.05)

    join_first, deviations = rows[:40] + rng.normal(0, 0.3, (40, 7)), np.sqrt(mixture.variances)
    gradients = np.zeros((2, 3, 2))
    for point in (join_first - mixture.mean) @ mixture.projection:
        shares = mixture.weights * norm.pdf(point, mixture.centers, deviations).prod(axis=1)
        z = (point - mixture.centers) / deviations
        factors = (shares / shares.sum() / np.sqrt(mixture.weights))[:, None]
        gradients += [factors * z, factors * (z**2 - 1) / np.sqrt(2)]
    roots = (np.sign(gradients) * np.sqrt(np.abs(gradients))).ravel()
    np.testing.assert_allclose(
        mixture.fisher_vector(join_first), roots / np.linalg.norm(roots), atol=2e-3
    )
    none = {"hog": rows[:0, :4], "points": np.zeros((0, 16, 2)), "ends": np.zeros(0)}
    empty = FisherVector({"hog": mixture}).transform(none, None)["fisher"]
    np.testing.assert_allclose(empty, 12**-0.5, rtol=1e-3)


def test_places_tell_what_moves_above_from_what_moves_below_wherever_the_two_are():
    rng = np.random.default_rng(0)
    kind = np.arange(400) % 2

    def video(height_of_kind, shift):
        points = rng.normal(0, 3, (400, 1, 2)) + (0, 60) * height_of_kind[:, None, None] + shift
        hog = kind[:, None] + rng.normal(0, 0.1, (400, 2))
        return {"hog": hog, "points": points, "ends": rng.integers(15, 40, 400)}

    first, moved, swapped = video(kind, 0), video(kind, 90), video(1 - kind, 0)
    rows = np.concatenate([with_places(each)["hog"] for each in (first, swapped)])
    codebook = FisherVector({"hog": fit_mixture_model(rows, 2, place_weight=1)})
    first, moved, swapped = (codebook.transform(v, None)["fisher"] for v in (first, moved, swapped))
    assert first @ moved > 0.5 > 0 > first @ swapped
