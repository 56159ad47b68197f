"""Poisson sampling."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal


def draw_uniformly(kernels, start, n_rows, fraction, seed, n_threads=1):
    return kernels.draw_poisson_sample(
        start, n_rows, None, np.array([fraction]), None, None, 0, seed, n_threads
    )


@given(st.integers(0, 30_000), st.integers(0, 2**63))
def test_sample_is_independent_of_blocks_and_threads(kernels, boundary, seed):
    first = draw_uniformly(kernels, 0, boundary, 0.3, seed)
    second = draw_uniformly(kernels, boundary, 30_000 - boundary, 0.3, seed)
    assert_array_equal(np.r_[first, second], draw_uniformly(kernels, 0, 30_000, 0.3, seed, 3))


def test_consecutive_seeds_and_rows_are_independent(kernels):
    first, second = (draw_uniformly(kernels, 0, 200_000, 0.5, seed) for seed in (0, 1))
    for a, b in [(first, second), (first[1:], second[:-1]), (first[1:], first[:-1])]:
        assert (a & b).mean() == pytest.approx(0.25, abs=0.005)


def test_rows_are_drawn_with_their_probabilities(kernels):
    n, per_cluster = 300_000, np.array([0.01, 0.2, 0.05])
    labels = np.arange(n, dtype=np.int32) % 3
    weights, sq_distances = np.array([1.0, 2.0, 0.0])[labels], np.array([0.3, 0.1, 5.0])[labels]
    sq_distances[[0, 3]] = np.inf, np.nan
    is_drawn = kernels.draw_poisson_sample(
        0, n, weights, per_cluster, labels, sq_distances, 2, 7, 2
    )
    assert is_drawn[0] and not is_drawn[3] and not is_drawn[2::3].any()
    assert_allclose(sq_distances[6:9], [0.61, 0.8, 0])
    assert_allclose(is_drawn.reshape(-1, 3).mean(axis=0), [0.61, 0.8, 0], atol=0.005)
