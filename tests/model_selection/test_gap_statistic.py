"""`has_structure` on structureless data and on very few rows."""

import numpy as np
import pytest

from kmeans_fast import sweep


@pytest.mark.parametrize("shape", [(25, 2), (60, 1), (60, 300), (400, 2), (400, 9), (3000, 3)])
@pytest.mark.parametrize("kind", ["random", "standard_normal"])
@pytest.mark.parametrize("is_anisotropic", [False, True])
def test_noise_has_no_structure(shape, kind, is_anisotropic):
    rng = np.random.default_rng(shape)
    X = getattr(rng, kind)(shape)
    if is_anisotropic:
        X = X * rng.lognormal(size=shape[1]) @ np.linalg.qr(rng.normal(size=(shape[1],) * 2))[0]
    result = sweep(X, random_state=0)
    assert result.has_structure is False
    assert result.best_k in result.ks
    assert "structureless" in result.reason


def test_nine_rows_can_have_structure():
    result = sweep([[0], [1], [2], [20], [21], [22], [40], [41], [42]], random_state=0)
    assert (result.best_k, result.has_structure, result.ks[-1]) == (3, True, 9)


def test_weights_and_normalization_add_no_structure():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    assert not sweep(X, random_state=0, sample_weight=rng.lognormal(size=200)).has_structure
    assert not sweep(X, random_state=0, metric="cosine").has_structure


@pytest.mark.parametrize("correlation", [0, 0.9])
@pytest.mark.parametrize("kind", ["skewed", "strongly skewed", "left-skewed", "ratings"])
def test_one_skewed_or_correlated_cloud_has_no_structure(kind, correlation):
    rng = np.random.default_rng(0)
    normal = correlation * rng.normal(size=(400, 1))
    normal = normal + np.sqrt(1 - correlation**2) * rng.normal(size=(400, 4))
    X = {
        "skewed": np.exp(0.5 * normal),
        "strongly skewed": np.exp(1.5 * normal),
        "left-skewed": -np.exp(normal),
        "ratings": (normal + 3).round().clip(1, 5),
    }[kind]
    result = sweep(X, range(2, 6), 0)
    assert not result.has_structure
    assert result.reason.startswith("No k is clear")


def test_skewed_groups_have_structure():
    X = np.random.default_rng(0).lognormal(2 * (np.arange(400) % 2)[:, None], 0.4, (400, 3))
    assert sweep(X, range(2, 6), 0).has_structure
