"""The size-constrained assignment kernel, against SciPy's assignment and LP solvers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from helpers.constrained import (
    ROW_KINDS,
    draw_limits,
    draw_rows,
    solve_assignment,
    solve_relaxation,
)
from helpers.instruction_sets import assert_same_on_all_instruction_sets
from helpers.reference import compute_sq_distances

SEEDS = st.integers(0, 2**32 - 1)


def get_shares(assigner, amounts, n_clusters):
    shares = np.eye(n_clusters, dtype=np.int64)[assigner.labels] * amounts[:, None]
    for row, row_shares in assigner.shares.items():
        shares[row] = row_shares
    return shares


def assert_dual_certificate(costs, shares, prices, size_min, size_max):
    """Assert complementary slackness, which proves optimality at any size."""
    sizes, priced = shares.sum(axis=0), costs + prices
    assert ((size_min <= sizes) & (sizes <= size_max)).all()
    assert_array_equal(sizes[prices > 0], size_max[prices > 0])
    assert_array_equal(sizes[prices < 0], size_min[prices < 0])
    losses = priced - priced.min(axis=1, keepdims=True)
    assert losses[shares > 0].max() <= 1e-12 * (costs.max() + np.abs(prices).max())


@pytest.mark.parametrize("kind", ROW_KINDS)
@given(SEEDS, st.sampled_from([1, 1e-100, 3e-7, 1e100]))
def test_every_update_is_optimal(kernels, kind, seed, scale):
    rng = np.random.default_rng(seed)
    n, d, k = rng.integers(1, [40, 6, 10])
    X, *center_sets = (draw_rows(rng, size, d, kind) * scale for size in (n, k, k, k))
    size_min, size_max = draw_limits(rng, rng.multinomial(n, rng.dirichlet(np.ones(k))))
    assigner = kernels.ConstrainedAssigner(X, None, size_min, size_max, 1)
    for centers in center_sets:
        if kind == "outliers":  # the caller must discard prices that dwarf the costs
            assigner.prices[:] = 0
        assigner.update(centers)
        assert assigner.shares == {}
        sizes, costs = np.bincount(assigner.labels, minlength=k), compute_sq_distances(X, centers)
        assert ((size_min <= sizes) & (sizes <= size_max)).all()
        expected = costs[np.arange(n), solve_assignment(costs, size_min, size_max)].sum()
        actual = costs[np.arange(n), assigner.labels].sum()
        assert actual == pytest.approx(expected, rel=1e-12, abs=0)


@pytest.mark.parametrize("kind", ROW_KINDS[:4])
@pytest.mark.parametrize("seed", range(8))
def test_weighted_update_solves_the_linear_program(kernels, kind, seed):
    rng = np.random.default_rng(seed)
    n, d, k = rng.integers(2, [40, 4, 8])
    X, amounts = draw_rows(rng, n, d, kind), rng.integers(0, 50, n) + np.eye(1, n, dtype=int)[0]
    size_min, size_max = draw_limits(rng, rng.multinomial(amounts.sum(), np.full(k, 1 / k)))
    assigner = kernels.ConstrainedAssigner(X, amounts, size_min, size_max, 1)
    for _ in range(2):
        centers = draw_rows(rng, k, d, kind)
        assigner.update(centers)
        shares = get_shares(assigner, amounts, k)
        costs = compute_sq_distances(X, centers)
        assert_array_equal(shares.sum(axis=1), amounts)
        assert_dual_certificate(costs, shares, assigner.prices, size_min, size_max)
        expected = solve_relaxation(costs, amounts, size_min, size_max)
        assert (costs * shares).sum() == pytest.approx(expected)


@pytest.mark.parametrize("kind", ROW_KINDS)
@pytest.mark.parametrize("max_exponent", [0, 1, 40])
@pytest.mark.parametrize(("n", "d", "k"), [(3000, 1, 9), (2000, 2, 37), (600, 19, 150)])
def test_large_problems_end_with_a_dual_certificate(kernels, kind, max_exponent, n, d, k):
    """Amounts that span 12 orders of magnitude would stall a poor choice of tied paths."""
    rng = np.random.default_rng(0)
    X, amounts = draw_rows(rng, n, d, kind), (2.0 ** (rng.random(n) * max_exponent)).astype(int)
    amounts += rng.integers(max_exponent * 9 + 1, size=n)
    size_min = np.full(k, amounts.sum() // k)
    assigner = kernels.ConstrainedAssigner(
        X, amounts if max_exponent else None, size_min, size_min + 1, 2
    )
    for centers in (X[:k] + 3, X[:k]):
        assigner.update(centers)
        shares = get_shares(assigner, amounts, k)
        costs = compute_sq_distances(X, centers)
        assert_array_equal(shares.sum(axis=1), amounts)
        assert_dual_certificate(costs, shares, assigner.prices, size_min, size_min + 1)


@pytest.mark.parametrize("kind", ROW_KINDS[:4])
def test_tied_rows_keep_their_labels_for_the_same_centers(kernels, kind):
    rng = np.random.default_rng(0)
    X, centers, sizes = draw_rows(rng, 700, 3, kind), rng.normal(size=(7, 3)), np.full(7, 100)
    assigner = kernels.ConstrainedAssigner(X, None, sizes, sizes, 1)
    assigner.update(centers)
    expected = assigner.labels.copy()
    assigner.update(centers)
    assert_array_equal(assigner.labels, expected)


def test_infeasible_limits_raise(kernels):
    assigner = kernels.ConstrainedAssigner(np.eye(3), None, np.zeros(2, int), np.ones(2, int), 1)
    with pytest.raises(ValueError, match="infeasible"):
        assigner.update(np.eye(2, 3))


@pytest.mark.parametrize("kind", ["normal", "inexact lattice"])
def test_instruction_set_changes_no_bit(kind):
    def compute_arrays(kernels):
        rng = np.random.default_rng(0)
        X, amounts = draw_rows(rng, 1500, 11, kind), rng.integers(1, 5, 1500)
        size_min = np.full(21, amounts.sum() // 22)
        assigner = kernels.ConstrainedAssigner(X, amounts, size_min, size_min + 12, 2)
        assigner.update(X[:21])
        assigner.update(X[21:42])
        return get_shares(assigner, amounts, 21), assigner.prices

    assert_same_on_all_instruction_sets(compute_arrays)
