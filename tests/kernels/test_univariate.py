"""The dynamic program for one column."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from helpers.instruction_sets import assert_same_on_all_instruction_sets
from helpers.univariate import compute_inertia, compute_optimal_inertias

DISTRIBUTIONS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "heavy_tailed": lambda rng, n: rng.standard_cauchy(n) ** 3,
    "duplicates": lambda rng, n: rng.integers(40, size=n) * 1.0,
    "equally_spaced": lambda rng, n: np.arange(n) * 1.0,
    "offset": lambda rng, n: 1e9 + rng.normal(size=n),
    "distant_groups": lambda rng, n: 1e9 * rng.integers(-1, 2, n) + rng.normal(size=n),
    "outlier": lambda rng, n: np.r_[-1e30, rng.normal(size=n - 1)],
}


@settings(max_examples=80)
@given(
    st.sampled_from(list(DISTRIBUTIONS)),
    st.sampled_from([1, 2, 5, 31, 32, 33, 64, 97, 200, 333]),
    st.sets(st.integers(1, 70), min_size=1, max_size=5).map(sorted),
    st.sampled_from([None, 1, 15]),
    st.integers(0, 2**32),
)
def test_inertia_is_optimal(kernels, distribution, n, ks, weight_exponent, seed):
    rng = np.random.default_rng(seed)
    values, weights = DISTRIBUTIONS[distribution](rng, n), None
    if weight_exponent:
        weights = rng.random(n) ** weight_exponent * (np.arange(n) % 5 != 3)
    optimizer = kernels.UnivariateOptimizer(values, weights, 2)
    expected = compute_optimal_inertias(values, weights, ks[-1])
    rounding = n * np.spacing(1e9) ** 2 if distribution in ("offset", "distant_groups") else 1e-25
    for k, swept in zip(ks, optimizer.sweep_centers(ks), strict=True):
        assert_array_equal(swept, optimizer.sweep_centers([k])[0])
        for centers in (swept, optimizer.compute_centers(k)):
            assert centers.shape == (k, 1)
            inertia = compute_inertia(values, weights, centers)
            assert_allclose(inertia, expected[k - 1], 1e-10, rounding)


@pytest.mark.parametrize("k", [7, 40, 300])
def test_equally_spaced_values_get_equal_clusters(kernels, k):
    size = 9000 // k  # several tasks; 300 clusters need two levels of checkpoints
    values = np.arange(k * size) * 1.0
    centers = kernels.UnivariateOptimizer(values, None, 2).compute_centers(k).ravel()
    assert_allclose(centers, values.reshape(k, size).mean(axis=1), rtol=1e-13)


@pytest.mark.parametrize("distribution", ["normal", "equally_spaced"])
def test_centers_do_not_depend_on_threads_or_instruction_set(kernels, distribution):
    values = np.sort(DISTRIBUTIONS[distribution](np.random.default_rng(0), 7001))

    def compute_centers(kernels, n_threads=1):
        return kernels.UnivariateOptimizer(values, None, n_threads).compute_centers(19)

    assert_array_equal(compute_centers(kernels, 3), compute_centers(kernels))
    assert_same_on_all_instruction_sets(compute_centers)


@given(st.sampled_from(list(DISTRIBUTIONS)), st.integers(1, 40), st.integers(0, 2**32))
def test_labels_are_nearest_with_ties_to_the_lowest_index(kernels, distribution, k, seed):
    rng = np.random.default_rng(seed)
    values, weights = np.r_[DISTRIBUTIONS[distribution](rng, 99), 1e25], rng.random(100)
    centers = np.sort(rng.choice(values[:-1], k))[:, None]
    labels, cluster_weights, inertias = kernels.label_column(values, weights, centers)
    sq_distances = (values - centers) ** 2
    assert_array_equal(labels, sq_distances.argmin(axis=0))
    assert_allclose(cluster_weights, np.bincount(labels, weights, k))
    assert_allclose(inertias, np.bincount(labels, weights * sq_distances.min(axis=0), k))


def test_values_without_weight_are_rejected(kernels):
    with pytest.raises(ValueError, match="positive weight"):
        kernels.UnivariateOptimizer(np.zeros(3), np.zeros(3), 1)
