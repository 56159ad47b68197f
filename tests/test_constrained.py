"""`ConstrainedKMeans`."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

from helpers.constrained import (
    ROW_KINDS,
    draw_limits,
    draw_rows,
    run_constrained_lloyd,
    solve_assignment,
    solve_relaxation,
)
from helpers.estimators import BLOBS, SEEDS, assert_same_fit, make_overlapping_blobs
from helpers.reference import compute_sq_distances, find_nearest, is_same_partition
from helpers.storage import as_hdf5, as_memmap
from kmeans_fast import ConstrainedKMeans, KMeans

ignore_empty_clusters = pytest.mark.filterwarnings("ignore:Number of distinct clusters")


@ignore_empty_clusters
@given(st.sampled_from(ROW_KINDS), SEEDS, st.sampled_from([1, 1e-90, 1e90]), st.integers(1, 4))
def test_labels_are_optimal_for_the_centers(kind, seed, scale, max_iter):
    rng = np.random.default_rng(seed)
    n, d, k = rng.integers([8, 1, 1], [50, 5, 9])
    X = draw_rows(rng, n, d, kind) * scale
    size_min, size_max = draw_limits(rng, rng.multinomial(n, rng.dirichlet(np.ones(k))))
    model = ConstrainedKMeans(
        k, size_min=size_min, size_max=size_max, max_iter=max_iter, random_state=seed
    ).fit(X)
    costs = compute_sq_distances(X, model.cluster_centers_)
    expected = costs[np.arange(n), solve_assignment(costs, size_min, size_max)].sum()
    expected = pytest.approx(expected, rel=1e-10, abs=1e-25 * scale**2)
    assert costs[np.arange(n), model.labels_].sum() == expected
    assert model.inertia_ == expected
    assert_array_equal(model.cluster_sizes_, np.bincount(model.labels_, minlength=k))
    assert ((size_min <= model.cluster_sizes_) & (model.cluster_sizes_ <= size_max)).all()
    assert_array_equal(model.predict(X, apply_limits=True), model.labels_)
    assert_array_equal(model.predict(X), find_nearest(X, model.cluster_centers_))


@pytest.mark.parametrize(
    ("size_min", "size_max"), [(24, 24), (20, 120), (1, 27), ([5, 10, 20, 30, 40], [60] * 5)]
)
@pytest.mark.parametrize("first_center_offset", [0, 1e12])
def test_iterations_equal_the_reference(size_min, size_max, first_center_offset):
    X = make_overlapping_blobs(120, 3)
    init = X[:5] + first_center_offset * np.eye(5, 3)[:, :1]
    model = ConstrainedKMeans(5, size_min=size_min, size_max=size_max, init=init, tol=0).fit(X)
    if first_center_offset:  # rounding decides the first iteration, but not the later ones
        first = ConstrainedKMeans(**model.get_params() | {"max_iter": 1}).fit(X)
        init, model.n_iter_ = first.cluster_centers_, model.n_iter_ - 1
    centers, labels, n_iter = run_constrained_lloyd(X, init, size_min, size_max)
    assert_array_equal(model.labels_, labels)
    assert_allclose(model.cluster_centers_, centers, atol=1e-12)
    assert (model.n_iter_, model.converged_) == (n_iter, True)


@pytest.mark.parametrize("limits", [{}, {"size_min": 0, "size_max": [np.inf] * 6}])
def test_without_limits_it_equals_kmeans(limits):
    X = make_overlapping_blobs(900, 4)
    init = np.vstack([X[:5], np.full(4, 100)])  # an empty cluster
    assert_same_fit_within_rounding(
        ConstrainedKMeans(6, init=init, **limits).fit(X), KMeans(6, init=init).fit(X)
    )


def assert_same_fit_within_rounding(actual, expected):
    assert_array_equal(actual.labels_, expected.labels_)
    assert_allclose(actual.cluster_centers_, expected.cluster_centers_, atol=1e-12)
    assert (actual.n_iter_, actual.inertia_) == pytest.approx((expected.n_iter_, expected.inertia_))


@pytest.mark.parametrize("seed", range(5))
def test_seeding_matches_groups_to_their_limits(seed):
    sizes, rng = np.array([50, 400, 20, 130]), np.random.default_rng(0)
    groups = np.arange(4).repeat(sizes)
    X = 100 * np.eye(4)[groups] + rng.normal(size=(600, 4))
    model = ConstrainedKMeans(4, size_min=sizes, size_max=sizes, random_state=seed)
    assert_array_equal(model.fit_predict(X), groups)


def test_identical_rows_are_divided_equally():
    model = ConstrainedKMeans(4, size_max=250, tol=0, random_state=0).fit(np.ones((1000, 2)))
    assert_array_equal(model.cluster_sizes_, 250)
    assert (model.inertia_, model.converged_) == (0, True)


@ignore_empty_clusters
def test_cluster_that_the_limits_keep_empty_takes_no_row_from_the_mean():
    model = ConstrainedKMeans(2, size_min=[300, 0], init=BLOBS[:2]).fit(BLOBS)
    assert_array_equal(model.labels_, 0)
    assert_allclose(model.cluster_centers_[0], BLOBS.mean(axis=0))


def test_sample_prices_do_not_round_away_the_costs_within_distant_groups():
    rng = np.random.default_rng(0)
    groups = rng.permutation(240) % 2
    X = rng.normal(size=(240, 2)) + 1e10 * groups[:, None]
    init = np.vstack([X[groups == 0][:3], X[groups == 1][:3]])
    model = ConstrainedKMeans(6, size_max=40, init=init, max_iter=2).fit(X)
    costs = compute_sq_distances(X, model.cluster_centers_)
    assert_array_equal(model.labels_, solve_assignment(costs, 0, 40))


@pytest.mark.parametrize("weighted", [False, True])
def test_initialization_on_samples_finds_the_groups(weighted):
    groups = np.arange(6000) % 3
    X = 30 * np.eye(3)[groups] + np.random.default_rng(0).normal(size=(6000, 3))
    weights, size = (np.arange(6000) % 4 / 3, 1000) if weighted else (None, 2000)
    model = ConstrainedKMeans(3, size_max=size, random_state=0)
    assert is_same_partition(model.fit_predict(X, sample_weight=weights), groups)


def test_verbose_prints_each_iteration(capsys):
    model = ConstrainedKMeans(3, size_max=100, verbose=1, random_state=0).fit(BLOBS)
    assert capsys.readouterr().out.count("Iteration") == model.n_iter_


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [ConstrainedKMeans(2, size_min=0.5, n_init=2)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "a weight is drawn and split differently"
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


# Weights


@ignore_empty_clusters
@given(st.sampled_from(ROW_KINDS[:4]), SEEDS, st.sampled_from([0, 0.1]), st.sampled_from([0, 1, 9]))
def test_summed_weights_miss_their_limits_by_less_than_one_row(kind, seed, slack, sigma):
    rng = np.random.default_rng(seed)
    n, d, k = rng.integers([12, 1, 1], [60, 4, 9])
    X, weights = draw_rows(rng, n, d, kind), rng.lognormal(sigma=sigma, size=n) * 0.3
    weights[:3] = 0
    sizes = rng.dirichlet(np.full(k, 5)) * weights.sum()
    size_min, size_max = sizes * (1 - slack), sizes * (1 + slack)
    model = ConstrainedKMeans(k, size_min=size_min, size_max=size_max, random_state=seed)
    labels = model.fit_predict(X, sample_weight=weights)
    actual_sizes = np.bincount(labels, weights, k)
    assert model.converged_
    assert_allclose(model.cluster_sizes_, actual_sizes)
    assert np.maximum(size_min - actual_sizes, actual_sizes - size_max).max() < weights.max()
    assert_array_equal(model.predict(X, apply_limits=True, sample_weight=weights), labels)
    assert_array_equal(labels[:3], model.predict(X[:3]))
    if sigma < 9:  # linprog has absolute tolerances
        costs = compute_sq_distances(X, model.cluster_centers_)
        expected = solve_relaxation(costs, weights, actual_sizes, actual_sizes)
        assert model.inertia_ == pytest.approx(expected, abs=1e-7)


def test_weight_acts_as_copies_in_the_centers():
    X, counts = make_overlapping_blobs(600, 4), np.arange(1, 601) % 6
    model = ConstrainedKMeans(5, size_max=300, init=X[:5], max_iter=4)
    expected = model.fit(X.repeat(counts, axis=0)).cluster_centers_
    assert_allclose(model.fit(X, sample_weight=counts).cluster_centers_, expected, atol=1e-12)


def test_row_heavier_than_size_max_stays_whole():
    X, weights = [[0], [1], [10], [11]], [9, 1, 1, 1]
    model = ConstrainedKMeans(2, size_max=6, random_state=0).fit(X, sample_weight=weights)
    assert is_same_partition(model.labels_, np.array([0, 1, 1, 1]))


# Errors


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        (
            {"size_min": 101},
            r"size_min is infeasible: 3 clusters \* 101 = 303 exceeds n_samples=300",
        ),
        ({"size_max": 99.9}, r"3 clusters \* 99 = 297 is less than n_samples=300"),
        ({"size_max": [1, 2, 3]}, "its sum over 3 clusters, 6, is less than n_samples=300"),
        ({"size_min": [0, 7, 0], "size_max": 6}, "size_min=7 exceeds size_max=6 for cluster 1"),
        ({"size_min": 1.2, "size_max": 1.8}, "No row count lies between size_min=1.2 and"),
        ({"size_max": [300, 0, 300]}, "size_max leaves cluster 1 empty"),
        ({"size_min": [1, 2]}, r"one for each of n_clusters=3; got shape \(2,\)"),
        ({"size_min": [1, -2, 1]}, "size_min must be nonnegative and not NaN; got -2"),
        ({"size_max": [300, None, 300]}, "size_max must be nonnegative and not NaN; got nan"),
        ({"size_min": ["a", "b", "c"]}, "size_min must contain only numbers"),
        ({"size_min": -1}, "'size_min' parameter of ConstrainedKMeans"),
        ({"size_max": "equal"}, "'size_max' parameter of ConstrainedKMeans"),
    ],
)
def test_invalid_limits_are_explained(limits, message):
    with pytest.raises(ValueError, match=message):
        ConstrainedKMeans(3, **limits).fit(BLOBS)


def test_infeasible_weight_limits_name_the_total_weight():
    with pytest.raises(ValueError, match=r"\* 100 = 300 is less than the total weight, 750"):
        ConstrainedKMeans(3, size_max=100).fit(BLOBS, sample_weight=2.5)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_non_finite_values_are_rejected_without_a_seeding(value):
    X = np.vstack([BLOBS[1:], [value, 0]])
    model = ConstrainedKMeans(3, size_max=100, init=BLOBS[:3]).fit(BLOBS)
    with pytest.raises(ValueError, match=r"NaN|infinity"):
        model.predict(X, apply_limits=True)
    with pytest.raises(ValueError, match=r"NaN|infinity"):
        model.fit(X)


# Queries and storages


def test_predict_applies_the_current_limits_to_new_rows():
    model = ConstrainedKMeans(3, size_min=100, random_state=0).fit(BLOBS)
    X = np.random.default_rng(0).normal(size=(30, 2))
    assert len(set(model.predict(X))) == 1
    with pytest.raises(ValueError, match="exceeds n_samples=30"):
        model.predict(X, apply_limits=True)
    expected = solve_assignment(compute_sq_distances(X, model.cluster_centers_), 10, 30)
    assert_array_equal(model.set_params(size_min=10).predict(X, apply_limits=True), expected)


def test_pickle_keeps_the_limits():
    model = ConstrainedKMeans(3, size_max=[50, 100, 150], random_state=0).fit(BLOBS)
    loaded = pickle.loads(pickle.dumps(model))
    assert_same_fit(loaded, model)
    assert_array_equal(loaded.predict(BLOBS, apply_limits=True), model.labels_)


@pytest.mark.parametrize("storage", [as_memmap, as_hdf5, lambda X, _: da.from_array(X, 9000)])
def test_stored_arrays_give_the_result_in_memory(storage, tmp_path, monkeypatch):
    monkeypatch.setenv("KMEANS_FAST_MEMORY_MB", "1")
    X = make_overlapping_blobs(40_000, 5)
    stored, parameters = storage(X, tmp_path), {"size_max": 10_500, "max_iter": 2}
    model = ConstrainedKMeans(4, random_state=0, **parameters).fit(stored)
    assert_same_fit(model, ConstrainedKMeans(4, random_state=0, **parameters).fit(X))
    assert_array_equal(model.predict(stored, apply_limits=True), model.labels_)


@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (sparse.csr_array, r"not sparse.*X.toarray\(\)"),
        (lambda X: dd.from_pandas(pd.DataFrame(X), 2), r"fixed row order.*X.compute\(\)"),
    ],
)
def test_unsupported_storage_is_rejected_only_with_limits(convert, message):
    model, X = ConstrainedKMeans(3, size_max=100, random_state=0).fit(BLOBS), convert(BLOBS)
    with pytest.raises(TypeError, match=message):
        model.fit(X)
    with pytest.raises(TypeError, match=message):
        model.predict(X, apply_limits=True)
    assert_array_equal(model.predict(X), model.labels_)
