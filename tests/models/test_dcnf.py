import numpy as np
import pytest
import torch
from scipy.stats import multivariate_normal

from models.depth.dcnf import most_likely, negative_log_likelihood
from models.depth.eigen import scale_invariant_loss
from models.depth.superpixels import neighbours, slic


def field(seed, count=9):
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.random((count, count)) * (rng.random((count, count)) < 0.4), 1)
    return rng.normal(size=count), rng.normal(size=count), 5 * (upper + upper.T)


def energy(depth, unary, similarity):
    """As the paper writes it: a term for each superpixel, and one for each ordered pair."""
    pairs = [r * (depth[p] - depth[q]) ** 2 / 2 for (p, q), r in np.ndenumerate(similarity)]
    return ((depth - unary) ** 2).sum() + sum(pairs)


def batch(*arrays):
    return (torch.from_numpy(array)[None] for array in arrays)


@pytest.mark.parametrize("seed", range(4))
def test_the_closed_form_is_a_dense_solve_and_has_the_least_energy(seed):
    _, unary, similarity = field(seed)
    found = most_likely(*batch(unary, similarity))[0].numpy()
    dense = np.linalg.solve(np.eye(9) + np.diag(similarity.sum(1)) - similarity, unary)
    np.testing.assert_allclose(found, dense)
    least = energy(found, unary, similarity)
    assert all(energy(found + step, unary, similarity) > least for step in 1e-3 * np.eye(9))


@pytest.mark.parametrize("seed", range(4))
def test_the_likelihood_is_the_gaussian_whose_exponent_is_the_energy(seed):
    depth, unary, similarity = field(seed)
    inverse = np.linalg.inv(np.eye(9) + np.diag(similarity.sum(1)) - similarity)

    def ours(values):
        return float(negative_log_likelihood(*batch(values, np.ones(9), unary, similarity)))

    expected = -multivariate_normal(inverse @ unary, inverse / 2).logpdf(depth)
    assert ours(depth) == pytest.approx(expected)
    difference = energy(depth, unary, similarity) - energy(unary, unary, similarity)
    assert ours(depth) - ours(unary) == pytest.approx(difference)


def test_superpixels_follow_an_edge_that_the_grid_does_not():
    rows, columns = np.mgrid[:40, :60]
    is_red = columns > 0.6 * rows + 17
    image = torch.tensor(np.stack([is_red, 0 * is_red, ~is_red]), dtype=torch.float32)[None]
    labels = slic(image, 5, 7).view(1, 40, 60)
    assert not set(labels[0].numpy()[is_red]) & set(labels[0].numpy()[~is_red])
    assert len(labels.unique()) >= 28  # one that began astride the edge may end empty

    expected = np.zeros((35, 35))
    for (row, column), label in np.ndenumerate(labels[0, :-1, :-1]):
        for other in labels[0, row + 1, column], labels[0, row, column + 1]:
            expected[label, other] = expected[other, label] = label != other
    assert (neighbours(labels, 35)[0].numpy() >= expected).all()
    assert neighbours(labels, 35).sum() <= expected.sum() + 4  # of the last row and column


def test_eigens_loss_equals_its_formula_and_ignores_unknown_pixels():
    rng = np.random.default_rng(0)
    predicted, truth = rng.normal(size=(5, 6)), rng.uniform(1, 5, (5, 6))
    d = predicted - np.log(truth)
    expected = (
        (d**2).mean() - d.mean() ** 2 / 2 + sum((np.diff(d, axis=a) ** 2).mean() for a in (0, 1))
    )
    padded = batch(np.pad(predicted, 2, constant_values=9), np.pad(truth, 2))
    assert float(scale_invariant_loss(*padded)) == pytest.approx(expected)
