"""The approximate kernels that work within cells, against float64 distances."""

from importlib import import_module

import numpy as np
import pytest
from _kmeans_fast import cpu
from numpy.testing import assert_allclose, assert_array_equal

from helpers import reference

N_CELLS, CENTERS_PER_CELL = 3, 53


def make_cells(X, weights=None):
    """Return the arguments from `X` to `scale`, for cells of interleaved rows."""
    cell_labels = np.arange(len(X)) % N_CELLS
    members = np.r_[0, np.bincount(cell_labels).cumsum()], cell_labels.argsort(stable=True)
    return X, weights, members, np.tile(np.median(X.astype(float), axis=0), (N_CELLS, 1)), 0.5


def list_first_rows(members, count):
    indptr, indices = members
    seeds = np.concatenate([indices[start : start + count] for start in indptr[:-1]])
    return np.arange(N_CELLS + 1) * count, seeds


def make_tight_blobs(rng, n_samples, n_features):
    """int8 codes cannot resolve these blobs."""
    return 1e4 * rng.normal(size=(7, n_features))[rng.integers(7, size=n_samples)] + rng.normal(
        size=(n_samples, n_features)
    )


def search_centers(kernels, X, centers, n_nearest, n_threads=2):
    _, _, members, offsets, scale = make_cells(X)
    searched = np.arange(N_CELLS + 1) * (len(centers) // N_CELLS), np.arange(len(centers))
    return kernels.search_cells(X, members, offsets, scale, centers, searched, n_nearest, n_threads)


def draw_seeds(kernels, cells, n_seeds, n_threads=2):
    states = np.arange(N_CELLS, dtype=np.uint64)
    return kernels.seed_cells(*cells, range(n_seeds), states, n_threads)


@pytest.mark.parametrize("make_rows", [reference.make_mixture, make_tight_blobs])
@pytest.mark.parametrize(("n_features", "dtype"), [(1, "f8"), (7, "f4"), (50, "f8"), (2001, "f4")])
@pytest.mark.parametrize("n_nearest", [1, 4, 8])
def test_search_finds_near_listed_centers(kernels, make_rows, n_features, dtype, n_nearest):
    X = make_rows(np.random.default_rng(0), 400, n_features).astype(dtype)
    X, centers = X[: -N_CELLS * CENTERS_PER_CELL], X[-N_CELLS * CENTERS_PER_CELL :].astype(float)
    labels, is_in_range = search_centers(kernels, X, centers, n_nearest)
    is_listed = np.arange(len(centers)) // CENTERS_PER_CELL == np.arange(len(X))[:, None] % N_CELLS
    sq_distances = np.where(is_listed, reference.compute_sq_distances(X, centers), np.inf)
    actual = np.take_along_axis(sq_distances, labels, axis=1)
    expected = np.sort(sq_distances, axis=1)[:, :n_nearest]
    assert is_in_range
    assert (np.diff(np.sort(labels, axis=1)) > 0).all()
    assert actual[:, 0].sum() < 1.003 * expected[:, 0].sum()
    assert np.median(actual / expected) < 1.01


def test_search_repeats_the_nearest_of_too_few_centers(kernels):
    labels, _ = search_centers(kernels, np.zeros((3, 1)), np.array([[2.0], [1]] * 3), 4)
    assert labels.tolist() == [[1, 0, 1, 1], [3, 2, 3, 3], [5, 4, 5, 5]]


@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e30])
def test_search_reports_values_out_of_range(kernels, value):
    X = np.random.default_rng(0).normal(size=(100, 9)).astype(np.float32)
    centers = X[:3].astype(float)
    X[70, 3] = value
    with np.errstate(invalid="ignore"):
        labels, is_in_range = search_centers(kernels, X, centers, 1)
    assert not is_in_range
    assert_array_equal(labels.ravel(), np.arange(100) % N_CELLS)


@pytest.mark.parametrize("make_rows", [reference.make_mixture, make_tight_blobs])
@pytest.mark.parametrize(("n_features", "dtype"), [(2, "f8"), (21, "f4")])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_fit_lowers_the_inertia_of_exact_means(kernels, make_rows, n_features, dtype, is_weighted):
    rng = np.random.default_rng(0)
    X = make_rows(rng, 1500, n_features).astype(dtype, order="F")
    weights = rng.uniform(0.5, 2, len(X)) * 1e100 if is_weighted else None
    cells = make_cells(X, weights)
    inertias = []
    for n_iter in (1, 5):
        seeds = list_first_rows(cells[2], CENTERS_PER_CELL)
        centers, labels, gaps = kernels.fit_cells(*cells, seeds, n_iter, 2)
        means = reference.compute_means(X, labels, len(centers), weights)
        assert_allclose(centers[labels], means[labels], rtol=1e-9, atol=1e-9)
        assert_array_equal(labels // CENTERS_PER_CELL, np.arange(len(X)) % N_CELLS)
        assert (gaps >= 0).all()
        inertias.append(np.average(np.square(X - centers[labels]).sum(axis=1), weights=weights))
    assert inertias[1] < 0.97 * inertias[0]


@pytest.mark.parametrize("n_features", [2, 40])
def test_seeding_covers_every_weighted_point_before_it_repeats_one(kernels, n_features):
    rng = np.random.default_rng(0)
    points = make_tight_blobs(rng, 60, n_features)
    X, weights = np.tile(points, (5, 1)), np.tile(np.arange(60.0) // 10, 5)
    indptr, seeds = draw_seeds(kernels, make_cells(X, weights), 50)
    assert sorted(seeds % 60) == list(range(10, 60))
    assert_array_equal(seeds % N_CELLS, np.repeat(range(N_CELLS), np.diff(indptr)))


@pytest.mark.parametrize("make_rows", [reference.make_mixture, make_tight_blobs])
@pytest.mark.parametrize(("n_features", "dtype"), [(3, "f4"), (21, "f8"), (130, "f4")])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_results_are_identical_on_every_instruction_set_and_thread_count(
    kernels, make_rows, n_features, dtype, is_weighted
):
    rng = np.random.default_rng(0)
    X = make_rows(rng, 4001, n_features).astype(dtype)
    cells = make_cells(X, rng.random(len(X)) if is_weighted else None)

    def run_kernels(kernels, n_threads):
        seeds = draw_seeds(kernels, cells, N_CELLS * CENTERS_PER_CELL, n_threads)
        result = kernels.fit_cells(*cells, seeds, 3, n_threads)
        return *seeds, *result, search_centers(kernels, X, result[0], 8, n_threads)[0]

    first_kernels = import_module(f"_kmeans_fast.{cpu.get_instruction_sets()[0]}")
    for actual, expected in zip(
        run_kernels(kernels, 3), run_kernels(first_kernels, 1), strict=True
    ):
        assert_array_equal(actual, expected)
