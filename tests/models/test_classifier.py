import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import balanced_accuracy_score
from sklearn.svm import LinearSVC

from configs.settings import Svm
from models.classifiers.classifier import RULES, SvmTrainer, train_classifier
from models.classifiers.folds import assign_folds, join_groups
from models.classifiers.fusion import (
    calibrate,
    fit_inverse_temperature,
    fit_mixture,
    fit_stream_weights,
    fuse_streams,
    softmax,
)
from models.classifiers.metrics import (
    accuracy_interval,
    confusion_matrix,
    depth_errors,
    mean_class_accuracy,
    paired_interval,
    wilson_interval,
)
from models.classifiers.svm import gram_matrix, primal_weights, solve_least_squares, solve_svm
from models.encoders.encoder import l2_normalize


def blobs(rng, classes, count, size, signal=0.5):
    labels = rng.permutation(np.arange(count) % classes)
    means = signal * np.random.default_rng(size).normal(size=(classes, size))
    return l2_normalize(means[labels] + rng.normal(size=(count, size))), labels


@pytest.mark.parametrize(("classes", "size"), [(2, 300), (5, 300), (4, 10)])
@pytest.mark.parametrize("seed", range(3))
def test_the_span_gives_the_same_svm_as_the_full_features(classes, size, seed):
    features, labels = blobs(np.random.default_rng(seed), classes, 60, size)
    features[7], labels[7] = features[3], labels[3]  # a duplicate makes the Gram matrix singular
    coefficients = solve_svm(gram_matrix(features), labels, classes, 10)
    fresh, _ = blobs(np.random.default_rng(99), classes, 20, size)
    scores = fresh @ primal_weights(features, coefficients) + coefficients.sum(0)
    expected = (
        LinearSVC(C=10, tol=1e-8, max_iter=10**5).fit(features, labels).decision_function(fresh)
    )
    if classes == 2:
        expected = np.stack([-expected, expected], axis=1)
    np.testing.assert_allclose(scores, expected, atol=0.02)


@pytest.mark.parametrize("guess", [None, 9.0, -9.0], ids=["screened", "none likely", "all likely"])
def test_screening_never_changes_the_svm(monkeypatch, guess):
    features, labels = blobs(np.random.default_rng(0), 12, 500, 60, signal=0.7)
    if guess:
        monkeypatch.setattr(
            "models.classifiers.svm._guess_margins", lambda _, signs, c: 0 * signs + guess
        )
    coefficients = solve_svm(gram_matrix(features), labels, 12, 10)
    expected = LinearSVC(C=10, tol=1e-8, max_iter=10**5).fit(features, labels)
    scores = features @ primal_weights(features, coefficients) + coefficients.sum(0)
    np.testing.assert_allclose(scores, expected.decision_function(features), atol=0.02)
    assert guess or np.mean(coefficients != 0) < 0.3


def test_least_squares_equals_ridge_regression():
    features, labels = blobs(np.random.default_rng(0), 4, 50, 80)
    coefficients = solve_least_squares(gram_matrix(features), labels, 4, 2)
    with_bias = np.column_stack([features, np.ones(50)])
    expected = RidgeClassifier(alpha=1 / 4, fit_intercept=False).fit(with_bias, labels).coef_
    np.testing.assert_allclose(primal_weights(with_bias, coefficients), expected.T, atol=2e-3)


def test_training_is_repeatable_within_a_process():
    features, labels = blobs(np.random.default_rng(0), 3, 40, 50)
    first, second = (solve_svm(gram_matrix(features), labels, 3, 10) for _ in range(2))
    np.testing.assert_array_equal(first, second)


def test_every_rule_is_calibrated_and_late_fusion_prefers_the_useful_descriptor():
    rng = np.random.default_rng(0)
    useful, labels = blobs(rng, 4, 900, 80, signal=0.2)
    both = {"fc6": l2_normalize(rng.normal(size=(900, 60))), "conv5": useful}
    train, test = ({k: v[part] for k, v in both.items()} for part in np.s_[:300, 300:])
    classifier, held_out = train_classifier(
        train, SvmTrainer(labels[:300], np.arange(300) % 5, Svm(c=1))
    )
    assert classifier.arrays["late/weights"][1] >= 0.8
    assert np.mean(held_out["fc6"].argmax(1) == labels[:300]) < 0.35  # no leak
    for rule in RULES:
        probabilities = classifier.probabilities(test, rule)
        accuracy = np.mean(probabilities.argmax(1) == labels[300:])
        assert probabilities.max(1).mean() == pytest.approx(accuracy, abs=0.1)
        assert rule == "fc6" or accuracy > 0.5


def test_videos_that_a_network_was_tuned_on_do_not_calibrate():
    rng = np.random.default_rng(0)
    rows, labels = blobs(rng, 4, 400, 30, signal=3)
    unseen = np.arange(400) % 4 == np.arange(400) // 4 % 4
    rows[unseen] = l2_normalize(
        rng.normal(size=(100, 30))
    )  # on new videos the features say nothing
    trainer = SvmTrainer(labels, np.arange(400) // 7 % 3, Svm(), unseen)
    _, held_out = train_classifier({"fisher": rows}, trainer)
    assert len(held_out["early"]) == 100
    assert held_out["early"].max(1).mean() < 0.4


def test_the_paired_interval_is_the_normal_one_and_counts_a_group_once():
    gains = np.random.default_rng(0).choice([-1, 0, 0, 0, 1, 1], 600)
    half = 1.96 * gains.std() / 600**0.5
    expected = pytest.approx((gains.mean() - half, gains.mean() + half), abs=0.15 * half)
    assert paired_interval([gains], [np.arange(600)]) == expected
    assert paired_interval([gains.repeat(4)] * 3, [np.arange(600).repeat(4)] * 3) == expected


def test_an_accuracys_interval_is_wilsons_for_independent_videos():
    correct = np.random.default_rng(0).integers(2, size=200)
    expected = pytest.approx(wilson_interval(correct.mean(), 200), abs=0.002)
    assert accuracy_interval([correct], [np.arange(200)]) == expected
    assert accuracy_interval([correct], [np.zeros(200, int)]) == expected


@pytest.mark.parametrize("right", [1, 20, 29])
def test_more_cuts_of_the_same_recordings_do_not_narrow_an_interval(right):
    correct, groups = (np.arange(30) < right).astype(int), np.arange(30)
    expected = pytest.approx(accuracy_interval([correct], [groups]), abs=0.005)
    assert accuracy_interval([correct.repeat(5)] * 3, [groups.repeat(5)] * 3) == expected


def test_one_more_right_answer_never_lowers_the_interval_near_the_top():
    groups = np.arange(60) % 6
    lows = [accuracy_interval([np.arange(60) < right], [groups])[0] for right in range(54, 61)]
    assert lows == sorted(lows)


@pytest.mark.parametrize("people", [3, 6, 20])
def test_the_interval_covers_the_accuracy_on_new_people(monkeypatch, people):
    monkeypatch.setattr("models.classifiers.metrics._RESAMPLES", 100)
    rng, groups, covered = np.random.default_rng(people), np.arange(people).repeat(20), []
    for _ in range(200):
        correct = rng.random(len(groups)) < rng.beta(3, 1, people)[groups]  # 75% on average
        low, high = accuracy_interval([correct], [groups])
        covered.append(low <= 0.75 <= high)
    assert np.mean(covered) > 0.9


@pytest.mark.parametrize("loss", ["hinge", "squares"])
@pytest.mark.parametrize("sizes", [(40, 3), (18, 3, 3), (30, 30, 30, 4, 4)])
def test_rare_classes_are_predicted(sizes, loss):
    rows, labels = blobs(np.random.default_rng(0), len(sizes), 200 * len(sizes), 1000, signal=0.2)
    train = np.concatenate([np.flatnonzero(labels == k)[:size] for k, size in enumerate(sizes)])
    test = np.setdiff1d(np.arange(len(labels)), train)
    trainer = SvmTrainer(labels[train], np.arange(len(train)) % 3, Svm(loss=loss))
    classifier, _ = train_classifier({"fisher": rows[train]}, trainer)
    predicted = classifier.probabilities({"fisher": rows[test]}, "early").argmax(1)
    assert min(np.mean(predicted[labels[test] == k] == k) for k in range(len(sizes))) > 0.5


def test_a_class_with_one_video_does_not_swamp_the_others():
    rows, labels = blobs(np.random.default_rng(0), 20, 1000, 300, signal=0.25)
    train = np.append(np.flatnonzero(labels[:500] > 0), np.argmax(labels == 0))
    trainer = SvmTrainer(labels[train], np.arange(len(train)) % 3, Svm())
    classifier, _ = train_classifier({"fisher": rows[train]}, trainer)
    predicted = classifier.probabilities({"fisher": rows[500:]}, "early").argmax(1)
    assert np.mean(predicted[labels[500:] > 0] == 0) < 0.02


@pytest.mark.parametrize(
    ("sizes", "grouped"), [((20, 20), 19), ((20, 20), 16), ((40, 5), 5)], ids=str
)
def test_a_class_that_is_mostly_one_group_is_neither_lost_nor_favoured(sizes, grouped):
    rows, labels = blobs(np.random.default_rng(0), 2, 600, 300, signal=0.25)
    train = np.concatenate([np.flatnonzero(labels == k)[:size] for k, size in enumerate(sizes)])
    groups = np.minimum(np.arange(len(train)), len(train) - grouped)
    folds = np.array(assign_folds(labels[train].tolist(), groups.tolist(), 3, 0))
    classifier, _ = train_classifier(
        {"fisher": rows[train]}, SvmTrainer(labels[train], folds, Svm())
    )
    predicted = classifier.probabilities({"fisher": rows[200:]}, "early").argmax(1)
    assert min(np.mean(predicted[labels[200:] == k] == k) for k in range(2)) > 0.8


def test_calibration_undoes_the_shift_that_each_folds_sizes_cause():
    rng, sizes = np.random.default_rng(0), np.array([3000, 600, 300])
    labels = np.arange(3).repeat(sizes)
    fold_sizes = np.array([[20, 6, 1], [25, 2, 3]])[np.arange(len(labels)) % 2]

    def shift(sizes):
        return 0.5 * sizes / sizes.sum(-1, keepdims=True) + 0.2 * np.log(sizes)

    fair = np.eye(3)[labels] + rng.normal(0, 0.5, (len(labels), 3))
    offsets, inverse, held_out = calibrate(fair + shift(fold_sizes), labels, fold_sizes, sizes)
    assert np.ptp(offsets + shift(sizes)) < 0.1
    assert inverse == pytest.approx(1 / 0.5**2, rel=0.1)  # Bayes' rule for Gaussians
    np.testing.assert_allclose(held_out, softmax(4 * fair), atol=0.1)


def test_one_video_a_class_still_trains():
    descriptors = {"fc6": np.eye(2), "conv5": np.eye(2)}
    classifier, held_out = train_classifier(
        descriptors, SvmTrainer(np.arange(2), np.zeros(2), Svm())
    )
    assert not len(held_out["early"])
    assert classifier.probabilities(descriptors, "late").argmax(1).tolist() == [0, 1]


def test_sharpness_and_mixture_recover_what_made_the_labels():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(2, 5000, 4))

    def draw(probabilities):
        return (probabilities.cumsum(1) < rng.random((5000, 1))).sum(1)

    assert fit_inverse_temperature(first, draw(softmax(3 * first))) == pytest.approx(3, rel=0.1)
    parts = [softmax(3 * first), softmax(3 * second)]
    product = parts[0] ** 0.4 * parts[1] ** 0.9
    product /= product.sum(1, keepdims=True)
    np.testing.assert_allclose(fuse_streams(parts, np.array([0.4, 0.9])), product)
    np.testing.assert_allclose(fit_stream_weights(parts, draw(product)), [0.4, 0.9], rtol=0.1)
    np.testing.assert_allclose(
        fit_mixture(parts, draw(0.3 * parts[0] + 0.7 * parts[1])), [0.3, 0.7], atol=0.03
    )


@pytest.mark.parametrize("seed", range(10))
def test_folds_keep_groups_whole_and_classes_even(seed):
    rng = np.random.default_rng(seed)
    labels, groups = rng.integers(0, 4, 200).tolist(), rng.integers(0, 30, 200).tolist()
    folds = assign_folds(labels, groups, 5, seed)
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    assert set(folds) == set(range(5))
    assert folds == assign_folds(labels, groups, 5, seed)

    counts = np.zeros((4, 5))
    np.add.at(counts, (labels, assign_folds(labels, range(200), 5, seed)), 1)
    assert np.ptp(counts, axis=1).max() <= 1


@pytest.mark.parametrize("seed", range(10))
def test_joined_groups_are_the_connected_components(seed):
    first, second = np.random.default_rng(seed).integers(0, 40, (2, 40))
    linked = (first[:, None] == first) | (second[:, None] == second)
    for _ in range(6):
        linked = linked @ linked
    joined = np.array(join_groups(first.tolist(), second.tolist(), [""] * 40))
    np.testing.assert_array_equal(joined[:, None] == joined, linked)


def test_metrics_agree_with_other_libraries():
    truth, predicted = np.random.default_rng(0).integers(0, 5, (2, 80))
    ours = mean_class_accuracy(confusion_matrix(truth, predicted, 6))  # one class is never tested
    assert ours == pytest.approx(balanced_accuracy_score(truth, predicted))
    expected = binomtest(30, 80).proportion_ci(method="wilson")
    assert wilson_interval(30 / 80, 80) == pytest.approx(tuple(expected), abs=1e-6)
    errors = depth_errors(np.array([2.2, 2, 9]), np.array([2, 4, 0]))
    assert list(errors.values()) == pytest.approx([0.3, (4.04 / 2) ** 0.5, 0.5])
