from copy import deepcopy

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from configs.errors import Depth2ActionError
from configs.settings import Schedule
from models.backbones.extractor import activations, adapt_to_flow
from models.runtime import choose_runtime
from models.training.crops import TEN_CROPS, random_crop
from models.training.network import ClassifierNetwork
from models.training.trainer import Trainer

SCHEDULE = Schedule(learning_rate=0.01, steps=4, decay_every=2, batch_size=6, dropout=(0, 0))
CPU = choose_runtime("cpu", "fp32", cores=1)


class Trunk(nn.Module):
    width = 5

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv2d(3, 4, 3), nn.Conv2d(4, 5, 3)
        self.fc7 = nn.Linear(5, 5)

    def forward(self, images):
        maps = self.second(self.first(images).relu())
        return maps.mean(dim=(2, 3)), maps


@pytest.fixture
def network():
    torch.manual_seed(0)
    return ClassifierNetwork(Trunk(), 3)


def batch(step):
    rng = np.random.default_rng(step)
    return rng.random((6, 1, 8, 8), np.float32), rng.integers(3, size=6)


def take(trainer, steps, parts=1):
    for step in steps:
        pieces = zip(*(np.array_split(each, parts) for each in batch(step)), strict=True)
        trainer.step(step, pieces, parts)


def test_parts_of_a_batch_add_up_to_plain_sgd_with_its_schedule(network):
    plain = deepcopy(network)
    take(Trainer(network, SCHEDULE, CPU, 0), range(4), parts=4)
    momentum = {name: 0 for name, _ in plain.named_parameters()}
    for step, rate in enumerate([0.01, 0.01, 0.001, 0.001]):
        inputs, labels = map(torch.from_numpy, batch(step))
        plain.zero_grad()
        functional.cross_entropy(plain(inputs), labels).backward()
        for name, weights in plain.named_parameters():
            momentum[name] = 0.9 * momentum[name] + weights.grad + 0.0005 * weights.data
            weights.data -= rate * (10 if name.startswith("last") else 1) * momentum[name]
    torch.testing.assert_close(network.state_dict(), plain.state_dict(), atol=1e-7, rtol=1e-5)


def test_dropout_does_not_depend_on_how_a_batch_is_divided():
    def trained(dropout, parts):
        torch.manual_seed(0)
        network = ClassifierNetwork(Trunk(), 3, dropout)
        take(Trainer(network, SCHEDULE, CPU, 0), range(4), parts)
        return network.last.weight

    whole = trained((0.5, 0.3), 1)
    torch.testing.assert_close(trained((0.5, 0.3), 4), whole, atol=1e-7, rtol=1e-5)
    assert not torch.allclose(trained((0, 0), 1), whole, atol=1e-4)


def test_dropout_drops_its_share_and_keeps_the_mean():
    masks = ClassifierNetwork(Trunk(), 3, (0.9, 0.2)).draw_masks(20_000, torch.manual_seed(0))
    np.testing.assert_allclose((masks == 0).float().mean(dim=(0, 2)), [0.9, 0.2], atol=0.01)
    np.testing.assert_allclose(masks.mean(dim=(0, 2)), 1, atol=0.03)


def test_a_resumed_descent_equals_an_unbroken_one_and_frozen_layers_stay():
    schedule = SCHEDULE.model_copy(update={"frozen_layers": 1})

    def fresh():
        torch.manual_seed(0)
        return Trainer(ClassifierNetwork(Trunk(), 3, (0.5, 0.5)), schedule, CPU, 0)

    whole, stopped, resumed = fresh(), fresh(), fresh()
    take(whole, range(4))
    take(stopped, range(2))
    resumed.restore(stopped.state())
    take(resumed, range(2, 4))
    torch.testing.assert_close(
        resumed.network.state_dict(), whole.network.state_dict(), atol=0, rtol=0
    )
    assert torch.equal(whole.network.trunk.first.weight, fresh().network.trunk.first.weight)
    assert not torch.equal(whole.network.trunk.second.weight, fresh().network.trunk.second.weight)


@pytest.mark.parametrize(
    ("device", "precision"),
    [
        ("cpu", "bf16"),
        ("cpu", "fp16"),
        pytest.param("cuda", "auto", marks=pytest.mark.cuda),
    ],
)
def test_mixed_precision_takes_nearly_the_same_steps(network, device, precision):
    start, exact = network.last.weight.detach().clone(), deepcopy(network)
    take(Trainer(exact, SCHEDULE, CPU, 0), range(4))
    take(Trainer(network, SCHEDULE, choose_runtime(device, precision, cores=1), 0), range(4))
    error = (network.last.weight.cpu() - exact.last.weight).norm()
    assert 0 < error < 0.05 * (exact.last.weight - start).norm()


def test_a_first_step_that_overflows_in_fp16_changes_nothing(network):
    before = deepcopy(network.state_dict())
    trainer = Trainer(network, SCHEDULE, choose_runtime("cpu", "fp16", cores=1), 0)
    trainer.scaler = torch.GradScaler("cpu", init_scale=1e30)
    take(trainer, [0])
    torch.testing.assert_close(network.state_dict(), before, atol=0, rtol=0)
    assert not any(momentum.any() for momentum in trainer.state()["momentum"].values())


def test_divergence_is_an_error(network):
    inputs, labels = batch(0)
    with pytest.raises(Depth2ActionError, match="diverged"):
        Trainer(network, SCHEDULE, CPU, 0).step(0, [(inputs * np.nan, labels)], 1)


def test_crops_are_the_published_ones():
    place = np.stack(np.mgrid[:256, :340]).astype(np.float32)
    corners = {tuple(crop.cut(place, 224)[:, 0, 0]) for crop in TEN_CROPS}
    lefts = [(16, 58), (0, 0), (0, 116), (32, 0), (32, 116)]
    assert corners == {(top, left + mirror) for top, left in lefts for mirror in (0, 223)}
    rng = np.random.default_rng(0)
    shapes = {tuple(round(256 * side) for side in random_crop(rng).shape) for _ in range(200)}
    assert len(shapes) == 10
    assert {(256, 224), (169, 192)} <= shapes
    assert (256, 192) not in shapes


def test_a_mirror_turns_rightward_flow_leftward():
    flow = np.full((20, 30, 40), 0.75, np.float32)
    mirrored = TEN_CROPS[-1].cut(flow, 8, slice(0, None, 2))
    assert mirrored[:4, 0, 0].tolist() == [0.25, 0.75, 0.25, 0.75]


@torch.no_grad()
def test_a_widened_network_sees_steady_flow_as_red_and_green():
    torch.manual_seed(0)
    plain = Trunk()
    adapt_to_flow(widened := deepcopy(plain), 10)
    pair = torch.rand(1, 2, 8, 8)
    colors = torch.cat([(pair - 0.5) / 0.06, torch.zeros(1, 1, 8, 8)], dim=1)
    found = activations(widened, pair.repeat(1, 10, 1, 1))[1]
    torch.testing.assert_close(found, plain(colors)[1], atol=1e-4, rtol=0)
