"""Each of the paper's equations against a direct computation, and the training around them."""

import math

import numpy as np
import pytest
import torch

from configs.loading import load_settings
from configs.settings import Prnn as Options
from models.prnn import equations
from models.prnn.examples import Example, center_on_hip, make_batch, smooth
from models.prnn.inputs import Region
from models.prnn.network import Prnn, StreamingPredictor
from models.prnn.objectives import Learning, Pretraining, Refining
from models.prnn.training import PrnnTrainer, start_from_skeletons
from tests.sensor_support import TINY_PRNN, recording

CPU = torch.device("cpu")
OPTIONS = load_settings("", TINY_PRNN).prnn
CLASSES = 3


def examples(seed, count=4):
    rng = np.random.default_rng(seed)
    made = [
        Example(
            rng.uniform(-1, 1, (frames, 3, 16, 16)).astype(np.float16),
            rng.uniform(-1, 1, (frames, 6, 2)),
            rng.normal(size=(frames, 9)) + 2 * (index % CLASSES),
            index % CLASSES,
        )
        for index, frames in enumerate(rng.integers(2, 9, count))
    ]
    made[0].positions[1] = made[0].points[1] = np.nan
    return made


def built(kind, size, options=OPTIONS):
    torch.manual_seed(0)
    return kind(Prnn(options, CLASSES), size).eval()


def alone(network, example, embed=lambda features: features):
    """One sequence's hidden states, with no batch and no padding."""
    features = network.encoder(network.channels(torch.tensor(example.images).float()))
    return network.lstm(embed(features))[0]


def softmax(scores):
    powers = [math.exp(score) for score in scores]
    return [power / sum(powers) for power in powers]


def random_latent_inputs(seed):
    rng = np.random.default_rng(seed)
    scores, bridging = rng.normal(size=(9, 4)), rng.dirichlet(np.ones(4), 4)
    return torch.tensor(scores), torch.tensor(bridging), torch.tensor(rng.integers(0, 4, 9))


def test_the_default_has_the_papers_sizes():
    with torch.device("meta"):
        network = Prnn(Options(), 20)
        assert network.encoder.forward(torch.empty(2, 1, 224, 224)).shape == (2, 1000)
    assert network.encoder[-2].in_features == 7 * 7 * 512
    assert (network.lstm.num_layers, network.lstm.hidden_size) == (2, 1000)


@pytest.mark.parametrize("seed", range(3))
@torch.no_grad()
def test_equation_1(seed):
    objective, sequences, losses = built(Pretraining, 9), examples(seed), []
    w7, b7, we = *objective.from_depth.parameters(), objective.from_joints.weight
    for example in sequences:
        joints = torch.tensor(np.nan_to_num(example.points)).float()

        def embed(features, joints=joints):
            pairs = zip(features, joints, strict=True)
            return torch.stack([torch.tanh(w7 @ x + we @ e + b7) for x, e in pairs])

        scores = objective.network.classes(alone(objective.network, example, embed)[-1])
        losses.append(-math.log(softmax(scores)[example.label]))
    loss, _ = objective(make_batch(sequences, 1, CPU))
    assert loss.item() == pytest.approx(np.mean(losses), rel=1e-4)


@pytest.mark.parametrize("tanh", [False, True])
@pytest.mark.parametrize("seed", range(3))
@torch.no_grad()
def test_equation_2_reads_each_own_last_frame_and_skips_missing_joints(seed, tanh):
    options = load_settings("", f"{TINY_PRNN} prnn.network.output_tanh={tanh}").prnn
    objective, sequences, total = built(Learning, 6, options), examples(seed), 0
    for example in sequences:
        hidden = alone(objective.network, example)
        scores = objective.network.classes(hidden[-1])
        total -= math.log(softmax(scores.tanh() if tanh else scores)[example.label])
        for state, truth in zip(hidden, example.positions, strict=True):
            if not np.isnan(truth).any():
                predicted = objective.joints(state).view(6, 2).numpy()
                total += 0.1 * ((predicted - truth) ** 2).sum() / 6
    loss, _ = objective(make_batch(sequences, 1, CPU))
    assert loss.item() == pytest.approx(total / len(sequences), rel=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_equations_3_4_and_6(seed):
    scores, bridging, labels = random_latent_inputs(seed)
    joint = np.array(
        [
            [p * bridging[k, g].item() for k, p in enumerate(softmax(row))]
            for row, g in zip(scores, labels, strict=True)
        ]
    )
    likelihood = equations.log_likelihood(scores, bridging, labels)
    np.testing.assert_allclose(likelihood, np.log(joint.sum(1)))
    latent = equations.latent_pi(scores, bridging, labels)
    np.testing.assert_allclose(latent, joint / joint.sum(1, keepdims=True))
    expected = [
        [latent[labels == g, k].sum() / latent[:, k].sum() for g in range(4)] for k in range(4)
    ]
    updated = equations.bridging_matrix(latent, labels)
    np.testing.assert_allclose(updated, expected, atol=1e-6)
    assert equations.log_likelihood(scores, updated, labels).sum() > likelihood.sum()  # as EM must


@pytest.mark.parametrize("seed", range(3))
@torch.no_grad()
def test_equation_5_through_the_whole_network(seed):
    overrides = "prnn.refining.alpha=1 prnn.refining.beta=0.7 prnn.refining.target=switched"
    objective = built(Refining, 6, load_settings("", f"{TINY_PRNN} {overrides}").prnn)
    objective.bridging.copy_(torch.tensor(np.random.default_rng(seed).dirichlet([1] * 3, 3)))
    sequences, total = examples(seed), 0
    for example in sequences:
        hidden, label = alone(objective.network, example), example.label
        moments = np.linspace(0, len(hidden) - 1, objective.options.frames)
        tracks = [np.interp(moments, range(len(hidden)), row) for row in objective.joints(hidden).T]
        secondary = softmax(objective.secondary(torch.tensor(np.array(tracks).T).float().flatten()))
        latent = np.array(secondary) * objective.bridging[:, label].numpy()
        total -= latent / latent.sum() @ np.log(softmax(objective.network.classes(hidden[-1])))
        total -= 0.7 * math.log(secondary[label])
    loss, _ = objective(make_batch(sequences, 1, CPU))
    assert loss.item() == pytest.approx(total / len(sequences), rel=1e-4)


def test_both_readings_of_the_disturbed_label():
    torch.manual_seed(0)
    latent, alpha = torch.tensor([0.1, 0.2, 0.3, 0.4]), 0.4
    many, labels = latent.repeat(40_000, 1), torch.full((40_000,), 2)
    masked = equations.disturbed_target(many, labels, alpha, "masked")
    assert ((masked > 0).sum(1) == 1).all()
    chances = torch.tensor([alpha / 4, alpha / 4, 1 - 3 * alpha / 4, alpha / 4])
    torch.testing.assert_close(masked.mean(0), latent * chances, atol=0.003, rtol=0)
    switched = equations.disturbed_target(many, labels, alpha, "switched")
    rows, counts = switched.unique(dim=0, return_counts=True)
    torch.testing.assert_close(rows, torch.stack([torch.eye(4)[2], latent]))
    assert counts[1] / 40_000 == pytest.approx(alpha, abs=0.01)


@torch.no_grad()
def test_frame_by_frame_equals_the_whole_sequence():
    objective, sequences = built(Learning, 0), examples(0)
    _, scores = objective(make_batch(sequences, 1, CPU))
    for example, expected in zip(sequences, scores.softmax(1), strict=True):
        predictor = StreamingPredictor(objective.network)
        *_, last = (predictor.predict([image]) for image in example.images)
        np.testing.assert_allclose(last[0], expected, atol=1e-5)


def test_smoothing_fits_parabolas_and_never_crosses_a_gap():
    track = np.random.default_rng(0).normal(size=(20, 2, 2))
    track[9:11, 0] = track[14, 0] = np.nan
    smoothed = smooth(track, 5)
    np.testing.assert_array_equal(np.isnan(smoothed), np.isnan(track))
    for joint, first, at in ((0, 2, 4), (0, 4, 8), (1, 7, 9)):
        window = range(first, first + 5)
        parabola = np.polyfit(window, track[window, joint, 1], 2)
        assert smoothed[at, joint, 1] == pytest.approx(np.polyval(parabola, at))
    np.testing.assert_array_equal(smoothed[11:14, 0], track[11:14, 0])


def test_joints_about_the_hip_ignore_place_and_unit():
    points = np.random.default_rng(0).normal(size=(5, 4, 3))
    moved = 1000 * points + np.arange(5)[:, None, None]
    centred = center_on_hip(points, points[:, 2])
    np.testing.assert_allclose(center_on_hip(moved, moved[:, 2]), centred, atol=1e-9)
    assert not centred[:, 6:9].any()


@pytest.mark.parametrize("seed", range(8))
def test_a_joint_stays_on_its_limb_through_cropping_and_augmentation(seed):
    depth = recording(seed, "raise")[0][0].astype(np.float32)
    depth[20:23, 36:39] = 1500
    region = Region.of(depth, crop=bool(seed % 2))
    position = region.positions(np.array([[[37.5 / 64, 21.5 / 48]]]))
    example = Example(region.image(depth, 64)[None, None], position, np.zeros((1, 0)), 0)
    batch = make_batch([example], 1, CPU, augment=1, rng=np.random.default_rng(seed))
    image = batch.images[0][0, 0]
    brightest = (image > image.max() - 0.2).nonzero().float().mean(0).flip(0)
    torch.testing.assert_close(
        (brightest + 0.5) / 32 - 1, batch.positions[0, 0, 0], atol=0.03, rtol=0
    )


def training(epochs=4, overrides="", finish=0):
    options = load_settings("", f"{TINY_PRNN} {overrides}").prnn
    sides = examples(0, 9), examples(1, 6)
    return PrnnTrainer(
        built(Refining, 6), *sides, options, epochs=epochs, finish=finish, seed=[0], device=CPU
    )


@pytest.mark.parametrize("finish", [0, 2, 3])
def test_a_restored_training_equals_an_unbroken_one(finish):
    unbroken, resumed = (training(4 - finish, finish=finish) for _ in range(2))
    for _ in range(2):
        unbroken.run_epoch()
    resumed.restore(unbroken.state())
    for each in (unbroken, resumed, resumed, unbroken):
        each.run_epoch()
    np.testing.assert_equal(resumed.state(), unbroken.state())
    assert resumed.is_done


def test_early_stopping_keeps_the_best_epoch():
    run, kept = training(epochs=100, overrides="prnn.training.patience=3"), []
    while not run.is_done:
        run.run_epoch()
        kept.append(run.state()["average"])
    assert run.epoch == run.best_epoch + 3 < 100
    accuracies = run.curves["validation_accuracy"]
    assert accuracies[run.best_epoch - 1] == max(accuracies)
    np.testing.assert_equal(run.best, kept[run.best_epoch - 1])


def test_only_the_finishing_epochs_learn_from_the_held_out_examples():
    runs = [training(1, finish=1) for _ in range(2)]
    runs[1].held_out[0].images[:] = 0
    for run in runs * 2:
        run.run_epoch()
    np.testing.assert_equal(runs[0].best, runs[1].best)
    assert not np.allclose(*(run.finished["network.classes.weight"] for run in runs))


def test_finishing_goes_on_from_what_the_stage_before_finished():
    run = training(1, finish=1)
    run.finish_from = {"network.classes.bias": np.full(CLASSES, 50, np.float32)}
    while not run.is_done:
        run.run_epoch()
    assert (
        run.best["network.classes.bias"].max() < 1 < 49 < run.finished["network.classes.bias"].min()
    )


def test_the_prior_confuses_the_classes_whose_skeletons_are_alike():
    run = training()
    for example in (*run.examples, *run.held_out):
        example.points[:] = 2 * (example.label == 2) - 1
    start_from_skeletons(run)
    bridging = run.objective.bridging
    torch.testing.assert_close(bridging.sum(1), torch.ones(3))
    assert bridging[0, 1] > 0.3 > bridging[0, 2]
    assert bridging[2].argmax() == 2


def test_encoding_in_chunks_changes_no_gradient_and_keeps_no_activations():
    options = load_settings("", f"{TINY_PRNN} prnn.network.batch_norm=false").prnn
    batch = make_batch(examples(0, 12), 1, CPU)

    def differentiate(chunk_frames):
        torch.manual_seed(0)
        objective, kept = Learning(Prnn(options, CLASSES, chunk_frames), 6), []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t) or t, lambda t: t):
            loss, _ = objective(batch)
        loss.backward()
        first_maps = [each for each in kept if each.shape[1:] == (8, 16, 16)]
        return [weights.grad for weights in objective.parameters()], len(first_maps)

    (whole, kept_whole), (chunked, kept_chunked) = differentiate(None), differentiate(5)
    torch.testing.assert_close(chunked, whole)
    assert (kept_whole, kept_chunked) == (1, 0)


def test_batch_norm_trains_on_the_whole_batch_whatever_the_chunks():
    batch, losses = make_batch(examples(0, 12), 1, CPU), []
    for chunk_frames in (None, 5):
        torch.manual_seed(0)
        losses.append(Learning(Prnn(OPTIONS, CLASSES, chunk_frames), 6)(batch)[0])
    assert losses[0] == losses[1]


@pytest.mark.cuda
def test_the_papers_size_trains_in_12_gb():
    options, rng = Options(), np.random.default_rng(0)
    frames, side = options.input.max_frames, options.input.size
    images = rng.uniform(-1, 1, (frames, 1, side, side)).astype(np.float16)
    longest = [Example(images, np.zeros((frames, 6, 2)), np.zeros((frames, 9)), 0)] * 10
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    objective, cuda = built(Refining, 6, options), torch.device("cuda")
    PrnnTrainer(
        objective, longest * 2, longest, options, epochs=1, seed=[0], device=cuda
    ).run_epoch()
    assert torch.cuda.max_memory_reserved() < 11e9  # CUDA itself takes the rest.


@pytest.mark.cuda
def test_cuda_trains_and_watches():
    sides, cuda = (examples(0, 9), examples(1, 6)), torch.device("cuda")
    run = PrnnTrainer(built(Refining, 6), *sides, OPTIONS, epochs=1, seed=[0], device=cuda)
    start_from_skeletons(run)
    run.run_epoch()
    on_gpu = StreamingPredictor(run.average.network).predict(sides[0][0].images)
    np.testing.assert_allclose(
        StreamingPredictor(run.average.network.cpu()).predict(sides[0][0].images), on_gpu, atol=1e-2
    )
