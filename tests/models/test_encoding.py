import numpy as np
import pytest
import torch

from configs import settings
from models.encoders.encoder import l2_normalize
from models.encoders.vlad import Vlad, fit_codebook, latent_concepts


def test_the_pyramid_equals_adaptive_max_pooling():
    conv5 = np.random.default_rng(0).random((3, 16, 7, 7)).astype(np.float16)
    levels = [
        torch.nn.functional.adaptive_max_pool2d(torch.from_numpy(conv5).float(), side).flatten(2)
        for side in (6, 3, 2, 1)
    ]
    expected = torch.cat(levels, dim=2).transpose(1, 2).reshape(150, 16)
    np.testing.assert_array_equal(latent_concepts(conv5), expected)


@pytest.mark.parametrize("seed", range(4))
def test_pca_whitens_and_vlad_equals_the_slow_version(seed):
    rng = np.random.default_rng(seed)
    concepts = (rng.normal(size=(900, 20)) @ rng.normal(size=(20, 20)) + 3).astype(np.float32)
    codebook = Vlad(*fit_codebook(concepts, settings.Codebook(dimensions=6, centers=12), seed))
    points = (concepts - codebook.mean) @ codebook.projection
    np.testing.assert_allclose(np.cov(points.T, bias=True), np.eye(6), atol=1e-3)
    leading = np.linalg.svd(concepts - concepts.mean(0), full_matrices=False)[2][:6]
    np.testing.assert_allclose(
        leading.T @ leading @ codebook.projection, codebook.projection, atol=1e-3
    )

    hard, soft = np.zeros((2, 12, 6))
    for point in points[:9]:
        residuals = point - codebook.centers
        distances = (residuals**2).sum(axis=1)
        nearest = np.argsort(distances)
        hard[nearest[:3]] += residuals[nearest[:3]]
        leads = distances[nearest[6]] - distances[nearest[:6]]
        soft[nearest[:6]] += 3 * leads[:, None] / leads.sum() * residuals[nearest[:6]]
    expected = np.concatenate([row / (np.linalg.norm(row) + 6**0.5) for row in soft])
    np.testing.assert_allclose(codebook.vlad(concepts[:9], 3), l2_normalize(expected), atol=1e-3)

    # A codebook from before 0.4 is stored as these three arrays alone.
    old = Vlad.from_arrays({n: codebook.arrays[n] for n in ("mean", "projection", "centers")})
    expected = np.concatenate([row / (np.linalg.norm(row) or 1) for row in hard])
    np.testing.assert_allclose(old.vlad(concepts[:9], 3), l2_normalize(expected), atol=1e-5)


def test_the_centres_cover_every_cluster():
    rng = np.random.default_rng(0)
    means = 10 * np.eye(9, dtype="f")
    concepts = means.repeat(200, axis=0) + rng.standard_normal((1800, 9), "f")
    mean, projection, centers = fit_codebook(concepts, settings.Codebook(dimensions=8), 0)
    distances = np.linalg.norm(((means - mean) @ projection)[:, None] - centers, axis=2)
    assert distances.min(axis=0).max() < 1.5  # Clusters are 4 apart, and no centre lies between.
    assert np.bincount(distances.argmin(axis=0), minlength=9).min() > 10


def test_the_default_descriptors_have_the_papers_sizes_and_unit_length():
    rng = np.random.default_rng(0)
    conv5, fc6 = rng.random((30, 512, 7, 7), np.float32), rng.random((30, 4096), np.float32)
    codebook = Vlad(*fit_codebook(latent_concepts(conv5), settings.Codebook(), 0))
    described = codebook.transform({"fc6": fc6, "conv5": conv5}, settings.Settings())
    assert {name: len(row) for name, row in described.items()} == {"fc6": 4096, "conv5": 16384}
    for row in described.values():
        assert np.linalg.norm(row.astype(float)) == pytest.approx(1, abs=1e-3)
    mean = fc6.mean(0)
    np.testing.assert_allclose(described["fc6"], mean / np.linalg.norm(mean), rtol=1e-3)


def test_a_blank_videos_rounding_errors_are_not_scaled_up():
    concepts = np.random.default_rng(0).standard_normal((4000, 16), "f")
    concepts[::3] = 1
    codebook = Vlad(*fit_codebook(concepts, settings.Codebook(), 0))
    first, second = (codebook.vlad(np.full((50, 16), v, "f"), 5) for v in (1, 1.00001))
    assert np.linalg.norm(first - second) < 0.01


def test_identical_descriptors_give_a_usable_codebook():
    codebook = Vlad(*fit_codebook(np.ones((100, 16), np.float32), settings.Codebook(), 0))
    assert np.isfinite(codebook.vlad(np.zeros((50, 16), np.float32), 5)).all()
