"""Fits and queries on CSR rows. The texts are 20 Newsgroups (Lang) as TF-IDF."""

import contextlib
import io
from functools import cache, partial

import joblib
import numpy as np
import pytest
from scipy import sparse

from . import datasets, fits
from .generators import make_nearly_dense, make_short_texts, make_sparse_one_hot
from .harness import WARMUP_ROWS, call_function, compare
from .timing import Implementation

HASHED_COLUMNS = 2**20


def hash_columns(X):
    column_map = np.random.default_rng(0).permutation(HASHED_COLUMNS).astype(np.int32)
    return sparse.csr_matrix(
        (X.data, column_map[X.indices], X.indptr), (X.shape[0], HASHED_COLUMNS)
    )


# name: (function that returns X, n_clusters, seed count)
CASES = {
    "newsgroups-k20": (datasets.load_newsgroups, 20, 5),
    "newsgroups-k200": (datasets.load_newsgroups, 200, 1),
    "newsgroups-100-rows": (lambda: datasets.load_newsgroups()[:100], 20, 5),
    "hashed": (lambda: hash_columns(datasets.load_newsgroups()), 8, 1),
    "one-hot": (lambda: make_sparse_one_hot(1_000_000), 20, 3),
    "short-texts": (lambda: make_short_texts(100_000), 50, 1),
    "nearly-dense": (lambda: make_nearly_dense(50_000, 100), 50, 1),
}


@cache
def load_case(case):
    return CASES[case][0]()


def compute_inertia(X, centers):
    """Compute the inertia in float64, identically for the centers of every library."""
    X, centers = X.astype(np.float64), centers.astype(np.float64)
    partial_sq_distances = (centers**2).sum(axis=1) - 2 * (X @ centers.T)
    return float(partial_sq_distances.min(axis=1).sum() + X.data @ X.data)


def fit_estimator(module, X, n_clusters, seed):
    return fits.fit_kmeans(module, X, None, n_clusters, seed)[0]


def fit_sparsekmeans(name, X, n_clusters, seed):
    import sparsekmeans

    n_threads = joblib.cpu_count(only_physical_cores=True)
    model = getattr(sparsekmeans, name)(
        n_clusters=n_clusters, random_state=seed, n_threads=n_threads
    )
    with contextlib.redirect_stdout(io.StringIO()):
        model.fit(X)
    return model.centroids.to_dense(fill_value=0)


@compare(
    {
        **{name: partial(fit_estimator, module) for name, module in fits.MODULES.items()},
        "sparsekmeans-lloyd": partial(fit_sparsekmeans, "LloydKmeans"),
        "sparsekmeans-elkan": partial(fit_sparsekmeans, "ElkanKmeans"),
    }
)
@pytest.mark.parametrize("case", CASES)
def test_defaults(run_benchmark, case, pytestconfig):
    """Sparse rows at defaults: KMeans(k, random_state=seed).fit(X)"""
    X, (_, n_clusters, seed_count) = load_case(case), CASES[case]
    run_benchmark(
        X,
        n_clusters,
        get_metrics=lambda centers: {"inertia": compute_inertia(X, centers)},
        seeds=range(pytestconfig.option.seeds or seed_count),
        warmup=(X[:WARMUP_ROWS], 2),
    )


def bind_method(module, X, centers, method):
    return getattr(fits.create_fitted_model(module, centers), method), X


@cache
def fit_centers(case):
    X, n_clusters = load_case(case), CASES[case][1]
    return fits.fit_kmeans("kmeans_fast", X, None, n_clusters, seed=0, max_iter=5)[0]


@compare(
    {
        name: Implementation(call_function, partial(bind_method, module))
        for name, module in fits.MODULES.items()
    }
)
@pytest.mark.parametrize("n_rows", [1, 100, 10_000, "all"])
@pytest.mark.parametrize("method", ["predict", "score", "transform"])
@pytest.mark.parametrize("case", ["newsgroups-k20", "newsgroups-k200", "one-hot"])
def test_queries(run_benchmark, case, method, n_rows):
    """Sparse rows against the same fitted centers"""
    X, centers = load_case(case)[: None if n_rows == "all" else n_rows], fit_centers(case)
    run_benchmark(X, centers, method, warmup=(X[:1], centers, method))
